#pragma once

#include <arrow/util/basic_decimal.h>

#include <optional>

#include "runtime/values/decimal.h"

namespace tenon {

/// Room for what a decimal's 128 bits cannot hold on the way to a result.
using WideDecimal = arrow::BasicDecimal256;

inline WideDecimal WidenDecimal(Int128 value) {
  return WideDecimal(
      arrow::BasicDecimal128(static_cast<int64_t>(value >> 64), static_cast<uint64_t>(value)));
}

/// Gives nothing for a value of more than `digits` digits, which are at most kMaxDecimalDigits.
inline std::optional<Int128> NarrowDecimal(const WideDecimal& value, int digits) {
  if (!value.FitsInPrecision(digits)) return std::nullopt;
  const auto words = value.little_endian_array();
  return static_cast<Int128>(__uint128_t{words[1]} << 64 | words[0]);
}

}  // namespace tenon
