#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace tenon {

/// What a cell's number format makes of its number.
enum class Shown : uint8_t { kNumber, kDate, kDateAndTime, kTime, kDuration };

/// For one of the formats that workbooks know by number.
Shown ShownByBuiltIn(int64_t format);

/// For a format such as dd/mm/yyyy.
Shown ShownByCode(std::string_view code);

/// Spells a number in tenon's text form. As a date or time it counts days, from 1900 or 1904.
std::string SpellNumber(double value, Shown shown, bool from_1904);

/// Workbooks write characters that XML cannot hold as escapes such as _x000D_.
void DecodeEscapes(std::string& text);

/// Such as AB for 27.
std::string ColumnLetters(uint32_t column);

}  // namespace tenon
