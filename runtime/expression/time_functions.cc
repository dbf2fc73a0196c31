#include <arrow/type.h>

#include <utility>

#include "runtime/base/text.h"
#include "runtime/expression/functions.h"
#include "runtime/expression/typing.h"
#include "runtime/values/calendar.h"
#include "runtime/values/decimal.h"
#include "runtime/values/format.h"
#include "runtime/values/inferred.h"
#include "runtime/values/parse.h"

namespace tenon::expression {
namespace {

using Text = std::string_view;

TypePtr Timestamp() { return arrow::timestamp(arrow::TimeUnit::MICRO); }

Result<TermPtr> RequireTime(const TermPtr& term) {
  return IsTime(KindOf(term)) ? term : Require(term, Timestamp());
}

template <auto kPart>
Result<TermPtr> BindDatePart(Terms& operands) {
  ARROW_ASSIGN_OR_RAISE(const TermPtr time, RequireTime(operands[0]));
  ARROW_ASSIGN_OR_RAISE(const TermPtr date, Convert(time, arrow::date32()));
  return Map<int64_t, int32_t>(arrow::int64(), {date},
                               [](int32_t days) { return CivilDateOf(days).*kPart; });
}

/// A day has `kPerDay` of this part, and its count starts again after `kCycle`.
template <int64_t kPerDay, int64_t kCycle>
Result<TermPtr> BindClockPart(Terms& operands) {
  const bool clock = KindOf(operands[0]) == Kind::kTimeOfDay || ReadsAsTimes(operands[0]->type());
  ARROW_ASSIGN_OR_RAISE(TermPtr time, clock ? Convert(operands[0], TimeType(), OnBadValue::kNull)
                                            : RequireTime(operands[0]));
  if (KindOf(time) == Kind::kDate) {
    ARROW_ASSIGN_OR_RAISE(time, Convert(time, Timestamp()));
  }
  return Map<int64_t, int64_t>(arrow::int64(), {time},
                               [ticks = TicksPerDay(*time->type()) / kPerDay](int64_t value) {
                                 return FloorRemainder(FloorDivide(value, ticks), kCycle);
                               });
}

/// The first operand may be of any type, since a file's 20260131 is read as an integer.
Status PrepareParsing(Terms& operands) {
  ARROW_ASSIGN_OR_RAISE(operands[0], Convert(operands[0], arrow::utf8()));
  ARROW_ASSIGN_OR_RAISE(operands[1], Require(operands[1], arrow::utf8()));
  const Column format = operands[1]->constant();
  if (!format || format->IsNull(0) || IsDateFormat(Values<Text>(*format)[0])) return Status::OK();
  return Status::Invalid(DescribeValue(*format, 0),
                         " is not a date format; write one as for strptime, such as '%d/%m/%Y'");
}

std::string ExplainParsing(const std::vector<Column>& values) {
  return DescribeValue(*values[0], 0) + " is not a valid date in the format " +
         DescribeValue(*values[1], 0);
}

Result<TermPtr> BindParseDate(Terms& operands) {
  ARROW_RETURN_NOT_OK(PrepareParsing(operands));
  return Map<int32_t, Text, Text>(
      arrow::date32(), operands,
      [](Text text, Text format) { return ParseDate(TrimBlanks(text), format); }, ExplainParsing);
}

Result<TermPtr> BindParseTimestamp(Terms& operands) {
  ARROW_RETURN_NOT_OK(PrepareParsing(operands));
  const auto parse = [](Text text, Text format) {
    const std::optional<ParsedTimestamp> parsed = ParseTimestamp(TrimBlanks(text), format);
    return parsed ? std::optional(parsed->micros) : std::nullopt;
  };
  return Map<int64_t, Text, Text>(Timestamp(), operands, parse, ExplainParsing);
}

constexpr Function kFunctions[] = {
    {"year", 1, 1, BindDatePart<&CivilDate::year>},
    {"month", 1, 1, BindDatePart<&CivilDate::month>},
    {"day", 1, 1, BindDatePart<&CivilDate::day>},
    {"hour", 1, 1, BindClockPart<24, 24>},
    {"minute", 1, 1, BindClockPart<24 * 60, 60>},
    {"parse_date", 2, 2, BindParseDate},
    {"parse_timestamp", 2, 2, BindParseTimestamp},
};

}  // namespace

Family TimeFamily() { return {{}, kFunctions}; }

Result<TermPtr> BindDateArithmetic(Terms& operands, bool subtract) {
  if (KindOf(operands[0]) == Kind::kNull || KindOf(operands[1]) == Kind::kNull) {
    return NullOf(arrow::null());
  }
  if (subtract) ARROW_RETURN_NOT_OK(Adopt(operands, arrow::date32()));
  if (!subtract && KindOf(operands[1]) == Kind::kDate) std::swap(operands[0], operands[1]);
  const Kind right = KindOf(operands[1]);
  const bool difference = subtract && right == Kind::kDate;
  if (KindOf(operands[0]) != Kind::kDate || (!difference && right != Kind::kInteger)) {
    return Status::Invalid("cannot ", subtract ? "subtract " : "add ",
                           TypeName(*operands[1]->type()), subtract ? " from " : " to ",
                           TypeName(*operands[0]->type()),
                           "; a date moves by a whole number of days, so use cast(... as date)");
  }
  ARROW_ASSIGN_OR_RAISE(operands[0], Convert(operands[0], arrow::date32()));
  ARROW_ASSIGN_OR_RAISE(operands[1],
                        Convert(operands[1], difference ? arrow::date32() : arrow::int64()));
  if (difference) {
    return Map<int64_t, int32_t, int32_t>(arrow::int64(), operands, std::minus<int64_t>());
  }
  const auto move = [subtract](int32_t date, Int128 days) {
    const Int128 moved = subtract ? date - days : date + days;
    return moved >= INT32_MIN && moved <= INT32_MAX ? std::optional<int32_t>(moved) : std::nullopt;
  };
  return Map<int32_t, int32_t, int64_t>(
      arrow::date32(), operands, move, [](const std::vector<Column>& values) {
        return "overflow: a date " + DescribeValue(*values[1], 0) + " days from " +
               DescribeValue(*values[0], 0) + " is out of range";
      });
}

}  // namespace tenon::expression
