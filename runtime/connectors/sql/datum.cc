#include "runtime/connectors/sql/datum.h"

#include <arrow/array/util.h>
#include <arrow/type.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <cmath>
#include <optional>
#include <utility>

#include "runtime/base/names.h"
#include "runtime/values/calendar.h"
#include "runtime/values/cast.h"
#include "runtime/values/columns.h"
#include "runtime/values/format.h"
#include "runtime/values/numeric.h"
#include "runtime/values/parse.h"
#include "runtime/values/types.h"

namespace tenon::sql {
namespace {

using Form = Datum::Form;
using Type = arrow::Type;

/// `room` takes a number's text.
std::string_view TextOf(const Datum& datum, char* room) {
  switch (datum.form) {
    case Form::kInteger:
      return {room, FormatInteger(datum.integer, room)};
    case Form::kReal:
      return {room, FormatDouble(datum.real, room)};
    case Form::kDays:
      return {room, FormatDate(static_cast<int32_t>(datum.integer), room)};
    case Form::kMicros:
      return {room, FormatTimestamp(datum.integer, kMicrosPerSecond, false, room)};
    default:
      return datum.text;
  }
}

/// How many decimal places a number's text needs.
int64_t PlacesOf(std::string_view number) {
  const size_t mark = std::min(number.find_first_of("eE"), number.size());
  const int64_t exponent =
      ParseInteger(number.substr(std::min(mark + 1, number.size()))).value_or(0);
  const std::string_view digits = number.substr(0, mark);
  const size_t point = digits.find('.');
  const size_t places = point == std::string_view::npos ? 0 : digits.find_last_not_of('0') - point;
  return static_cast<int64_t>(places) - std::clamp<int64_t>(exponent, -1000, 1000);
}

std::optional<Int128> AsDecimal(const Datum& datum, Digits digits) {
  if (datum.form == Form::kInteger)
    return ShiftDecimal(datum.integer, digits.scale, digits.precision);
  if (datum.form != Form::kText && datum.form != Form::kReal) return std::nullopt;
  char room[kMaxFormatted];
  const std::string_view text = TextOf(datum, room);
  if (PlacesOf(text) > digits.scale) return std::nullopt;
  return ParseDecimal(text, digits.precision, digits.scale);
}

std::optional<double> AsDouble(const Datum& datum) {
  if (datum.form == Form::kReal) return datum.real;
  if (datum.form == Form::kText && datum.text == "NaN") return NAN;  // SQLite has no other NaN.
  const auto real = static_cast<double>(datum.integer);
  if (datum.form == Form::kInteger && static_cast<Int128>(real) == datum.integer) return real;
  return std::nullopt;
}

std::optional<Int128> AsMicros(const Datum& datum) {
  if (datum.form == Form::kMicros) return datum.integer;
  if (datum.form == Form::kDays) return Int128{datum.integer} * kMicrosPerDay;
  if (datum.form != Form::kText) return std::nullopt;
  const std::optional<ParsedTimestamp> parsed = ParseTimestamp(datum.text);
  if (!parsed || !parsed->exact) return std::nullopt;
  return parsed->micros;
}

std::optional<Int128> Within(std::optional<Int128> value, int64_t low, int64_t high) {
  return value && *value >= low && *value <= high ? value : std::nullopt;
}

/// The bits that a fixed-width type holds for a value that is not NULL.
std::optional<Int128> BitsOf(const Datum& datum, const arrow::DataType& type) {
  const auto integer =
      datum.form == Form::kInteger ? std::optional<Int128>(datum.integer) : std::nullopt;
  switch (type.id()) {
    case Type::BOOL:
      return Within(integer, 0, 1);
    case Type::INT32:
      return Within(integer, INT32_MIN, INT32_MAX);
    case Type::INT64:
      return integer;
    case Type::DOUBLE:
      if (const std::optional<double> real = AsDouble(datum)) return std::bit_cast<int64_t>(*real);
      return std::nullopt;
    case Type::DECIMAL128:
      return AsDecimal(datum, DigitsOf(type));
    case Type::EXTENSION: {
      char room[kMaxFormatted];
      bool exact = false;
      const std::optional<Numeric> numeric = Numeric::Parse(TextOf(datum, room), &exact);
      return numeric && exact ? std::optional(numeric->bits()) : std::nullopt;
    }
    case Type::DATE32:
      if (const auto micros = AsMicros(datum); micros && *micros % kMicrosPerDay == 0) {
        return *micros / kMicrosPerDay;
      }
      return std::nullopt;
    case Type::TIMESTAMP:
      return Within(AsMicros(datum), INT64_MIN, INT64_MAX);
    default:
      return std::nullopt;
  }
}

bool IsText(const arrow::DataType& type) {
  return type.id() == Type::STRING || type.id() == Type::BINARY;
}

}  // namespace

Datum Datum::Float(float value) {
  char text[kMaxFormatted];
  const char* end = std::to_chars(text, text + sizeof(text), value).ptr;
  return Real(ParseDouble({text, end}).value_or(value));
}

bool Fits(const Datum& datum, const arrow::DataType& type) {
  if (datum.form == Form::kNull || type.id() == Type::BINARY) return true;
  if (type.id() == Type::STRING) return datum.form != Form::kBytes;
  return BitsOf(datum, type).has_value();
}

Result<Datums> Datums::Of(const Column& column, Forms forms) {
  ARROW_ASSIGN_OR_RAISE(const Column plain, Plain(column));
  const Kind kind = KindOf(*plain->type());
  std::pair<TypePtr, Form> as = {arrow::utf8(), Form::kText};
  if (kind == Kind::kBinary) {
    as = {arrow::binary(), Form::kBytes};
  } else if (forms != Forms::kText && kind == Kind::kFloat &&
             (forms == Forms::kNumbers || !IsNumeric(*plain->type()))) {
    as = {arrow::float64(), Form::kReal};
  } else if (forms != Forms::kText && (kind == Kind::kBoolean || kind == Kind::kInteger) &&
             plain->type_id() != Type::UINT64) {
    as = {arrow::int64(), Form::kInteger};
  } else if (forms == Forms::kAll && kind == Kind::kDate) {
    as = {arrow::date32(), Form::kDays};
  } else if (forms == Forms::kAll && kind == Kind::kTimestamp) {
    as = {arrow::timestamp(arrow::TimeUnit::MICRO), Form::kMicros};
  }
  ARROW_ASSIGN_OR_RAISE(Column values, CastToStore(plain, as.first));
  return Datums(std::move(values), as.second);
}

Result<std::vector<Datums>> Datums::Of(const Batch& batch, Forms forms) {
  std::vector<Datums> all;
  for (const Column& column : batch.columns) {
    ARROW_ASSIGN_OR_RAISE(Datums datums, Of(column, forms));
    all.push_back(std::move(datums));
  }
  return all;
}

Datum Datums::operator[](int64_t row) const {
  if (column_->IsNull(row)) return {};
  switch (form_) {
    case Form::kInteger:
    case Form::kMicros:
      return Datum::Integer(Values<int64_t>(*column_)[row], form_);
    case Form::kDays:
      return Datum::Integer(Values<int32_t>(*column_)[row], form_);
    case Form::kReal:
      return Datum::Real(Values<double>(*column_)[row]);
    default:
      const std::string_view text = Values<std::string_view>(*column_)[row];
      // Libraries take a null pointer for NULL.
      return Datum::Text(text.empty() ? "" : text, form_);
  }
}

RowBuilder::RowBuilder(const SqlColumns& columns) {
  for (const SqlColumn& column : columns) {
    const int width = IsText(*column.type) ? 0 : std::max(1, column.type->byte_width());
    parts_.push_back(
        {.name = column.name,
         .type = column.type,
         .width = width,
         .reads_digits = column.native == "numeric" && column.type->id() == Type::DOUBLE,
         .guessed = column.guessed()});
  }
}

Status RowBuilder::Add(size_t column, const Datum& datum) {
  Part& part = parts_[column];
  if (part.reads_digits && datum.form == Form::kText) {
    if (const auto real = ParseDouble(datum.text)) return Add(column, Datum::Real(*real));
  }
  char room[kMaxFormatted];
  if (datum.form == Form::kNull) part.nulls.push_back(runs_.size());
  if (part.width == 0 && Fits(datum, *part.type)) {
    const std::string_view text = TextOf(datum, room);
    if (part.values.size() + text.size() > INT32_MAX) return TooMuchText();
    part.values += text;
    part.offsets.push_back(static_cast<int32_t>(part.values.size()));
    bytes_ += std::ssize(text) + 4;
    return Status::OK();
  }
  const std::optional<Int128> bits = datum.form == Form::kNull ? 0 : BitsOf(datum, *part.type);
  if (!bits) {
    Status misfit = Status::TypeError(
        "column ", Quote(part.name), " is read as ", TypeName(*part.type), " but holds ",
        datum.form == Form::kBytes ? "binary data" : Quote(TextOf(datum, room)),
        "; cast it in a query or view, or mend the value");
    return part.guessed ? NeedsSurvey(misfit.message()) : misfit;
  }
  static_assert(std::endian::native == std::endian::little);
  part.values.append(reinterpret_cast<const char*>(&*bits), part.width);
  bytes_ += part.width;
  return Status::OK();
}

Result<Column> RowBuilder::Finish(Part& part) const {
  const auto rows = std::ssize(runs_);
  Validity validity(rows);
  for (uint32_t row : std::exchange(part.nulls, {})) validity.SetNull(row);
  std::string values = std::exchange(part.values, {});
  if (part.type->id() == Type::NA) return arrow::MakeArrayOfNull(part.type, rows);
  if (part.type->id() == Type::BOOL) {
    return MakeColumn<bool>(part.type, std::move(validity),
                            [&](int64_t row) { return values[row] != 0; });
  }
  // A copy is aligned, and holds no spare room.
  ARROW_ASSIGN_OR_RAISE(BufferPtr buffer, arrow::AllocateBuffer(std::ssize(values)));
  std::ranges::copy(values, buffer->mutable_data());
  if (part.width != 0) return std::move(validity).Finish(part.type, {buffer});
  return std::move(validity).Finish(
      part.type, {arrow::Buffer::FromVector(std::exchange(part.offsets, {0})), buffer});
}

Result<Batch> RowBuilder::Take(std::vector<uint32_t>& runs) {
  Batch batch{.rows = std::ssize(runs_)};
  for (Part& part : parts_) {
    ARROW_ASSIGN_OR_RAISE(Column column, Finish(part));
    batch.columns.push_back(std::move(column));
  }
  runs = std::exchange(runs_, {});
  bytes_ = 0;
  return batch;
}

}  // namespace tenon::sql
