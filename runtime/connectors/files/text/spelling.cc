#include "runtime/connectors/files/text/spelling.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <limits>

#include "runtime/base/text.h"
#include "runtime/values/format.h"
#include "runtime/values/parse.h"
#include "tenon/v1/scans.pb.h"

namespace tenon {
namespace {

constexpr size_t kLongestRespelt = Cell::kPadding;

std::string_view TakeDigits(std::string_view& text) {
  const std::string_view digits(text.begin(), std::ranges::find_if_not(text, IsAsciiDigit));
  text.remove_prefix(digits.size());
  return digits;
}

bool Take(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

char* Put(std::string_view text, char* out) { return std::ranges::copy(text, out).out; }

/// Three numbers with a year such as 7712 are a code. Databases mark ends with 1 and 9999.
bool IsLikelyYear(std::string_view year) {
  return (year >= "1700" && year < "2200") || year == "0001" || year == "2999" || year == "9999";
}

/// Adds any time to a date that ends at `out`, on the clock of 24 hours.
std::string_view WithTime(std::string_view text, Respelt& room, char* out) {
  if (text.empty()) return {room.data(), out};
  if (!Take(text, " ") && !Take(text, "T")) return {};
  const std::string_view digits = TakeDigits(text);
  if (digits.size() - 1 > 1 || !text.starts_with(':')) return {};
  int hour = digits.back() - '0' + (digits.size() == 2 ? 10 * (digits[0] - '0') : 0);
  const bool afternoon = text.ends_with("PM") || text.ends_with("pm");
  if (afternoon || text.ends_with("AM") || text.ends_with("am")) {
    if (hour == 0 || hour > 12) return {};
    hour = hour % 12 + (afternoon ? 12 : 0);
    text = TrimBlanks(text.substr(0, text.size() - 2));
  }
  for (const int c : {int{' '}, '0' + hour / 10, '0' + hour % 10}) *out++ = static_cast<char>(c);
  return {room.data(), Put(text, out)};
}

/// Spells a date and what follows it as ISO 8601 does. Gives no text if it is no such date.
std::string_view IsoSpelling(std::string_view text, DateParts order, Respelt& room) {
  if (text.size() > kLongestRespelt) return {};
  std::string_view year = TakeDigits(text);
  const std::string_view mark = text.substr(0, 1);
  // 2026.1.31 is as likely a version.
  if (mark != "/" && mark != "-" && (mark != "." || order == DateParts::kYearFirst)) return {};
  text.remove_prefix(1);
  std::string_view month = TakeDigits(text);
  if (!Take(text, mark)) return {};
  std::string_view day = TakeDigits(text);
  if (order != DateParts::kYearFirst) std::swap(year, day);
  if (order == DateParts::kMonthFirst) std::swap(month, day);
  if (year.size() != 4 || !IsLikelyYear(year) || month.size() - 1 > 1 || day.size() - 1 > 1)
    return {};
  // And 1234-5-6 a part number.
  if (order == DateParts::kYearFirst && mark == "-" && month.size() + day.size() < 4) return {};
  char* out = Put(year, room.data());
  out = Put(month, Put(month.size() == 1 ? "-0" : "-", out));
  out = Put(day, Put(day.size() == 1 ? "-0" : "-", out));
  return WithTime(text, room, out);
}

/// As IsoSpelling, for a date with an English month name.
std::string_view IsoSpellingOfNamed(std::string_view text, Respelt& room) {
  constexpr size_t kShortest = std::string_view("1 May 2026").size();
  const size_t colon = text.find(':');
  const std::string_view date =
      text.substr(0, colon < text.size() ? text.rfind(' ', colon) : colon);
  if (date.size() < kShortest || text.size() > kLongestRespelt ||
      !std::ranges::all_of(date.substr(date.size() - 4), IsAsciiDigit)) {
    return {};
  }
  for (const char* format : {"%d %b %Y", "%d-%b-%Y", "%b %d, %Y", "%b %d %Y"}) {
    if (const std::optional<int32_t> days = ParseDate(date, format)) {
      return WithTime(text.substr(date.size()), room, FormatDate(*days, room.data()));
    }
  }
  return {};
}

}  // namespace

bool spelling::AnyInteger(std::string_view text, int64_t& value) {
  const auto [stop, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  const char* end = text.data() + text.size();
  return error == std::errc() && stop == end && (text[text[0] == '-'] != '0' || text.size() == 1);
}

bool spelling::AnyNumeric(std::string_view text, Numeric& value) {
  if (int64_t integer = 0; ExactInteger(text, integer)) {
    value = Numeric(integer, 0);
    return true;
  }
  std::string_view rest = text;
  Take(rest, "-");
  if (text != "NaN" && rest != "Infinity") {
    const std::string_view whole = TakeDigits(rest);
    if (Take(rest, ".") ? TakeDigits(rest).empty() : whole.empty()) return false;
    if (whole.size() > 1 && whole[0] == '0') return false;
  }
  bool exact = false;
  value = Numeric::Parse(text, &exact).value_or(Numeric());
  return exact;
}

NumberStyle NumberStyle::Of(const v1::NumberStyle& stored) {
  return {stored.decimal_comma(), stored.thousands()};
}

void NumberStyle::Store(v1::NumberStyle& stored) const {
  stored.set_decimal_comma(decimal_comma);
  stored.set_thousands(thousands);
}

std::string_view PlainNumber(std::string_view text, const NumberStyle& style, Respelt& room) {
  if (text.size() > kLongestRespelt) return {};
  char* out = room.data();
  if (text.starts_with('-') || text.starts_with('+')) {
    *out++ = text[0];
    text.remove_prefix(1);
  }
  std::string_view group = TakeDigits(text);
  out = Put(group, out);
  if (!style.thousands.empty() && text.starts_with(style.thousands)) {
    if (group.size() - 1 > 2 || group[0] == '0') return {};
    while (Take(text, style.thousands)) {
      group = TakeDigits(text);
      if (group.size() != 2 && group.size() != 3) return {};  // India groups by two.
      out = Put(group, out);
    }
    if (group.size() != 3) return {};
  }
  if (Take(text, style.decimal_comma ? "," : ".")) *out++ = '.';
  if (text.find('.') != std::string_view::npos) return {};
  return {room.data(), Put(text, out)};
}

std::optional<bool> ExactBoolean(std::string_view text) {
  if (text == "true" || text == "TRUE" || text == "True") return true;
  if (text == "false" || text == "FALSE" || text == "False") return false;
  return std::nullopt;
}

std::optional<Moment> ExactMoment(std::string_view text, DateParts order) {
  constexpr size_t kDateSize = 10;
  Respelt room;
  const bool iso = order == DateParts::kYearFirst && text.size() >= kDateSize && text[4] == '-' &&
                   text[7] == '-' &&
                   (text.size() == kDateSize ||
                    (text.size() > 13 && text[13] == ':' && LowerAscii(text.back()) != 'm'));
  const std::string_view given = text;
  if (!iso) text = IsoSpelling(text, order, room);
  if (text.empty() && order != DateParts::kYearFirst)
    return ExactMoment(given, DateParts::kYearFirst);
  if (text.empty()) text = IsoSpellingOfNamed(given, room);
  if (text.size() == kDateSize) {
    const std::optional<int32_t> days = ParseDate(text);
    if (!days) return std::nullopt;
    return Moment{Moment::Kind::kDate, *days * kMicrosPerDay};
  }
  const std::optional<ParsedTimestamp> parsed = ParseTimestamp(text);
  if (!parsed || !parsed->exact) return std::nullopt;
  return Moment{parsed->zoned ? Moment::Kind::kZoned : Moment::Kind::kTimestamp, parsed->micros};
}

}  // namespace tenon
