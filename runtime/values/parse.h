#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace tenon {

/// Parsers of one value, as strict as a declared type asks: they accept `007` and `+5`, but no
/// blanks. They ignore the host's locale and time zone, and give nothing for text that does not
/// fit.

std::optional<bool> ParseBoolean(std::string_view text);
std::optional<int64_t> ParseInteger(std::string_view text);
std::optional<double> ParseDouble(std::string_view text);

/// Gives the unscaled value, rounded half away from zero.
std::optional<__int128_t> ParseDecimal(std::string_view text, int precision, int scale);

/// Gives days since 1970. `format` is strptime's; empty means ISO 8601.
std::optional<int32_t> ParseDate(std::string_view text, std::string_view format = {});

struct ParsedTimestamp {
  /// Since 1970, in UTC if `zoned`.
  int64_t micros;
  bool zoned;

  /// False if the text had digits past the microsecond that were not zeros.
  bool exact;

  /// What rounding to `micros` took off, from -500 to 499.
  int nanos = 0;
};

/// A date alone is its midnight.
std::optional<ParsedTimestamp> ParseTimestamp(std::string_view text, std::string_view format = {});

/// Gives the microseconds since midnight of 8:30, 08:30:00.5 or 8:30 PM, or of text in a format.
std::optional<int64_t> ParseTimeOfDay(std::string_view text, std::string_view format = {});

/// Whether a format has a % directive, and none that the parsers above do not know.
bool IsDateFormat(std::string_view format);

}  // namespace tenon
