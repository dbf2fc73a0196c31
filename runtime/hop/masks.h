#pragma once

#include <optional>
#include <string>
#include <vector>

#include "runtime/hop/field.h"

/// Between text and values, by a field's mask and symbols. A `value` is a native expression.
namespace tenon::hop {

constexpr bool IsNumeric(Type type) { return type >= Type::kInteger && type <= Type::kBigNumber; }
constexpr bool IsTemporal(Type type) { return type == Type::kDate || type == Type::kTimestamp; }

/// The field's own mask, or else its type's.
std::string MaskOf(const Field& field);

std::string DecimalMark(const Field& field);
std::string GroupMark(const Field& field);

/// Gives a call such as f(a, b).
std::string Call(std::string_view function, const std::vector<std::string>& arguments);

/// Casts to the field's native type.
std::string Cast(const std::string& value, const Field& to);

std::string Trimmed(const std::string& value, Trim trim);

/// Gives a value of the field as text.
std::string Formatted(const std::string& value, const Field& field);

/// Whether Formatted gives what a native CSV file has for the value.
bool FormatsNatively(const Field& field);

/// Gives text as a value of the field. Blank text is NULL, unless the field is a String.
std::string Parsed(const std::string& text, const Field& field);

/// Gives a value as its Java object's toString does.
std::string JavaText(const std::string& value, const Field& field);

/// Parses texts now, and gives each as a native CSV file would spell it, or nothing for NULL. A
/// BigNumber field gets the fewest places that hold them all.
Result<std::vector<std::optional<std::string>>> ParseAll(const std::vector<std::string>& texts,
                                                         Field& field);

/// As ParseAll for one text, and gives a native expression.
Result<std::string> Literal(const std::string& text, Field& field);

std::string NullOf(const Field& field);

}  // namespace tenon::hop
