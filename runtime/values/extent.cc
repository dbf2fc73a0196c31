#include "runtime/values/extent.h"

#include <arrow/array/array_base.h>
#include <arrow/type.h>

#include <algorithm>

#include "runtime/values/columns.h"
#include "runtime/values/inferred.h"

namespace tenon {
namespace {

using Type = arrow::Type;

Limit LimitOf(Int128 number) { return {number}; }
Limit LimitOf(std::string_view text) { return {0, std::string(text)}; }

template <class T>
std::optional<Extent> ExtentOf(const arrow::Array& column) {
  const Values<T> values(column);
  const Validity validity(column);
  int64_t row = 0;
  while (row < column.length() && !validity[row]) ++row;
  if (row == column.length()) return std::nullopt;
  T low = values[row];
  T high = low;
  for (; row < column.length(); ++row) {
    if (!validity[row]) continue;
    low = std::min(low, values[row]);
    high = std::max(high, values[row]);
  }
  return Extent{LimitOf(low), LimitOf(high)};
}

}  // namespace

bool Extent::Covers(const TypePtr& type) {
  const Type::type id = type->id();
  // Inferred text may be ordered as what it reads as.
  if (id == Type::STRING) return InferenceOf(type) == nullptr;
  return id == Type::INT32 || id == Type::INT64 || id == Type::DECIMAL128 || id == Type::DATE32 ||
         id == Type::TIMESTAMP;
}

std::optional<Extent> Extent::Of(const arrow::Array& column) {
  if (column.type_id() == Type::STRING) return ExtentOf<std::string_view>(column);
  if (column.type_id() == Type::DECIMAL128) return ExtentOf<Int128>(column);
  return column.type()->byte_width() == 4 ? ExtentOf<int32_t>(column) : ExtentOf<int64_t>(column);
}

void Extent::Widen(const Extent& other) {
  low = std::min(low, other.low);
  high = std::max(high, other.high);
}

bool Extent::Overlaps(const Extent& other) const {
  const bool below = high && other.low && *high < *other.low;
  const bool above = low && other.high && *low > *other.high;
  return !below && !above;
}

}  // namespace tenon
