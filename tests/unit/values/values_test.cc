#include <arrow/array/array_base.h>
#include <arrow/type.h>
#include <gtest/gtest.h>

#include <charconv>
#include <random>
#include <string>

#include "runtime/values/cast.h"
#include "runtime/values/format.h"
#include "runtime/values/parse.h"
#include "runtime/values/types.h"
#include "tests/support/batches.h"

namespace tenon {
namespace {

using arrow::TimeUnit;

std::string Show(const Result<Column>& column) {
  if (!column.ok()) return column.status().message();
  EXPECT_TRUE((*column)->ValidateFull().ok());
  std::string shown;
  for (int64_t row = 0; row < (*column)->length(); ++row) {
    shown += (row > 0 ? " " : "") + DescribeValue(**column, row);
  }
  return shown;
}

TEST(Values, TextReadsBackInItsOwnForm) {
  // No `want` means that the text is refused.
  constexpr struct {
    std::string_view type, text, want;
  } kCases[] = {
      {"boolean", " Yes ", "true"},
      {"boolean", "2"},
      {"int64", "+000000000000000000000007", "7"},
      {"int64", "-9223372036854775808", "-9223372036854775808"},
      {"int64", "9223372036854775808"},
      {"int64", "1.0"},
      {"int64", "-"},
      {"int32", "2147483648"},
      {"double", "+100000.0", "100000"},
      {"double", "1e15", "1e+15"},
      {"double", ".00001", "1e-05"},
      {"double", "-0.0", "-0"},
      {"double", "-inf", "-Infinity"},
      {"double", "1e999"},
      {"double", "+-1"},
      {"decimal(5,2)", "-1.005", "-1.01"},
      {"decimal(5,2)", "5e-3", "0.01"},
      {"decimal(5,2)", "12e1", "120.00"},
      {"decimal(5,2)", "0e99", "0.00"},
      {"decimal(5,2)", "999.995"},
      {"decimal(5,2)", "."},
      {"decimal(38,0)", "99999999999999999999999999999999999999.5"},
      {"date", "2024-02-29", "2024-02-29"},
      {"date", "0001-01-01T23:00:00-05", "0001-01-01"},
      {"date", "2026-02-29"},
      {"timestamp", "1969-12-31T23:59:59.5", "1969-12-31 23:59:59.500000"},
      {"timestamp", "2026-01-31 24:00", "2026-02-01 00:00:00"},
      {"timestamp", "2026-01-31 08:60"},
      {"timestamptz", "2026-01-31 08:30:00.0000005+0530", "2026-01-31 03:00:00.000001Z"},
      {"binary", "\\x00fF", "\\x00ff"},
      {"binary", "ab", "\\x6162"},
      {"binary", "\\x0"},
  };
  for (const auto& [type, text, want] : kCases) {
    const Result<Column> value = ParseValue(text, ParseType(type).ValueOrDie());
    EXPECT_EQ(value.ok() ? Show(value) : "", want) << type << " " << text;
  }
}

TEST(Values, DatesFollowTheirFormat) {
  constexpr struct {
    std::string_view format, text, want;
  } kCases[] = {
      {"%d/%m/%Y", "1/2/2026", "2026-02-01"},
      {"%d/%m/%Y", "31/02/2026"},
      {"%d/%m/%Y", "01/02/26"},
      {"%d/%m/%y", "01/02/69", "1969-02-01"},
      {"%a, %-d %B %Y", "sun, 1 FEBRUARY 2026", "2026-02-01"},
      {"%Y-%j", "2024-366", "2024-12-31"},
      {"%Y-%j", "2026-366"},
      {"%F %r", "2026-02-01 12:00:01 PM", "2026-02-01 12:00:01"},
      {"%FT%T.%f%z", "2026-02-01T00:00:00.25-01:00", "2026-02-01 01:00:00.25"},
      {"%s", "-1", "1969-12-31 23:59:59"},
      {"%Y", "2026 "},
  };
  const auto micros = [](const std::optional<ParsedTimestamp>& parsed) {
    return parsed ? std::optional(parsed->micros) : std::nullopt;
  };
  for (const auto& [format, text, want] : kCases) {
    EXPECT_TRUE(IsDateFormat(format));
    EXPECT_EQ(micros(ParseTimestamp(text, format)), micros(ParseTimestamp(want))) << text;
    EXPECT_EQ(ParseDate(text, format), ParseDate(want.substr(0, 10))) << text;
  }
  EXPECT_FALSE(IsDateFormat("%Q"));
  EXPECT_FALSE(IsDateFormat("%Y%"));
}

TEST(Values, IntegersOfEveryLengthAreWritten) {
  std::mt19937_64 random(1);  // NOLINT(bugprone-random-generator-seed): failures must repeat.
  std::vector<int64_t> values = {INT64_MIN, INT64_MAX};
  for (int64_t ten = 1; ten < INT64_MAX / 10; ten *= 10)
    values.insert(values.end(), {ten - 1, ten, -ten});
  for (int i = 0; i < 100'000; ++i) values.push_back(static_cast<int64_t>(random()) >> i % 64);
  for (const int64_t value : values) {
    char got[kMaxFormatted];
    ASSERT_EQ(std::string_view(got, FormatInteger(value, got)), std::to_string(value));
  }
}

TEST(Values, DoublesAreWrittenInTheirShortestForm) {
  std::mt19937_64 random(1);  // NOLINT(bugprone-random-generator-seed): failures must repeat.
  for (int i = 0; i < 200'000; ++i) {
    double value = static_cast<double>((random() >> (15 + random() % 49)) + 1);
    for (auto places = random() % 5; places > 0; --places) value /= 10;
    if (value < 1e-4) continue;
    char got[kMaxFormatted];
    char want[kMaxFormatted];
    const auto written = std::to_chars(want, std::end(want), value, std::chars_format::fixed);
    ASSERT_EQ(std::string_view(got, FormatDouble(value, got)), std::string_view(want, written.ptr));
  }
}

TEST(Values, CastsRoundAndRefuseAsPostgresDoes) {
  const struct {
    TypePtr from;
    std::string_view json;
    TypePtr to;
    std::string_view want;
  } cases[] = {
      {arrow::int8(), "[-128, null]", arrow::float64(), "-128 NULL"},
      {arrow::int64(), "[255, 256, -1]", arrow::uint8(), "255 NULL NULL"},
      {arrow::uint64(), "[1, 9223372036854775808]", arrow::int64(), "1 NULL"},
      {arrow::int32(), "[999, 1000]", arrow::decimal128(5, 2), "999.00 NULL"},
      {arrow::int16(), "[0, 2]", arrow::boolean(), "false true"},
      {arrow::float64(), "[2.5, 3.5, 9223372036854775808, NaN]", arrow::int64(), "2 4 NULL NULL"},
      {arrow::float64(), "[2.675, Inf]", arrow::decimal128(5, 2), "2.68 NULL"},
      {arrow::float64(), "[0.1, 1e300]", arrow::float32(), "0.1 NULL"},
      {arrow::decimal32(5, 1), R"(["2.5", "-2.5"])", arrow::int32(), "3 -3"},
      {arrow::decimal128(38, 20), R"(["0.10000000000000000000"])", arrow::float64(), "0.1"},
      {arrow::decimal256(50, 2), R"(["1.25"])", arrow::decimal128(2, 1), "1.3"},
      {arrow::int64(), "[-7]", arrow::decimal256(50, 2), "-7.00"},
      {arrow::date32(), "[1, 200000]", arrow::timestamp(TimeUnit::NANO),
       "1970-01-02 00:00:00 NULL"},
      {arrow::date64(), "[86400000]", arrow::date32(), "1970-01-02"},
      {arrow::timestamp(TimeUnit::NANO), "[-1]", arrow::date32(), "1969-12-31"},
      {arrow::timestamp(TimeUnit::MILLI), "[1500]", arrow::timestamp(TimeUnit::SECOND, "UTC"),
       "1970-01-01 00:00:02Z"},
      {arrow::null(), "[null]", arrow::date32(), "NULL"},
      {arrow::large_utf8(), R"(["1", "x"])", arrow::int16(), "1 NULL"},
      {arrow::dictionary(arrow::int8(), arrow::utf8()), R"(["a", null, "a"])", arrow::utf8(),
       "'a' NULL 'a'"},
      {arrow::date32(), "[2147483647]", arrow::utf8(), "'5881580-07-11'"},
      {arrow::time32(TimeUnit::MILLI), "[3600001]", arrow::utf8(), "'01:00:00.001000'"},
      {arrow::struct_({arrow::field("a", arrow::list(arrow::float64())),
                       arrow::field("b", arrow::map(arrow::int32(), arrow::utf8()))}),
       R"([{"a": [1.5, null, NaN], "b": [[1, "\""]]}])", arrow::utf8(),
       R"('{"a":[1.5,null,"NaN"],"b":{"1":"\""}}')"},
  };
  for (const auto& [from, json, to, want] : cases) {
    SCOPED_TRACE(from->ToString() + " to " + to->ToString());
    const Column column = test::ColumnOf(from, json);
    const Result<Column> lenient = Cast(column, to, OnBadValue::kNull);
    ASSERT_EQ(Show(lenient), want);
    EXPECT_TRUE((*lenient)->type()->Equals(to));
    EXPECT_EQ(Cast(column, to).ok(), (*lenient)->null_count() == column->null_count());
  }
}

TEST(Values, TypesHaveNames) {
  EXPECT_EQ(TypeName(*ParseType(" NUMERIC (12, 2)").ValueOrDie()), "decimal(12,2)");
  EXPECT_EQ(TypeName(*ParseType("timestamptz").ValueOrDie()), "timestamptz");
  for (const char* name : {"decimal", "decimal(39,0)", "decimal(2,3)", "decimal(12", "", "int65"}) {
    EXPECT_FALSE(ParseType(name).ok()) << name;
  }
}

}  // namespace
}  // namespace tenon
