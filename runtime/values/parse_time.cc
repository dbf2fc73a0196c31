#include <array>
#include <chrono>
#include <span>

#include "runtime/base/text.h"
#include "runtime/values/calendar.h"
#include "runtime/values/parse.h"

// The C library's strptime has no %f, accepts 31 February, and reads %s in the host's time zone.

namespace tenon {
namespace {

constexpr std::string_view kMonths[] = {"january",   "february", "march",    "april",
                                        "may",       "june",     "july",     "august",
                                        "september", "october",  "november", "december"};
constexpr std::string_view kWeekdays[] = {"monday", "tuesday",  "wednesday", "thursday",
                                          "friday", "saturday", "sunday"};

/// What may stand between % and a directive's letter, to no effect on reading.
constexpr std::string_view kFlags = "-_0^#EO:";
constexpr std::string_view kDirectives = "YymdejHkIlMSfpPbBhaAzZsFDTRrnt%";

/// Removes a directive from a format, just past its %, and gives its letter or 0.
char TakeDirective(std::string_view& format) {
  const size_t letter = format.find_first_not_of(kFlags);
  if (letter == std::string_view::npos) return 0;
  const char directive = format[letter];
  format.remove_prefix(letter + 1);
  return directive;
}

/// A format that ends with %| also takes ISO 8601, where the rest of it does not fit.
bool TakeOrIso(std::string_view& format) {
  constexpr std::string_view kOrIso = "%|";
  const bool marked = format.ends_with(kOrIso);
  if (marked) format.remove_suffix(kOrIso.size());
  return marked;
}

/// Reads the fields of a date and time off the front of a text. Each step tells if it matched.
class TimeScanner {
 public:
  explicit TimeScanner(std::string_view text) : rest_(text) {}

  bool AtEnd() const { return rest_.empty(); }

  bool IsoDate() {
    return Number(4, 4, year_) && Take('-') && Number(2, 2, month_) && Take('-') &&
           Number(2, 2, day_);
  }

  bool IsoTime() {
    if (!(Take(' ') || Take('T') || Take('t'))) return false;
    if (!(Number(2, 2, hour_) && Take(':') && Number(2, 2, minute_))) return false;
    if (Take(':') && (!Number(2, 2, second_) || (Take('.') && !Fraction()))) return false;
    if (AtEnd()) return true;
    Take(' ');
    return Zone();
  }

  bool Clock() {
    if (!(Number(1, 2, hour_) && Take(':') && Number(2, 2, minute_))) return false;
    if (Take(':') && (!Number(2, 2, second_) || (Take('.') && !Fraction()))) return false;
    if (AtEnd()) return true;
    twelve_hours_ = true;
    return hour_ >= 1 && hour_ <= 12 && Blanks() && Directive('p');
  }

  bool Follow(std::string_view format) {
    while (!format.empty()) {
      const char c = format.front();
      format.remove_prefix(1);
      if (!(c == '%' ? Directive(TakeDirective(format)) : IsAsciiBlank(c) ? Blanks() : Take(c))) {
        return false;
      }
    }
    return true;
  }

  /// The day as written, whatever the zone.
  std::optional<int32_t> Days() const {
    if (epoch_) return FloorDivide(*epoch_, kSecondsPerDay);
    const std::chrono::year year(year_);
    const std::chrono::year_month_day date(year, std::chrono::month(month_),
                                           std::chrono::day(day_));
    if (!date.ok()) return std::nullopt;
    if (day_of_year_ < 0) return std::chrono::sys_days(date).time_since_epoch().count();
    if (day_of_year_ == 0 || day_of_year_ > (year.is_leap() ? 366 : 365)) return std::nullopt;
    return std::chrono::sys_days(year / 1 / 1).time_since_epoch().count() + day_of_year_ - 1;
  }

  std::optional<ParsedTimestamp> Timestamp() const {
    const std::optional<int32_t> days = Days();
    const int hour = twelve_hours_ ? hour_ % 12 + (afternoon_ ? 12 : 0) : hour_;
    const int time = hour * 3600 + minute_ * 60 + second_;
    // As in PostgreSQL, 24:00:00 and a leap second run over into what follows.
    if (!days || minute_ > 59 || second_ > 60 || time > kSecondsPerDay) return std::nullopt;
    if (time == kSecondsPerDay && nanos_ > 0) return std::nullopt;
    const int64_t seconds = epoch_.value_or(*days * kSecondsPerDay + time - offset_);
    const int micros = (nanos_ + 500) / 1000;
    return ParsedTimestamp{.micros = seconds * kMicrosPerSecond + micros,
                           .zoned = zoned_,
                           .exact = nanos_ % 1000 == 0 && !finer_than_nanos_,
                           .nanos = nanos_ - micros * 1000};
  }

 private:
  bool Take(char c) {
    if (!rest_.starts_with(c)) return false;
    rest_.remove_prefix(1);
    return true;
  }

  bool Word(std::string_view lower) {
    if (LowerAscii(rest_.substr(0, lower.size())) != lower) return false;
    rest_.remove_prefix(lower.size());
    return true;
  }

  bool Blanks() {
    while (!AtEnd() && IsAsciiBlank(rest_.front())) rest_.remove_prefix(1);
    return true;
  }

  template <class T>
  bool Number(size_t fewest_digits, size_t most_digits, T& value) {
    size_t count = 0;
    value = 0;
    while (count < most_digits && count < rest_.size() && IsAsciiDigit(rest_[count])) {
      value = value * 10 + (rest_[count++] - '0');
    }
    rest_.remove_prefix(count);
    return count >= fewest_digits;
  }

  /// Reads a name or its first three letters, and gives its place from 1.
  bool Name(std::span<const std::string_view> names, int& place) {
    for (place = 1; place <= std::ssize(names); ++place) {
      if (Word(names[place - 1]) || Word(names[place - 1].substr(0, 3))) return true;
    }
    return false;
  }

  bool Fraction() {
    const size_t before = rest_.size();
    if (!Number(1, 9, nanos_)) return false;
    for (size_t digits = before - rest_.size(); digits < 9; ++digits) nanos_ *= 10;
    for (int digit = 0; Number(1, 1, digit);) finer_than_nanos_ |= digit != 0;
    return true;
  }

  bool Zone() {
    zoned_ = true;
    const bool west = Take('-');
    if (!west && !Take('+')) return Word("z") || Word("utc") || Word("gmt");
    int hours = 0;
    int minutes = 0;
    int seconds = 0;
    if (!Number(2, 2, hours)) return false;
    const bool has_minutes = Take(':') || (!AtEnd() && IsAsciiDigit(rest_.front()));
    if (has_minutes && !Number(2, 2, minutes)) return false;
    if (Take(':') && !Number(2, 2, seconds)) return false;
    offset_ = (hours * 3600 + minutes * 60 + seconds) * (west ? -1 : 1);
    return hours < 24 && minutes < 60 && seconds < 60;
  }

  bool EpochSeconds() {
    const bool negative = Take('-');
    int64_t seconds = 0;
    if (!Number(1, 12, seconds)) return false;
    epoch_ = negative ? -seconds : seconds;
    return true;
  }

  bool Directive(char letter) {
    int unused = 0;
    switch (letter) {
      case 'Y':
        return Number(4, 4, year_);
      case 'y':
        if (!Number(2, 2, year_)) return false;
        year_ += year_ < 69 ? 2000 : 1900;
        return true;
      case 'm':
        return Number(1, 2, month_);
      case 'd':
      case 'e':
        return Blanks() && Number(1, 2, day_);
      case 'j':
        return Number(1, 3, day_of_year_);
      case 'H':
      case 'k':
        return Blanks() && Number(1, 2, hour_);
      case 'I':
      case 'l':
        twelve_hours_ = true;
        return Blanks() && Number(1, 2, hour_) && hour_ >= 1 && hour_ <= 12;
      case 'M':
        return Number(1, 2, minute_);
      case 'S':
        return Number(1, 2, second_);
      case 'f':
        return Fraction();
      case 'p':
      case 'P':
        afternoon_ = Word("pm");
        return afternoon_ || Word("am");
      case 'b':
      case 'B':
      case 'h':
        return Name(kMonths, month_);
      case 'a':
      case 'A':
        return Name(kWeekdays, unused);
      case 'z':
      case 'Z':
        return Zone();
      case 's':
        return EpochSeconds();
      case 'F':
        return Follow("%Y-%m-%d");
      case 'D':
        return Follow("%m/%d/%y");
      case 'T':
        return Follow("%H:%M:%S");
      case 'R':
        return Follow("%H:%M");
      case 'r':
        return Follow("%I:%M:%S %p");
      case 'n':
      case 't':
        return Blanks();
      default:
        return letter == '%' && Take('%');
    }
  }

  std::string_view rest_;
  int year_ = 1970;
  int month_ = 1;
  int day_ = 1;
  int day_of_year_ = -1;
  int hour_ = 0;
  int minute_ = 0;
  int second_ = 0;
  int nanos_ = 0;
  int offset_ = 0;
  std::optional<int64_t> epoch_;
  bool twelve_hours_ = false;
  bool afternoon_ = false;
  bool zoned_ = false;
  bool finer_than_nanos_ = false;
};

}  // namespace

std::optional<int32_t> ParseDate(std::string_view text, std::string_view format) {
  if (TakeOrIso(format)) {
    const std::optional<int32_t> date = ParseDate(text, format);
    return date ? date : ParseDate(text, "");
  }
  TimeScanner scanner(text);
  const bool matched =
      format.empty() ? scanner.IsoDate() : scanner.Follow(format) && scanner.Timestamp();
  return matched && scanner.AtEnd() ? scanner.Days() : std::nullopt;
}

std::optional<ParsedTimestamp> ParseTimestamp(std::string_view text, std::string_view format) {
  if (TakeOrIso(format)) {
    const std::optional<ParsedTimestamp> time = ParseTimestamp(text, format);
    return time ? time : ParseTimestamp(text, "");
  }
  TimeScanner scanner(text);
  const bool matched = format.empty() ? scanner.IsoDate() && (scanner.AtEnd() || scanner.IsoTime())
                                      : scanner.Follow(format);
  return matched && scanner.AtEnd() ? scanner.Timestamp() : std::nullopt;
}

std::optional<int64_t> ParseTimeOfDay(std::string_view text, std::string_view format) {
  if (TakeOrIso(format)) {
    const std::optional<int64_t> time = ParseTimeOfDay(text, format);
    return time ? time : ParseTimeOfDay(text, "");
  }
  TimeScanner scanner(text);
  const bool matched = format.empty() ? scanner.Clock() : scanner.Follow(format);
  const auto time = matched && scanner.AtEnd() ? scanner.Timestamp() : std::nullopt;
  if (!time) return std::nullopt;
  // 24:00 ends its day.
  return format.empty() ? time->micros : FloorRemainder(time->micros, kMicrosPerDay);
}

bool IsDateFormat(std::string_view format) {
  TakeOrIso(format);
  bool has_directive = false;
  for (size_t at = format.find('%'); at != std::string_view::npos; at = format.find('%')) {
    format.remove_prefix(at + 1);
    if (kDirectives.find(TakeDirective(format)) == std::string_view::npos) return false;
    has_directive = true;
  }
  return has_directive;
}

}  // namespace tenon
