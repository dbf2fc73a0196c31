#include "runtime/connectors/sql/sqlite_types.h"

#include <arrow/array/array_base.h>
#include <arrow/type.h>

#include <algorithm>
#include <bit>
#include <initializer_list>

#include "runtime/base/names.h"
#include "runtime/base/text.h"
#include "runtime/values/calendar.h"
#include "runtime/values/format.h"
#include "runtime/values/parse.h"
#include "runtime/values/types.h"

namespace tenon::sql {
namespace {

using Form = Datum::Form;
using Text = std::string_view;

/// The digits that survive SQLite's way from text to a real and back.
constexpr int kRealDigits = 15;

bool HasAny(Text text, std::initializer_list<Text> words) {
  return std::ranges::any_of(words, [&](Text word) { return text.find(word) != Text::npos; });
}

/// By SQLite's rules of affinity: whether text that looks like a number stays text.
bool KeepsText(Text native) {
  return !HasAny(native, {"int"}) &&
         (native.empty() || HasAny(native, {"char", "clob", "text", "blob"}));
}

/// Null if the declaration leaves it open.
TypePtr DeclaredType(Text native) {
  if (native == "numeric text") return NumericType();
  if (HasAny(native, {"decimal", "numeric"})) {
    const Text digits = native.substr(std::min(native.find('('), native.size()));
    return ParseType("decimal" + std::string(digits)).ValueOr(nullptr);
  }
  if (HasAny(native, {"bool"})) return arrow::boolean();
  if (HasAny(native, {"timestamptz", "timestamp with time zone"})) {
    return arrow::timestamp(arrow::TimeUnit::MICRO, "UTC");
  }
  if (HasAny(native, {"timestamp", "datetime"})) return arrow::timestamp(arrow::TimeUnit::MICRO);
  if (native == "date") return arrow::date32();
  if (HasAny(native, {"int"}) && !HasAny(native, {"interval", "point"})) return arrow::int64();
  if (HasAny(native, {"char", "clob", "text"})) return arrow::utf8();
  if (HasAny(native, {"blob", "bytea", "binary"})) return arrow::binary();
  if (HasAny(native, {"real", "floa", "doub"})) return arrow::float64();
  return nullptr;
}

bool IsCanonical(const Datum& datum, const SqlColumn& column) {
  char room[kMaxFormatted];
  const Kind kind = KindOf(*column.type);
  if (kind == Kind::kBinary) return datum.form == Form::kBytes;
  if (kind == Kind::kText) return datum.form == Form::kText;
  if (kind == Kind::kDecimal) {
    if (!KeepsText(column.native)) return datum.form == Form::kInteger;
    const Digits digits = DigitsOf(*column.type);
    const Int128 value = ParseDecimal(datum.text, digits.precision, digits.scale).value_or(0);
    return datum.text == Text(room, FormatDecimal(value, digits.scale, room));
  }
  if (!IsTime(kind)) return true;
  const int64_t micros = ParseTimestamp(datum.text).value_or(ParsedTimestamp{}).micros;
  char* const end = kind == Kind::kDate
                        ? FormatDate(static_cast<int32_t>(micros / kMicrosPerDay), room)
                        : FormatTimestamp(micros, kMicrosPerSecond, IsZoned(*column.type), room);
  return datum.text == Text(room, end);
}

bool SurvivesAsNumber(Text text, bool is_number) {
  const std::optional<double> real = ParseDouble(TrimBlanks(text));
  if (!real || text.find_first_of("0123456789") == Text::npos) return true;
  char room[kMaxFormatted];
  if (is_number && text.find('.') != Text::npos) {
    text = text.substr(0, text.find_last_not_of('0') + 1);
    if (text.ends_with('.')) text.remove_suffix(1);
  }
  if (const std::optional<int64_t> whole = ParseInteger(text)) {
    return text == Text(room, FormatInteger(*whole, room));
  }
  if (!is_number) return text == Text(room, FormatDouble(*real, room));
  return std::ranges::count_if(text.substr(text.find_first_not_of("-0.")), IsAsciiDigit) <=
         kRealDigits;
}

}  // namespace

SqlColumn DeclaredColumn(std::string name, const std::string& declared) {
  SqlColumn column{.name = std::move(name), .native = LowerAscii(declared)};
  column.type = DeclaredType(column.native);
  column.loose = column.type == nullptr;
  if (column.loose) column.type = arrow::utf8();
  // A fraction is stored as a real, which text may not convert to again.
  column.searchable = KindOf(*column.type) != Kind::kDecimal || KeepsText(column.native) ||
                      DigitsOf(*column.type).scale == 0;
  if (IsNumeric(*column.type)) column.searchable = false;
  if (column.native == "uuid text" || column.native == "json text") column.native.resize(4);
  return column;
}

std::string DeclarationOf(const arrow::Field& field) {
  const arrow::DataType& type = *field.type();
  if (const std::string hint = NativeHint(field); !hint.empty() && hint != "numeric") {
    return hint == "uuid" ? "UUID TEXT" : "JSON TEXT";
  }
  if (IsNumeric(type)) return "NUMERIC TEXT";
  switch (type.id() == arrow::Type::UINT64 ? Kind::kDecimal : KindOf(type)) {
    case Kind::kBoolean:
      return "BOOLEAN";
    case Kind::kInteger:
      return "INTEGER";
    case Kind::kFloat:
      return "REAL";
    case Kind::kDecimal: {
      const auto [precision, scale] = DigitsOf(type);
      return (precision > kRealDigits ? "DECIMAL TEXT(" : "DECIMAL(") + std::to_string(precision) +
             "," + std::to_string(scale) + ")";
    }
    case Kind::kBinary:
      return "BLOB";
    case Kind::kDate:
      return "DATE";
    case Kind::kTimestamp:
      return IsZoned(type) ? "TIMESTAMPTZ" : "TIMESTAMP";
    default:
      return "TEXT";
  }
}

Status CheckStoredWhole(const Column& values, const SqlColumn& column) {
  const Kind kind = KindOf(*values->type());
  const bool declared_text = !column.loose && KindOf(*column.type) == Kind::kText;
  if ((kind != Kind::kText && kind != Kind::kDecimal) || declared_text ||
      KeepsText(column.native)) {
    return Status::OK();
  }
  ARROW_ASSIGN_OR_RAISE(const Datums datums, Datums::Of(values, Datums::Forms::kText));
  for (int64_t row = 0; row < values->length(); ++row) {
    if (SurvivesAsNumber(datums[row].text, kind == Kind::kDecimal)) continue;
    return Status::Invalid("column ", Quote(column.name), ": SQLite would change ",
                           DescribeValue(*values, row),
                           " by storing it as a number; declare the column as TEXT");
  }
  return Status::OK();
}

void TypeSurvey::See(const Datum& datum) {
  if (datum.form == Form::kNull) return;
  forms_ |= 1U << static_cast<int>(datum.form);
  fits_double_ = fits_double_ && Fits(datum, *arrow::float64());
  if (column_.loose || !fits_declared_) return;
  fits_declared_ = Fits(datum, *column_.type);
  canonical_ = canonical_ && IsCanonical(datum, column_);
}

SqlColumn TypeSurvey::Outcome() const {
  SqlColumn column = column_;
  if (!column.loose && fits_declared_) {
    column.searchable = column.searchable && canonical_;
    return column;
  }
  column.searchable = std::popcount(forms_) <= 1;
  if (forms_ == 0) {
    column.type = column.native.empty() ? arrow::null() : arrow::utf8();
  } else if (Saw(Form::kBytes)) {
    column.type = arrow::binary();
    column.searchable = false;  // Text that is not UTF-8 counts as bytes here, but not in SQLite.
  } else if (Saw(Form::kInteger) && column.searchable) {
    column.type = arrow::int64();
  } else if (Saw(Form::kReal) && fits_double_) {
    column.type = arrow::float64();
    column.searchable = true;
  } else {
    column.type = arrow::utf8();
  }
  return column;
}

}  // namespace tenon::sql
