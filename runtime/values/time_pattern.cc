#include "runtime/values/time_pattern.h"

#include <algorithm>
#include <chrono>
#include <span>

#include "runtime/base/names.h"
#include "runtime/base/text.h"
#include "runtime/values/calendar.h"
#include "runtime/values/decimal.h"
#include "runtime/values/format.h"

namespace tenon {
namespace {

using Text = std::string_view;
using Part = TimePattern::Part;

constexpr Text kLetters = "GyYMLwWdDFEuaHkKhmsSzZX";
constexpr Text kMonths[] = {"January", "February", "March",     "April",   "May",      "June",
                            "July",    "August",   "September", "October", "November", "December"};
constexpr Text kWeekdays[] = {"Monday", "Tuesday",  "Wednesday", "Thursday",
                              "Friday", "Saturday", "Sunday"};
constexpr Text kHalves[] = {"AM", "PM"};
constexpr Text kEras[] = {"AD"};
constexpr Text kZones[] = {"UTC", "GMT", "Z"};
constexpr int kMicroDigits = 6;

/// Up to this many S count milliseconds; more are the digits of a fraction.
constexpr int kMilliDigits = 3;

bool IsLetter(char c) { return LowerAscii(c) >= 'a' && LowerAscii(c) <= 'z'; }

int64_t FirstDayOf(int64_t year, int month) {
  const std::chrono::year_month_day date(std::chrono::year(static_cast<int>(year)),
                                         std::chrono::month(month), std::chrono::day(1));
  return std::chrono::sys_days(date).time_since_epoch().count();
}

void AppendPadded(int64_t value, int width, std::string& out) {
  char digits[kMaxFormatted];
  const char* end = FormatInteger(value, digits);
  for (int64_t size = end - digits; size < width; ++size) out += '0';
  for (const char* digit = digits; digit < end; ++digit) out += *digit;
}

/// Reads the parts of a time off the front of a text.
class Scanner {
 public:
  Scanner(Text text, bool lenient, int first_short_year)
      : rest_(text), lenient_(lenient), first_short_year_(first_short_year) {}

  /// If another number follows at once, this one takes just its letters' count of digits.
  bool Read(const Part& part, bool abuts) {
    if (part.letter == 0) return Take(part.text);
    while (Take(" ") || Take("\t")) continue;
    return part.is_number() ? Number(part, abuts) : Word(part.letter);
  }

  std::optional<int64_t> Micros() const {
    constexpr int64_t kLastYear = 30'000;
    const int64_t year = year_ + FloorDivide(month_ - 1, 12);
    if (year > kLastYear) return std::nullopt;
    const int64_t day = FirstDayOf(year, static_cast<int>(FloorRemainder(month_ - 1, 12)) + 1) +
                        day_of_year_.value_or(day_) - 1;
    if (!lenient_) {
      const CivilDate date = CivilDateOf(day);
      if (date.year != year_ || (!day_of_year_ && date.month != month_)) return std::nullopt;
    }
    const int64_t hour = hour_ + (half_day_ && afternoon_ ? 12 : 0);
    const Int128 seconds = ((Int128{day} * 24 + hour) * 60 + minute_ - offset_) * 60 + second_;
    const Int128 micros = seconds * kMicrosPerSecond + micros_;
    if (micros > INT64_MAX) return std::nullopt;
    return static_cast<int64_t>(micros);
  }

 private:
  bool Take(Text start) {
    if (!rest_.starts_with(start)) return false;
    rest_.remove_prefix(start.size());
    return true;
  }

  /// Gives how many digits it took.
  int Digits(int most, int64_t& value) {
    int count = 0;
    for (value = 0; count < most && count < std::ssize(rest_) && IsAsciiDigit(rest_[count]);) {
      value = value * 10 + (rest_[count++] - '0');
    }
    rest_.remove_prefix(count);
    return count;
  }

  bool Number(const Part& part, bool abuts) {
    constexpr int kMostDigits = 12;
    int64_t value = 0;
    const int digits = Digits(abuts ? std::min(part.count, kMostDigits) : kMostDigits, value);
    if (digits == 0) return false;
    const auto within = [&](int low, int high) {
      return lenient_ || (value >= low && value <= high);
    };
    switch (part.letter) {
      case 'y':
        year_ = part.count > 2 || digits != 2
                    ? value
                    : first_short_year_ + FloorRemainder(value - first_short_year_, 100);
        return within(1, INT32_MAX);
      case 'M':
      case 'L':
        month_ = value;
        return within(1, 12);
      case 'd':
        day_ = value;
        return within(1, 31);
      case 'D':
        day_of_year_ = value;
        month_ = 1;
        return true;
      case 'H':
      case 'K':
        hour_ = value;
        half_day_ = part.letter == 'K';
        return within(0, half_day_ ? 11 : 23);
      case 'k':
      case 'h':
        half_day_ = part.letter == 'h';
        hour_ = value == (half_day_ ? 12 : 24) ? 0 : value;
        return within(1, half_day_ ? 12 : 24);
      case 'm':
        minute_ = value;
        return within(0, 59);
      case 's':
        second_ = value;
        return within(0, 59);
      case 'S':
        if (part.count <= kMilliDigits) {
          micros_ = value * 1000;
          return within(0, 999);
        }
        micros_ = static_cast<int64_t>(value * kPowersOfTen[kMicroDigits] / kPowersOfTen[digits]);
        return true;
      default:
        // Weeks are only written.
        return part.letter == 'u';
    }
  }

  /// Takes a name, or its first three letters, in any case. Gives its place, or else -1.
  int Name(std::span<const Text> names) {
    for (const size_t size : {Text::npos, size_t{3}}) {
      for (int i = 0; i < std::ssize(names); ++i) {
        const Text name = names[i].substr(0, size);
        if (LowerAscii(rest_.substr(0, name.size())) != LowerAscii(name)) continue;
        rest_.remove_prefix(name.size());
        return i;
      }
    }
    return -1;
  }

  bool Word(char letter) {
    switch (letter) {
      case 'M':
      case 'L':
        month_ = Name(kMonths) + 1;
        return month_ > 0;
      case 'E':
        return Name(kWeekdays) >= 0;
      case 'G':
        return Name(kEras) >= 0;
      case 'a': {
        const int half = Name(kHalves);
        afternoon_ = half == 1;
        return half >= 0;
      }
      default:
        return Zone();
    }
  }

  bool Zone() {
    const bool named = Name(kZones) >= 0;
    const bool behind = Take("-");
    if (!behind && !Take("+")) return named;
    int64_t hours = 0;
    int64_t minutes = 0;
    if (Digits(2, hours) == 0) return false;
    Take(":");
    Digits(2, minutes);
    offset_ = (hours * 60 + minutes) * (behind ? -1 : 1);
    return hours < 24 && minutes < 60;
  }

  Text rest_;
  const bool lenient_;
  const int first_short_year_;
  int64_t year_ = 1970;
  int64_t month_ = 1;
  int64_t day_ = 1;
  std::optional<int64_t> day_of_year_;
  int64_t hour_ = 0;
  int64_t minute_ = 0;
  int64_t second_ = 0;
  int64_t micros_ = 0;
  int64_t offset_ = 0;  // In minutes.
  bool half_day_ = false;
  bool afternoon_ = false;
};

/// A time, taken apart.
struct Clock {
  explicit Clock(int64_t time)
      : day(FloorDivide(time, kMicrosPerDay)),
        date(CivilDateOf(day)),
        second(FloorRemainder(time, kMicrosPerDay) / kMicrosPerSecond),
        micros(FloorRemainder(time, kMicrosPerSecond)) {}

  int64_t hour() const { return second / 3600; }
  int64_t weekday() const { return FloorRemainder(day + 3, 7); }

  /// As in the United States, a week ends on this day, and belongs to its year.
  int64_t saturday() const { return day + FloorRemainder(5 - weekday(), 7); }

  int64_t Number(const Part& part) const {
    switch (part.letter) {
      case 'y':
      case 'Y': {
        const int64_t year = part.letter == 'y' ? date.year : CivilDateOf(saturday()).year;
        return part.count == 2 ? FloorRemainder(year, 100) : year;
      }
      case 'w':
        return (saturday() - FirstDayOf(CivilDateOf(saturday()).year, 1)) / 7 + 1;
      case 'W':
        return (saturday() - day + date.day - 1) / 7 + 1;
      case 'F':
        return (date.day - 1) / 7 + 1;
      case 'd':
        return date.day;
      case 'D':
        return day - FirstDayOf(date.year, 1) + 1;
      case 'u':
        return weekday() + 1;
      case 'H':
        return hour();
      case 'k':
        return (hour() + 23) % 24 + 1;
      case 'K':
        return hour() % 12;
      case 'h':
        return (hour() + 11) % 12 + 1;
      case 'm':
        return second / 60 % 60;
      case 's':
        return second % 60;
      case 'S': {
        const int digits = std::clamp(part.count, kMilliDigits, 2 * kMicroDigits);
        return static_cast<int64_t>(micros * kPowersOfTen[digits] / kMicrosPerSecond);
      }
      default:
        return date.month;
    }
  }

  Text Word(const Part& part) const {
    const size_t size = part.count > 3 ? Text::npos : 3;
    switch (part.letter) {
      case 'G':
        return kEras[0];
      case 'E':
        return kWeekdays[weekday()].substr(0, size);
      case 'a':
        return kHalves[hour() / 12];
      case 'z':
        return part.count > 3 ? "Coordinated Universal Time" : "UTC";
      case 'Z':
        return "+0000";
      case 'X':
        return "Z";
      default:
        return kMonths[date.month - 1].substr(0, size);
    }
  }

  int64_t day;
  CivilDate date;
  int64_t second;
  int64_t micros;
};

}  // namespace

bool TimePattern::Part::is_number() const {
  switch (letter) {
    case 'M':
    case 'L':
      return count < 3;
    case 0:
    case 'G':
    case 'E':
    case 'a':
    case 'z':
    case 'Z':
    case 'X':
      return false;
    default:
      return true;
  }
}

Result<TimePattern> TimePattern::Compile(Text pattern, bool lenient) {
  constexpr int kYearsBack = 80;
  TimePattern self;
  self.lenient_ = lenient;
  const auto today = std::chrono::floor<std::chrono::days>(std::chrono::system_clock::now());
  self.first_short_year_ = static_cast<int>(std::chrono::year_month_day(today).year()) - kYearsBack;
  std::vector<Part>& parts = self.parts_;
  bool quoted = false;
  for (size_t i = 0; i < pattern.size(); ++i) {
    const char c = pattern[i];
    if (pattern.substr(i, 2) == "''") {
      ++i;
    } else if (c == '\'') {
      quoted = !quoted;
      continue;
    }
    const char letter = !quoted && IsLetter(c) ? c : '\0';
    if (letter != 0 && kLetters.find(letter) == Text::npos) {
      return Status::Invalid("the letter ", letter, " in the time pattern ", Quote(pattern),
                             " is not supported; use those of ", kLetters,
                             ", and put other text in single quotes");
    }
    if (parts.empty() || parts.back().letter != letter) parts.push_back({letter});
    ++parts.back().count;
    parts.back().text += c;
  }
  if (quoted || parts.empty()) {
    return Status::Invalid(Quote(pattern), " is not a time pattern; write one as for Java's ",
                           "SimpleDateFormat, such as 'dd/MM/yyyy HH:mm'");
  }
  return self;
}

void TimePattern::Append(int64_t micros, std::string& out) const {
  const Clock clock(micros);
  for (const Part& part : parts_) {
    if (part.is_number()) {
      AppendPadded(clock.Number(part), part.count, out);
    } else {
      out += part.letter == 0 ? part.text : clock.Word(part);
    }
  }
}

std::optional<int64_t> TimePattern::Read(Text text) const {
  Scanner scanner(text, lenient_, first_short_year_);
  for (size_t i = 0; i < parts_.size(); ++i) {
    if (!scanner.Read(parts_[i], i + 1 < parts_.size() && parts_[i + 1].is_number())) {
      return std::nullopt;
    }
  }
  return scanner.Micros();
}

}  // namespace tenon
