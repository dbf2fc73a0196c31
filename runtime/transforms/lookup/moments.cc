#include "runtime/transforms/lookup/moments.h"

#include <arrow/type.h>
#include <arrow/type_traits.h>

#include <bit>
#include <cmath>

#include "runtime/base/column_errors.h"
#include "runtime/base/names.h"
#include "runtime/base/text.h"
#include "runtime/values/cast.h"
#include "runtime/values/columns.h"
#include "runtime/values/numeric.h"
#include "runtime/values/types.h"

namespace tenon {

namespace {

using arrow::Type;

/// Further than any two values can be.
constexpr Int128 kEndless = static_cast<Int128>(~__uint128_t{0} >> 1);

int64_t RankOf(double value) {
  const auto size = std::isnan(value) ? INT64_MAX : std::bit_cast<int64_t>(std::abs(value));
  return value < 0 ? -size : size;
}

/// Gives how many of a unit, such as "minutes", make a day.
Result<int64_t> UnitsInDay(std::string_view unit) {
  constexpr std::pair<std::string_view, int64_t> kUnits[] = {
      {"day", 1},
      {"hour", 24},
      {"minute", 1'440},
      {"second", 86'400},
      {"millisecond", 86'400'000},
      {"microsecond", 86'400'000'000},
  };
  if (unit.ends_with('s')) unit.remove_suffix(1);
  for (const auto& [name, count] : kUnits) {
    if (unit == name) return count;
  }
  return Status::Invalid("give a span such as '5 minutes', in weeks, days, hours, minutes, ",
                         "seconds, milliseconds or microseconds");
}

/// Gives `amount` times `factor` over `divisor`, rounded down.
Int128 Scaling(Numeric amount, Int128 factor, int64_t divisor) {
  if (amount.scale() > kMaxDecimalDigits) return 0;
  const int scale = amount.scale();
  const auto whole = ShiftDecimal(amount.unscaled(), std::max(-scale, 0), kMaxDecimalDigits);
  Int128 product = 0;
  if (!whole || __builtin_mul_overflow(*whole, factor, &product)) return kEndless;
  return product / divisor / kPowersOfTen[std::max(scale, 0)];
}

}  // namespace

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
    case Type::DOUBLE:
      return OrderedValue{RankOf(Values<double>(column)[row])};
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

Int128 Moments::DistanceFrom(int64_t row, const Moments& earlier, int64_t earlier_row) const {
  const Int128 high = (*this)[row].value_or(OrderedValue()).number;
  const Int128 low = earlier[earlier_row].value_or(OrderedValue()).number;
  if (column_->type_id() == Type::DOUBLE) {
    return high == low ? 0
                       : RankOf(Values<double>(*column_)[row] -
                                Values<double>(*earlier.column_)[earlier_row]);
  }
  if (column_->type_id() == Type::EXTENSION) {
    const Numeric a = Values<Numeric>(*column_)[row];
    const Numeric b = Values<Numeric>(*earlier.column_)[earlier_row];
    if (high == low) return Numeric().Rank();
    const auto distance = a.finite() && b.finite() ? Add(a, Negate(b)) : std::nullopt;
    return distance ? distance->Rank() : kEndless;
  }
  Int128 distance = 0;
  return __builtin_sub_overflow(high, low, &distance) ? kEndless : distance;
}

Result<Int128> Moments::ParseDistance(std::string_view text, const TypePtr& common) {
  text = TrimBlanks(text);
  const size_t end = std::min(text.find(' '), text.size());
  const std::optional<Numeric> amount = Numeric::Parse(text.substr(0, end));
  const std::string unit = LowerAscii(TrimBlanks(text.substr(end)));
  if (!amount || !amount->finite() || amount->unscaled() < 0) {
    return Status::Invalid(
        Quote(text), " is no distance; give a number from 0 up, or a span such as '5 minutes'");
  }
  if (!IsNumber(KindOf(*common))) {
    const int64_t ticks = TicksPerDay(*common);
    if (unit == "week" || unit == "weeks") return Scaling(*amount, Int128{7} * ticks, 1);
    const bool in_days = unit.empty() && KindOf(*common) == Kind::kDate;
    ARROW_ASSIGN_OR_RAISE(const int64_t units, UnitsInDay(in_days ? "day" : unit));
    return Scaling(*amount, ticks, units);
  }
  if (!unit.empty()) return Status::Invalid("the columns are numbers; give a number with no unit");
  if (common->id() == Type::DOUBLE) return RankOf(amount->ToDouble());
  if (IsNumeric(*common)) return amount->Rank();
  return Scaling(*amount, kPowersOfTen[common->id() == Type::INT64 ? 0 : DigitsOf(*common).scale],
                 1);
}

}  // namespace tenon
