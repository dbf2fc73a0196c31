#include "runtime/transforms/dimension/hash.h"

#include <arrow/type.h>

#include <bit>
#include <cmath>
#include <functional>
#include <string_view>
#include <vector>

#include "runtime/values/calendar.h"
#include "runtime/values/cast.h"
#include "runtime/values/columns.h"
#include "runtime/values/decimal.h"
#include "runtime/values/types.h"

namespace tenon::dimension {
namespace {

using Text = std::string_view;

constexpr uint64_t kJavaNaN = 0x7FF8000000000000;

uint32_t Mix(uint32_t hash, uint32_t next) { return 31 * hash + next; }
uint32_t Fold(uint64_t bits) { return static_cast<uint32_t>(bits ^ bits >> 32); }

/// Over UTF-16 units.
uint32_t HashText(Text text) {
  uint32_t hash = 0;
  for (size_t at = 0; at < text.size();) {
    const auto lead = static_cast<uint8_t>(text[at++]);
    const int length = std::countl_one(lead);
    uint32_t code = lead & (0x7F >> length);
    for (int i = 1; i < length && at < text.size(); ++i) code = code << 6 | (text[at++] & 0x3F);
    if (code > 0xFFFF) {
      hash = Mix(hash, 0xD800 + ((code - 0x10000) >> 10));
      code = 0xDC00 + (code & 0x3FF);
    }
    hash = Mix(hash, code);
  }
  return hash;
}

uint32_t HashBytes(Text bytes) {
  uint32_t hash = 1;
  for (char byte : bytes) hash = Mix(hash, static_cast<uint32_t>(int{static_cast<int8_t>(byte)}));
  return hash;
}

uint32_t HashDecimal(Int128 value, int scale) {
  const auto size = static_cast<__uint128_t>(value < 0 ? -value : value);
  uint32_t hash = 0;
  for (int shift = 96; shift >= 0; shift -= 32) hash = Mix(hash, size >> shift);
  return Mix(value < 0 ? -hash : hash, scale);
}

template <class T>
Status MixIn(const Column& column, const TypePtr& type, const std::function<uint32_t(T)>& hash,
             std::vector<uint32_t>& hashes) {
  ARROW_ASSIGN_OR_RAISE(const Column cast, Cast(column, type));
  const Values<T> values(*cast);
  for (int64_t row = 0; row < cast->length(); ++row)
    hashes[row] = Mix(hashes[row], cast->IsNull(row) ? 0 : hash(values[row]));
  return Status::OK();
}

Status MixColumn(const Column& column, std::vector<uint32_t>& hashes) {
  switch (KindOf(*column->type())) {
    case Kind::kBoolean:
      return MixIn<int64_t>(
          column, arrow::int64(), [](int64_t value) { return value != 0 ? 1231 : 1237; }, hashes);
    case Kind::kInteger:
      return MixIn<int64_t>(column, arrow::int64(), Fold, hashes);
    case Kind::kFloat:
      return MixIn<double>(
          column, arrow::float64(),
          [](double real) {
            return Fold(std::isnan(real) ? kJavaNaN : std::bit_cast<uint64_t>(real));
          },
          hashes);
    case Kind::kDecimal: {
      const int scale = DigitsOf(*column->type()).scale;
      return MixIn<Int128>(
          column, arrow::decimal128(kMaxDecimalDigits, scale),
          [scale](Int128 value) { return HashDecimal(value, scale); }, hashes);
    }
    case Kind::kDate:
    case Kind::kTimestamp:
      return MixIn<int64_t>(
          column, arrow::timestamp(arrow::TimeUnit::MICRO),
          [](int64_t micros) { return Fold(FloorDivide(micros, 1000)); }, hashes);
    case Kind::kBinary:
      return MixIn<Text>(column, arrow::binary(), HashBytes, hashes);
    default:
      return MixIn<Text>(column, arrow::utf8(), HashText, hashes);
  }
}

}  // namespace

Result<Column> CombinationHash(const Batch& keys) {
  std::vector<uint32_t> hashes(keys.rows, 1);
  for (const Column& column : keys.columns) ARROW_RETURN_NOT_OK(MixColumn(column, hashes));
  return MakeColumn<int64_t>(arrow::int64(), Validity(keys.rows), [&](int64_t row) -> int64_t {
    return static_cast<int32_t>(hashes[row]);
  });
}

}  // namespace tenon::dimension
