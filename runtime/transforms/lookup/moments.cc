#include "runtime/transforms/lookup/moments.h"

#include <arrow/type.h>
#include <arrow/type_traits.h>

#include <bit>
#include <cmath>

#include "runtime/base/column_errors.h"
#include "runtime/values/cast.h"
#include "runtime/values/columns.h"
#include "runtime/values/numeric.h"
#include "runtime/values/types.h"

namespace tenon {

using arrow::Type;

Result<TypePtr> Moments::CommonType(const KeySide& a, const KeySide& b) {
  ARROW_ASSIGN_OR_RAISE(TypePtr common, CommonOrderType(a, b));
  const arrow::DataType& own = *a.schema->field(a.columns[0])->type();
  const arrow::DataType& other = *b.schema->field(b.columns[0])->type();
  const Type::type id = common->id();
  if (arrow::is_floating(id)) return arrow::float64();
  if (id == Type::UINT64) return arrow::decimal128(20, 0);
  if (arrow::is_integer(id) || id == Type::NA) return arrow::int64();
  // A number matches text as text, but has another order.
  const bool texts =
      arrow::is_binary_like(id) && !IsNumber(KindOf(own)) && !IsNumber(KindOf(other));
  if (texts || IsNumeric(*common) || id == Type::DECIMAL128 || arrow::is_temporal(id) ||
      id == Type::DURATION) {
    return common;
  }
  return AboutType(Status::Invalid(
      TypeName(own), " and ", TypeName(other),
      " have no common order; cast both to a date, a time, a timestamp or a number"));
}

Result<Moments> Moments::Of(const Column& column, const TypePtr& common) {
  Moments moments;
  ARROW_ASSIGN_OR_RAISE(moments.column_, CastToOrder(column, common));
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
    case Type::EXTENSION:
      return OrderedValue{Values<Numeric>(column)[row].Rank()};
    case Type::DATE32:
    case Type::TIME32:
      return OrderedValue{Values<int32_t>(column)[row]};
    default:
      return OrderedValue{Values<int64_t>(column)[row]};
  }
}

}  // namespace tenon
