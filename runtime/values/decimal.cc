#include "runtime/values/decimal.h"

#include <cmath>

#include "runtime/values/format.h"
#include "runtime/values/parse.h"

namespace tenon {

double DecimalToDouble(Int128 value, int scale) {
  // Both are exact as doubles, so their quotient is rounded once.
  if (FitsDigits(value, 15) && scale >= 0 && scale <= 18) {
    return static_cast<double>(static_cast<int64_t>(value)) /
           static_cast<double>(static_cast<int64_t>(kPowersOfTen[scale]));
  }
  char text[kMaxFormatted];
  return ParseDouble({text, FormatDecimal(value, scale, text)}).value_or(NAN);
}

}  // namespace tenon
