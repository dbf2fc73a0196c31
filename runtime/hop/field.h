#pragma once

#include <arrow/type_fwd.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/hop/element.h"

namespace tenon::hop {

/// A field's column always has the native type that NativeType gives.
enum class Type { kString, kInteger, kNumber, kBigNumber, kDate, kTimestamp, kBoolean, kBinary };

enum class Trim { kNone, kLeft, kRight, kBoth };

/// A column, with all that Hop carries downstream beside its values.
struct Field {
  /// Also the name of its native column.
  std::string name;
  Type type = Type::kString;

  std::string mask;
  int length = -1;
  int precision = -1;
  std::string decimal;
  std::string group;
  std::string currency;
  Trim trim = Trim::kNone;
  std::string rounding;
  bool lenient_dates = false;
  bool lenient_numbers = false;

  /// How it compares; Sort Rows sets these.
  bool descending = false;
  bool ignores_case = false;

  /// For a String: it is known to hold NULL wherever it could hold empty text.
  bool never_empty = false;

  /// For a BigNumber: the places of its native decimal, or -1 for the usual number.
  int scale = -1;

  /// The Hop transform that made it. The importer fills it in where it is empty.
  std::string origin;
};

using Fields = std::vector<Field>;

/// A row's values, each in its type's native text form.
using Line = std::vector<std::optional<std::string>>;
using Lines = std::vector<Line>;

/// The rows that pass between a workflow's actions. Each line has its values twice: the second
/// time as their masks spell them.
struct ResultRows {
  Fields fields;
  Lines lines;
};

/// Finds a field as Hop does, ignoring case; else null.
const Field* FindField(const Fields& fields, std::string_view name);

/// Gives `name` if it is free in any case, else the first free of NAME_1, NAME_2 and so on.
std::string FreeName(const Fields& fields, const std::string& name);

/// Reads a type's name in any case. Empty, None, UUID and JSON are String.
/// An error says it is not supported.
Result<Type> ParseType(std::string_view name);

/// Gives Hop's name for it, such as "BigNumber".
std::string TypeName(Type type);

std::string UpperAscii(std::string text);

/// Reads none, left, right or both; anything else is none.
Trim ParseTrim(std::string_view name);

/// Reads the tags name, type, format, length, precision, currency, decimal, group and trim_type.
Result<Field> ReadField(const Element& element);

/// Reads those tags but for name and type. An empty format leaves the mask as it is.
Status ReadFormat(const Element& element, Field& field);

/// The places of a BigNumber's decimal, and those that suit its length and precision.
int ScaleOf(const Field& field);
int ScaleFor(const Field& field);

/// Gives the type as `columns` and `cast` spell it, such as "int64".
std::string NativeType(const Field& field);

/// Gives the field that Hop makes of a database's column. The column may need a cast to fit it.
Field FieldOf(const arrow::Field& column);

}  // namespace tenon::hop
