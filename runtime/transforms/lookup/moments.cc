#include "runtime/transforms/lookup/moments.h"

#include <arrow/type.h>
#include <arrow/type_traits.h>

#include <bit>
#include <cmath>

#include "runtime/keys/key_spec.h"
#include "runtime/values/cast.h"
#include "runtime/values/columns.h"

namespace tenon {

using arrow::Type;

TypePtr Moments::CommonType(const TypePtr& a, const TypePtr& b) {
  TypePtr common = CommonKeyType(a, b);
  const Type::type id = common->id();
  if (arrow::is_binary_like(id)) {
    // A number matches text as text, but has another order.
    const auto is_number = [](Type::type own) {
      return arrow::is_numeric(own) || arrow::is_decimal(own);
    };
    return is_number(a->id()) || is_number(b->id()) ? nullptr : common;
  }
  if (arrow::is_floating(id)) return arrow::float64();
  if (id == Type::UINT64) return arrow::decimal128(20, 0);
  if (arrow::is_integer(id) || id == Type::NA) return arrow::int64();
  const bool ordered = id == Type::DECIMAL128 || arrow::is_temporal(id) || id == Type::DURATION;
  return ordered ? common : nullptr;
}

Result<Moments> Moments::Of(const Column& column, const TypePtr& common) {
  Moments moments;
  ARROW_ASSIGN_OR_RAISE(moments.column_, Cast(column, common));
  return moments;
}

std::optional<OrderedValue> Moments::operator[](int64_t row) const {
  const arrow::Array& column = *column_;
  if (column.IsNull(row)) return std::nullopt;
  switch (column.type_id()) {
    case Type::STRING:
    case Type::BINARY:
      return OrderedValue{.text = Values<std::string_view>(column)[row]};
    case Type::DOUBLE: {
      const double value = Values<double>(column)[row];
      const auto size = std::isnan(value) ? INT64_MAX : std::bit_cast<int64_t>(std::abs(value));
      return OrderedValue{value < 0 ? -size : size};
    }
    case Type::DECIMAL128:
      return OrderedValue{Values<__int128_t>(column)[row]};
    case Type::DATE32:
    case Type::TIME32:
      return OrderedValue{Values<int32_t>(column)[row]};
    default:
      return OrderedValue{Values<int64_t>(column)[row]};
  }
}

}  // namespace tenon
