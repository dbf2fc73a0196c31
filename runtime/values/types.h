#pragma once

#include <string>
#include <string_view>

#include "runtime/batch/batch.h"

namespace tenon {

/// Gives the type that a pipeline names. `timestamp` is in microseconds; `timestamptz` is that in
/// UTC; `date` is date32; `decimal(p,s)` is decimal128; `string` and `binary` have 32-bit offsets.
Result<TypePtr> ParseType(std::string_view name);

/// Gives a type's name as a pipeline would write it, or else Arrow's.
std::string TypeName(const arrow::DataType& type);

/// Gives the type that the engine carries for one that a file has: dictionaries decoded, large and
/// view strings and binaries made plain, decimal32 and decimal64 widened. Arrow's null type stands
/// for a column with no values at all.
TypePtr CarriedType(const TypePtr& type);

/// Types that differ only in width, unit or layout are of one kind.
enum class Kind {
  kNull,
  kBoolean,
  kInteger,
  kDecimal,
  kFloat,
  kText,
  kBinary,
  kDate,
  kTimestamp,
  kOther
};

Kind KindOf(const arrow::DataType& type);

constexpr bool IsNumber(Kind kind) { return kind >= Kind::kInteger && kind <= Kind::kFloat; }
constexpr bool IsTime(Kind kind) { return kind == Kind::kDate || kind == Kind::kTimestamp; }

struct Digits {
  int precision;
  int scale;
};

/// The digits of a decimal type, or enough for an integer type.
Digits DigitsOf(const arrow::DataType& type);

/// How many of a date, time or timestamp type's units make a day.
int64_t TicksPerDay(const arrow::DataType& type);

/// Whether it is a timestamp with a time zone.
bool IsZoned(const arrow::DataType& type);

}  // namespace tenon
