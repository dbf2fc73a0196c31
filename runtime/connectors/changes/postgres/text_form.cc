#include "runtime/connectors/changes/postgres/text_form.h"

#include <charconv>
#include <chrono>
#include <limits>

#include "runtime/connectors/sql/postgres_codec.h"
#include "runtime/values/calendar.h"

namespace tenon::sql::pg {
namespace {

using Form = Datum::Form;
using Text = std::string_view;

template <class T, class... Base>
std::optional<T> Whole(Text text, Base... base) {
  T value{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value, base...);
  return error == std::errc() && end == text.end() ? std::optional(value) : std::nullopt;
}

bool CutSuffix(Text& text, Text suffix) {
  if (!text.ends_with(suffix)) return false;
  text.remove_suffix(suffix.size());
  return true;
}

/// Reads YEAR-MM-DD. Years run to the millions, past what ParseDate takes.
std::optional<int64_t> DaysOf(Text text, bool before_christ) {
  constexpr size_t kMonthAndDay = 6;
  constexpr int64_t kDaysIn400Years = 146'097;
  if (text.size() <= kMonthAndDay) return std::nullopt;
  const Text tail = text.substr(text.size() - kMonthAndDay);
  const auto written = Whole<uint32_t>(text.substr(0, text.size() - kMonthAndDay));
  const auto month = Whole<unsigned>(tail.substr(1, 2));
  const auto day = Whole<unsigned>(tail.substr(4));
  if (!written || !month || !day) return std::nullopt;
  const int64_t year = before_christ ? 1 - int64_t{*written} : *written;
  const std::chrono::year_month_day date(std::chrono::year(static_cast<int>(year % 400)),
                                         std::chrono::month(*month), std::chrono::day(*day));
  if (!date.ok()) return std::nullopt;
  return std::chrono::sys_days(date).time_since_epoch().count() + year / 400 * kDaysIn400Years;
}

/// Reads HH:MM:SS, with up to six places.
std::optional<int64_t> MicrosOf(Text text) {
  constexpr size_t kWholeSeconds = 8;
  constexpr size_t kPlaces = 6;
  if (text.size() < kWholeSeconds || text.size() > kWholeSeconds + 1 + kPlaces) return std::nullopt;
  int64_t seconds = 0;
  for (const size_t at : {0, 3, 6}) {
    const auto part = Whole<unsigned>(text.substr(at, 2));
    if (!part) return std::nullopt;
    seconds = seconds * 60 + *part;
  }
  std::string places(text.substr(std::min(kWholeSeconds + 1, text.size())));
  places.resize(kPlaces, '0');
  const auto fraction = Whole<unsigned>(places);
  return fraction ? std::optional(seconds * kMicrosPerSecond + *fraction) : std::nullopt;
}

template <class T>
std::optional<Datum> DecodeTime(Text text, Form form) {
  if (text == "infinity") return Datum::Integer(std::numeric_limits<T>::max(), form);
  if (text == "-infinity") return Datum::Integer(std::numeric_limits<T>::min(), form);
  const bool before_christ = CutSuffix(text, " BC");
  CutSuffix(text, "+00");
  const size_t blank = text.find(' ');
  const std::optional<int64_t> days = DaysOf(text.substr(0, blank), before_christ);
  const std::optional<int64_t> micros = blank == Text::npos ? 0 : MicrosOf(text.substr(blank + 1));
  if (!days || !micros) return std::nullopt;
  const Int128 value = form == Form::kDays ? *days : Int128{*days} * kMicrosPerDay + *micros;
  if (value <= std::numeric_limits<T>::min() || value >= std::numeric_limits<T>::max()) {
    return std::nullopt;
  }
  return Datum::Integer(static_cast<int64_t>(value), form);
}

std::optional<Datum> DecodeHex(Text text, std::string& room) {
  if (!text.starts_with("\\x") || text.size() % 2 != 0) return std::nullopt;
  room.clear();
  for (size_t at = 2; at < text.size(); at += 2) {
    const auto byte = Whole<uint8_t>(text.substr(at, 2), 16);
    if (!byte) return std::nullopt;
    room += static_cast<char>(*byte);
  }
  return Datum::Text(room, Form::kBytes);
}

}  // namespace

std::optional<Datum> DecodeText(uint32_t type_id, Text text, std::string& room) {
  switch (type_id) {
    case kBool:
      if (text == "t" || text == "f") return Datum::Integer(text == "t" ? 1 : 0);
      return std::nullopt;
    case kInt2:
    case kInt4:
    case kInt8:
      if (const auto integer = Whole<int64_t>(text)) return Datum::Integer(*integer);
      return std::nullopt;
    case kFloat4:
      if (const auto real = Whole<float>(text)) return Datum::Float(*real);
      return std::nullopt;
    case kFloat8:
      if (const auto real = Whole<double>(text)) return Datum::Real(*real);
      return std::nullopt;
    case kDate:
      return DecodeTime<int32_t>(text, Form::kDays);
    case kTimestamp:
    case kTimestamptz:
      return DecodeTime<int64_t>(text, Form::kMicros);
    case kBytea:
      return DecodeHex(text, room);
    // Queries cast these two to text, which is not how they are printed.
    case kChar:
      return Datum::Text(text.substr(0, text.find_last_not_of(' ') + 1));
    case kMaskedInet:
      room = text;
      if (text.find('/') == Text::npos) room += text.find(':') == Text::npos ? "/32" : "/128";
      return Datum::Text(room);
    default:
      return Datum::Text(text);
  }
}

}  // namespace tenon::sql::pg
