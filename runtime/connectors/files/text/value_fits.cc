#include "runtime/connectors/files/text/value_fits.h"

#include <re2/re2.h>
#include <ranges>
#include <vector>

#include <algorithm>
#include <utility>

#include "runtime/base/text.h"
#include "runtime/connectors/files/text/number_style.h"
#include "runtime/values/parse.h"

namespace tenon::fit {
namespace {

/// Such as 1/31/26 and 31.01.26, but not the version 1.2.10 or the bank code 40-47-84.
bool IsShortDate(std::string_view text) {
  static const RE2 shape(R"((?:(\d\d?)/(\d\d?)/|(\d\d)\.(\d\d)\.|(\d\d)-(\d\d)-)(\d\d)(?: .*)?)");
  std::string_view parts[7];
  if (text.size() < 6 || !IsAsciiDigit(text[0]) ||
      !RE2::FullMatch(text, shape, parts, parts + 1, parts + 2, parts + 3, parts + 4, parts + 5,
                      parts + 6)) {
    return false;
  }
  std::vector<int64_t> numbers;
  for (const std::string_view part : parts) {
    if (const std::optional<int64_t> number = ParseInteger(part)) numbers.push_back(*number);
  }
  const auto is_day = [&](int month, int day) {
    return numbers[month] >= 1 && numbers[month] <= 12 && numbers[day] >= 1 && numbers[day] <= 31;
  };
  return is_day(0, 1) || is_day(1, 0) || is_day(1, 2);
}

bool IsAddress(std::string_view text) {
  if (std::ranges::count(text, '.') != 3) return false;
  return std::ranges::all_of(std::views::split(text, '.'), [](const auto& part) {
    return ParseInteger({part.begin(), part.end()}).value_or(256) < 256;
  });
}

bool IsNearlyNumber(std::string_view text) {
  constexpr std::string_view kStandIns[] = {"na",  "n/a", "null", "none", "nan",
                                            "\\n", "inf", "-",    "?",    "."};
  constexpr std::string_view kSigns[] = {" ", "\t", "\u00A0", "$", "\u20AC", "\u00A3",
                                         "%", "(",  ")",      "-", "\u2212"};
  text = TrimBlanks(text);
  const bool spreadsheet_error = text == "#N/A" || (text.starts_with('#') && text.ends_with('!'));
  if (spreadsheet_error || std::ranges::count(kStandIns, LowerAscii(text)) > 0) return true;
  for (size_t size = 0; size != text.size();) {
    size = text.size();
    for (const std::string_view sign : kSigns) {
      if (text.starts_with(sign)) text.remove_prefix(sign.size());
      if (text.ends_with(sign)) text.remove_suffix(sign.size());
    }
  }
  return IsNumberInSomeStyle(text);
}

uint32_t MomentFits(std::string_view text, uint32_t open) {
  uint32_t fits = 0;
  for (const auto& [fit, order] :
       {std::pair(kYearFirst, DateParts::kYearFirst), std::pair(kDayFirst, DateParts::kDayFirst),
        std::pair(kMonthFirst, DateParts::kMonthFirst)}) {
    if ((open & fit) == 0) continue;
    if (const std::optional<Moment> moment = ExactMoment(text, order)) {
      fits |= fit | (moment->kind == Moment::Kind::kZoned ? kZoned : kTimestamp);
      if (moment->kind == Moment::Kind::kDate) fits |= kDate;
      // Such a date reads only one way, so it may stand among any others.
      if (fit == kYearFirst) return fits | kOrders;
    }
  }
  return fits;
}

}  // namespace

uint32_t OfNumber(const Cell& cell, std::string_view plain, Numeric& value) {
  const std::string_view text = cell.text();
  const uint32_t address = plain.size() != text.size() && IsAddress(text) ? kAddress : 0U;
  if (cell.kind != Cell::Kind::kString && ExactNumeric(plain, value)) {
    uint32_t fits = kNumberOrCode | kNearly | address | (value.FitsDouble() ? kDouble : 0U);
    if (plain == text) fits |= kLoose;
    if (int64_t whole = 0; ExactInteger(plain, whole))
      return fits | kInteger | kNumber | kNoFraction;
    if (plain.find_first_not_of("-0123456789") == std::string_view::npos && plain != "-0") {
      return fits | kNumber | kNoFraction;
    }
    const bool code = cell.kind != Cell::Kind::kLiteral && value.has_exponent() &&
                      plain.find_first_of(".+-", 1) == std::string_view::npos;
    return fits | (code ? kNoFraction : kNumber);
  }
  if (Numeric::Parse(TrimBlanks(text))) return kLoose | kNearly;
  return IsAddress(text) ? kAddress : IsNearlyNumber(text) ? kNearly : 0U;
}

uint32_t OfMoment(std::string_view text, uint32_t open) {
  if (const uint32_t fits = MomentFits(text, open); fits != 0) return fits;
  if ((open & kTime) != 0 && ParseTimeOfDay(TrimBlanks(text))) return kTime;
  return (open & kShortDate) != 0 && IsShortDate(text) ? kShortDate : 0U;
}

}  // namespace tenon::fit
