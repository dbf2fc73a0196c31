#include "runtime/hop/field.h"

#include <arrow/type.h>

#include <algorithm>

#include "runtime/base/names.h"
#include "runtime/values/decimal.h"
#include "runtime/values/inferred.h"
#include "runtime/values/types.h"

namespace tenon::hop {
namespace {

/// In the order of Type.
constexpr std::string_view kTypeNames[] = {"String", "Integer",   "Number",  "BigNumber",
                                           "Date",   "Timestamp", "Boolean", "Binary"};

constexpr int kUsualScale = 18;

}  // namespace

const Field* FindField(const Fields& fields, std::string_view name) {
  const auto found =
      std::ranges::find_if(fields, [&](const Field& field) { return SameName(field.name, name); });
  return found == fields.end() ? nullptr : &*found;
}

std::string FreeName(const Fields& fields, const std::string& name) {
  std::string free = name;
  for (int suffix = 1; FindField(fields, free) != nullptr; ++suffix) {
    free = name + "_" + std::to_string(suffix);
  }
  return free;
}

Result<Type> ParseType(std::string_view name) {
  for (size_t i = 0; i < std::size(kTypeNames); ++i) {
    if (SameName(name, kTypeNames[i])) return static_cast<Type>(i);
  }
  for (const std::string_view text : {"", "-", "None", "UUID", "JSON"}) {
    if (SameName(name, text)) return Type::kString;
  }
  return Status::Invalid("the type ", Quote(name), " is not supported; use String");
}

std::string TypeName(Type type) { return std::string(kTypeNames[static_cast<int>(type)]); }

std::string UpperAscii(std::string text) {
  for (char& c : text) c = c >= 'a' && c <= 'z' ? static_cast<char>(c - 32) : c;
  return text;
}

Trim ParseTrim(std::string_view name) {
  if (SameName(name, "left")) return Trim::kLeft;
  if (SameName(name, "right")) return Trim::kRight;
  return SameName(name, "both") ? Trim::kBoth : Trim::kNone;
}

Status ReadFormat(const Element& element, Field& field) {
  ARROW_ASSIGN_OR_RAISE(const int64_t length, element.Integer("length", -1));
  ARROW_ASSIGN_OR_RAISE(const int64_t precision, element.Integer("precision", -1));
  field.length = static_cast<int>(std::clamp<int64_t>(length, -1, INT32_MAX));
  field.precision = static_cast<int>(std::clamp<int64_t>(precision, -1, INT32_MAX));
  if (!element.Text("format").empty()) field.mask = element.Text("format");
  field.decimal = element.Text("decimal");
  field.group = element.Text("group");
  field.currency = element.Text("currency");
  field.trim = ParseTrim(element.Text("trim_type"));
  field.rounding = element.Text("roundingType");
  return Status::OK();
}

Result<Field> ReadField(const Element& element) {
  Field field{.name = element.Text("name")};
  if (field.name.empty()) {
    return Status::Invalid("the field at line ", element.line, " has no name; give it one");
  }
  ARROW_RETURN_NOT_OK(
      Prefix("field " + Quote(field.name), ParseType(element.Text("type")).Value(&field.type)));
  ARROW_RETURN_NOT_OK(ReadFormat(element, field));
  field.scale = ScaleFor(field);
  return field;
}

int ScaleFor(const Field& field) {
  const int places = std::clamp(field.precision, 0, kMaxDecimalDigits);
  return std::max(places, std::min(kUsualScale, kMaxDecimalDigits - (field.length - places)));
}

int ScaleOf(const Field& field) { return field.scale < 0 ? kUsualScale : field.scale; }

std::string NativeType(const Field& field) {
  switch (field.type) {
    case Type::kInteger:
      return "int64";
    case Type::kNumber:
      return "double";
    case Type::kBigNumber:
      return "decimal(38," + std::to_string(ScaleOf(field)) + ")";
    case Type::kDate:
    case Type::kTimestamp:
      return "timestamp";
    case Type::kBoolean:
      return "boolean";
    case Type::kBinary:
      return "binary";
    default:
      return "string";
  }
}

Field FieldOf(const arrow::Field& column) {
  constexpr int kIntegerDigits = 18;
  constexpr int kNumberDigits = 15;
  Field field{.name = column.name()};
  if (IsDeclaredNumeric(column.type())) return {column.name(), Type::kBigNumber};
  const arrow::DataType& type = *column.type();
  switch (KindOf(type)) {
    case Kind::kBoolean:
      field.type = Type::kBoolean;
      break;
    case Kind::kInteger:
      field.type = type.id() == arrow::Type::UINT64 ? Type::kBigNumber : Type::kInteger;
      field.scale = 0;
      break;
    case Kind::kDecimal: {
      const auto [precision, scale] = DigitsOf(type);
      field.type = Type::kBigNumber;
      field.scale = std::max(scale, 0);
      if (scale == 0 && precision <= kIntegerDigits) field.type = Type::kInteger;
      if (scale > 0 && precision <= kNumberDigits) field.type = Type::kNumber;
      break;
    }
    case Kind::kFloat:
      field.type = Type::kNumber;
      break;
    case Kind::kBinary:
      field.type = Type::kBinary;
      break;
    case Kind::kDate:
      field.type = Type::kDate;
      break;
    case Kind::kTimestamp:
      field.type = Type::kTimestamp;
      break;
    default:
      break;
  }
  if (field.type != Type::kBigNumber) field.scale = -1;
  return field;
}

}  // namespace tenon::hop
