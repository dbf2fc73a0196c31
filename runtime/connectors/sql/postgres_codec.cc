#include "runtime/connectors/sql/postgres_codec.h"

#include <arrow/array/array_base.h>
#include <arrow/type.h>

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cmath>
#include <limits>
#include <utility>
#include <vector>

#include "runtime/base/names.h"
#include "runtime/base/text.h"
#include "runtime/connectors/sql/database.h"
#include "runtime/values/calendar.h"
#include "runtime/values/format.h"
#include "runtime/values/parse.h"

namespace tenon::sql::pg {
namespace {

using Form = Datum::Form;
using Text = std::string_view;

constexpr auto kKnownTypes = std::to_array<KnownType>({
    {kInt8, 1016, "int8"},
    {kText, 1009, "text"},
    {kInt4, 1007, "int4"},
    {kVarchar, 1015, "varchar"},
    {kFloat8, 1022, "float8"},
    {kNumeric, 1231, "numeric"},
    {kTimestamp, 1115, "timestamp"},
    {kTimestamptz, 1185, "timestamptz"},
    {kDate, 1182, "date"},
    {kBool, 1000, "bool"},
    {kInt2, 1005, "int2"},
    {kFloat4, 1021, "float4"},
    {kChar, 1014, "bpchar"},
    {kBytea, 1001, "bytea"},
    {kUuid, 2951, "uuid"},
    {kJson, 199, "json"},
    {kJsonb, 3807, "jsonb"},
});

/// PostgreSQL counts from 2000, and reaches back to 4713 BC.
constexpr int64_t kEpochDays = 10'957;
constexpr int64_t kFirstDay = -2'440'588;
constexpr int64_t kLastDay = 2'145'042'905;

/// A numeric is digits in base 10,000; `weight` is the first one's power.
enum NumericSign : uint16_t {
  kPositive = 0,
  kNegative = 0x4000,
  kNaN = 0xC000,
  kInfinity = 0xD000,
  kMinusInfinity = 0xF000,
};
constexpr int kMaxNumericScale = 16'383;

template <class T>
void Put(T value, std::string& out) {
  char bytes[sizeof(T)];
  for (size_t i = 0; i < sizeof(T); ++i)
    bytes[i] = static_cast<char>(value >> 8 * (sizeof(T) - 1 - i));
  out.append(bytes, sizeof(T));
}

template <class T>
bool PutWithin(int64_t value, std::string& out) {
  Put(static_cast<T>(value), out);
  return std::in_range<T>(value);
}

/// The extremes stand for infinity on both sides.
template <class T>
bool IsInfinite(int64_t value) {
  return value == std::numeric_limits<T>::max() || value == std::numeric_limits<T>::min();
}

template <class T>
Datum DecodeTime(Text bytes, int64_t per_day, Form form) {
  const int64_t value = Take<T>(bytes);
  const int64_t epoch = kEpochDays * per_day;
  if (IsInfinite<T>(value)) return Datum::Integer(value, form);
  if (value >= INT64_MAX - epoch) return Datum::Text("a time past the year 294246");
  return Datum::Integer(value + epoch, form);
}

template <class T>
bool EncodeTime(int64_t value, int64_t per_day, std::string& out) {
  if (IsInfinite<T>(value)) return PutWithin<T>(value, out);
  const int64_t day = FloorDivide(value, per_day);
  return day >= kFirstDay && day <= kLastDay && PutWithin<T>(value - kEpochDays * per_day, out);
}

Text DecodeNumeric(Text bytes, std::string& text) {
  Take<uint16_t>(bytes);  // The count of digits; past it, Take gives the zeros that are left out.
  const int weight = Take<int16_t>(bytes);
  const auto sign = Take<uint16_t>(bytes);
  const int scale = Take<uint16_t>(bytes);
  if (sign == kNaN) return "NaN";
  if (sign == kInfinity) return "Infinity";
  if (sign == kMinusInfinity) return "-Infinity";
  const auto append = [&](int digit) {
    for (int unit : {1000, 100, 10, 1}) text += static_cast<char>('0' + digit / unit % 10);
  };
  text = "0";
  for (int power = weight; power >= 0; --power) append(Take<uint16_t>(bytes));
  text.erase(0, std::min(text.find_first_not_of('0'), text.size() - 1));
  if (sign == kNegative) text.insert(0, 1, '-');
  if (scale == 0) return text;
  text += '.';
  const size_t end = text.size() + scale;
  for (int power = -1; text.size() < end; --power)
    append(power > weight ? 0 : Take<uint16_t>(bytes));
  text.resize(end);
  return text;
}

bool EncodeNumeric(Text text, std::string& out) {
  text = TrimBlanks(text);
  const auto head = [&](int64_t digits, int64_t weight, uint16_t sign, int64_t scale) {
    for (int64_t word : {digits, weight, int64_t{sign}, scale})
      Put(static_cast<uint16_t>(word), out);
    return std::in_range<int16_t>(digits) && std::in_range<int16_t>(weight) &&
           scale <= kMaxNumericScale;
  };
  if (text == "NaN") return head(0, 0, kNaN, 0);
  if (text == "Infinity") return head(0, 0, kInfinity, 0);
  if (text == "-Infinity") return head(0, 0, kMinusInfinity, 0);
  const bool negative = text.starts_with('-');
  if (negative || text.starts_with('+')) text.remove_prefix(1);
  const size_t mark = std::min(text.find_first_of("eE"), text.size());
  const std::optional<int64_t> exponent =
      mark == text.size() ? 0 : ParseInteger(text.substr(mark + 1));
  std::string digits(text.substr(0, mark));
  const size_t point = std::min(digits.find('.'), digits.size());
  digits.erase(point, 1);
  if (!exponent || !std::in_range<int32_t>(*exponent) || digits.empty() ||
      !std::ranges::all_of(digits, IsAsciiDigit)) {
    return false;
  }
  const int64_t whole = static_cast<int64_t>(point) + *exponent;
  const int64_t scale = std::max<int64_t>(0, std::ssize(digits) - whole);
  const int64_t padding = FloorRemainder(-whole, 4);
  digits.insert(0, padding, '0');
  digits.append(FloorRemainder(-std::ssize(digits), 4), '0');
  if (!head(std::ssize(digits) / 4, (whole + padding) / 4 - 1, negative ? kNegative : kPositive,
            scale)) {
    return false;
  }
  for (size_t at = 0; at < digits.size(); at += 4) {
    uint16_t digit = 0;
    std::from_chars(&digits[at], &digits[at] + 4, digit);
    Put(digit, out);
  }
  return true;
}

bool EncodeUuid(Text text, std::string& out) {
  if (text.starts_with('{') && text.ends_with('}')) text = text.substr(1, text.size() - 2);
  for (int i = 0; i < 16; ++i) {
    if (i > 0 && text.starts_with('-')) text.remove_prefix(1);
    uint8_t byte = 0;
    if (text.size() < 2 || std::from_chars(&text[0], &text[1] + 1, byte, 16).ptr != &text[1] + 1)
      return false;
    out += static_cast<char>(byte);
    text.remove_prefix(2);
  }
  return text.empty();
}

bool EncodeBody(uint32_t type_id, const Datum& datum, std::string& out) {
  switch (type_id) {
    case kBool:
      return PutWithin<uint8_t>(datum.integer, out);
    case kInt2:
      return PutWithin<int16_t>(datum.integer, out);
    case kInt4:
      return PutWithin<int32_t>(datum.integer, out);
    case kInt8:
      return PutWithin<int64_t>(datum.integer, out);
    case kFloat4:
      Put(std::bit_cast<uint32_t>(static_cast<float>(datum.real)), out);
      return std::isinf(static_cast<float>(datum.real)) == std::isinf(datum.real);
    case kFloat8:
      Put(std::bit_cast<uint64_t>(datum.real), out);
      return true;
    case kNumeric:
      return EncodeNumeric(datum.text, out);
    case kDate:
      return EncodeTime<int32_t>(datum.integer, 1, out);
    case kTimestamp:
    case kTimestamptz:
      return EncodeTime<int64_t>(datum.integer, kMicrosPerDay, out);
    case kUuid:
      return EncodeUuid(datum.text, out);
    default:
      if (type_id == kJsonb) out += '\1';  // The format's version.
      out += datum.text;
      return type_id == kBytea || (datum.text.find('\0') == Text::npos && IsUtf8(datum.text));
  }
}

Status Misfit(const SqlColumn& column, const Column& values, int64_t row) {
  return Refused(Refusal::kRow,
                 Status::Invalid("column ", Quote(column.name), " is of type ", column.native,
                                 " and cannot hold ", DescribeValue(*values, row),
                                 "; mend the value, or change the column's type"));
}

}  // namespace

const KnownType* FindType(uint32_t id) {
  const auto* found = std::ranges::find(kKnownTypes, id, &KnownType::id);
  return found == kKnownTypes.end() ? nullptr : found;
}

SqlColumn ColumnOf(std::string name, uint32_t type_id, int modifier) {
  SqlColumn column{.name = std::move(name), .type = arrow::utf8(), .type_id = type_id};
  if (const KnownType* known = FindType(type_id)) column.native = known->name;
  const int precision = (modifier - 4) >> 16;
  const int scale = (modifier - 4) & 0xFFFF;
  if (type_id == kBool) column.type = arrow::boolean();
  if (type_id == kInt2 || type_id == kInt4) column.type = arrow::int32();
  if (type_id == kInt8) column.type = arrow::int64();
  if (type_id == kFloat4 || type_id == kFloat8) column.type = arrow::float64();
  if (type_id == kBytea) column.type = arrow::binary();
  if (type_id == kDate) column.type = arrow::date32();
  if (type_id == kTimestamp) column.type = arrow::timestamp(arrow::TimeUnit::MICRO);
  if (type_id == kTimestamptz) column.type = arrow::timestamp(arrow::TimeUnit::MICRO, "UTC");
  // json has no =, and jsonb's fails on text that is not JSON.
  column.searchable = type_id != kJson && type_id != kJsonb;
  if (type_id == kNumeric) {
    column.loose = modifier < 4 || precision > kMaxDecimalDigits || scale > precision;
    if (!column.loose) column.type = arrow::decimal128(precision, scale);
  }

  using Stored = SqlColumn::Form;
  if (ReadAsText(type_id) || (column.loose && modifier >= 4)) column.form = Stored::kAskServer;
  if (type_id == kFloat4) column.form = Stored::kSinglePrecision;
  if (type_id == kChar) column.form = Stored::kPadded;
  if (type_id == kUuid) column.form = Stored::kUuid;
  if ((type_id == kChar || type_id == kVarchar) && modifier > 4) column.length = modifier - 4;
  if ((type_id == kTimestamp || type_id == kTimestamptz) && modifier >= 0 && modifier < 6) {
    column.tick = static_cast<int64_t>(kPowersOfTen[6 - modifier]);
  }
  return column;
}

bool ReadAsText(uint32_t type_id) {
  // As text, a char(n) is without its padding, which PostgreSQL holds to be no part of it.
  return type_id == kChar || type_id == kUuid || type_id == kJsonb || FindType(type_id) == nullptr;
}

Datum Decode(uint32_t type_id, Text bytes, std::string& room) {
  switch (type_id) {
    case kBool:
      return Datum::Integer(Take<uint8_t>(bytes));
    case kInt2:
      return Datum::Integer(Take<int16_t>(bytes));
    case kInt4:
      return Datum::Integer(Take<int32_t>(bytes));
    case kInt8:
      return Datum::Integer(Take<int64_t>(bytes));
    case kFloat4:
      return Datum::Float(std::bit_cast<float>(Take<uint32_t>(bytes)));
    case kFloat8:
      return Datum::Real(std::bit_cast<double>(Take<uint64_t>(bytes)));
    case kNumeric:
      return Datum::Text(DecodeNumeric(bytes, room));
    case kDate:
      return DecodeTime<int32_t>(bytes, 1, Form::kDays);
    case kTimestamp:
    case kTimestamptz:
      return DecodeTime<int64_t>(bytes, kMicrosPerDay, Form::kMicros);
    case kPosition: {
      const int64_t page = Take<uint32_t>(bytes);
      return Datum::Integer(page << 16 | Take<uint16_t>(bytes));
    }
    default:
      return Datum::Text(bytes, type_id == kBytea ? Form::kBytes : Form::kText);
  }
}

bool Encode(uint32_t type_id, const Datum& datum, std::string& out) {
  Put(int32_t{-1}, out);
  if (datum.form == Form::kNull) return true;
  const size_t start = out.size();
  if (!EncodeBody(type_id, datum, out)) return false;
  const size_t size = out.size() - start;
  for (size_t i = 0; i < 4; ++i) out[start - 1 - i] = static_cast<char>(size >> 8 * i);
  return true;
}

Result<Datums> CellsFor(const SqlColumn& column, const Column& values) {
  return Datums::Of(values,
                    column.type_id == kNumeric ? Datums::Forms::kText : Datums::Forms::kAll);
}

Result<std::string> EncodeCopy(const SqlColumns& columns, const Batch& rows) {
  std::vector<Datums> datums;
  for (size_t i = 0; i < columns.size(); ++i) {
    ARROW_ASSIGN_OR_RAISE(Datums column, CellsFor(columns[i], rows.columns[i]));
    datums.push_back(std::move(column));
  }
  std::string out = "PGCOPY\n\377\r\n";
  out.resize(kCopyHeaderBytes);
  for (int64_t row = 0; row < rows.rows; ++row) {
    Put(static_cast<int16_t>(columns.size()), out);
    for (size_t i = 0; i < columns.size(); ++i) {
      if (!Encode(columns[i].type_id, datums[i][row], out)) {
        return Misfit(columns[i], rows.columns[i], row);
      }
    }
  }
  Put(int16_t{-1}, out);
  return out;
}

Result<std::string> EncodeArray(const SqlColumn& column, const Column& values) {
  const uint32_t element = FindType(column.type_id) != nullptr ? column.type_id : kText;
  ARROW_ASSIGN_OR_RAISE(const Datums datums, CellsFor(column, values));
  std::string out;
  // One dimension, whether any is NULL, the elements' type, their count and the first index.
  for (uint32_t word : {1U, static_cast<uint32_t>(values->null_count() > 0), element,
                        static_cast<uint32_t>(values->length()), 1U}) {
    Put(word, out);
  }
  for (int64_t row = 0; row < values->length(); ++row) {
    if (!Encode(element, datums[row], out)) return Misfit(column, values, row);
  }
  return out;
}

}  // namespace tenon::sql::pg
