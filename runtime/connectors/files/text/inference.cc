#include "runtime/connectors/files/text/inference.h"

#include <arrow/type.h>

#include <utility>

#include "runtime/base/names.h"
#include "runtime/values/text.h"

namespace tenon {
namespace {

enum Fit : uint32_t {
  kBoolean = 1 << 0,
  kInteger = 1 << 1,
  kDouble = 1 << 2,
  /// A number in some style, if not the file's.
  kNumeric = 1 << 3,
  /// A number but for blanks around it, or only blanks.
  kPadded = 1 << 4,
  kDate = 1 << 5,
  kTimestamp = 1 << 6,
  kZoned = 1 << 7,
  kYearFirst = 1 << 8,
  kDayFirst = 1 << 9,
  kMonthFirst = 1 << 10,
};

constexpr uint32_t kNumbers = kInteger | kDouble | kNumeric | kPadded;
constexpr uint32_t kMoments = kDate | kTimestamp | kZoned;
constexpr uint32_t kOrders = kYearFirst | kDayFirst | kMonthFirst;

uint32_t NumberFits(const Cell& cell, uint32_t open, const NumberStyle& style, Respelt& room) {
  std::string_view text = style.plain() ? cell.text() : PlainNumber(cell.text(), style, room);
  int64_t integer = 0;
  double fraction = 0;
  uint32_t fits = 0;
  if ((open & kInteger) != 0 && ExactInteger(text, integer)) {
    if (text.size() <= std::numeric_limits<double>::digits10) return kNumbers;
    fits = kInteger;
  }
  if (ExactDouble(text, cell.kind == Cell::Kind::kNumber, fraction)) fits |= kDouble;
  if (fits != 0) return fits | kNumeric | kPadded;

  text = cell.text();
  if (IsNumberInSomeStyle(text)) return kNumeric;
  text = TrimBlanks(text);
  return text.empty() || ExactDouble(text, false, fraction) ? kPadded : fits;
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
    }
  }
  return fits;
}

/// Tries only the readings that are still `open`.
uint32_t Fits(const Cell& cell, uint32_t open, const NumberStyle& style, Respelt& room) {
  if (cell.kind != Cell::Kind::kString) {
    if ((open & kBoolean) != 0 && ExactBoolean(cell.text()).has_value()) return kBoolean;
    const uint32_t fits = (open & kNumbers) != 0 ? NumberFits(cell, open, style, room) : 0;
    if (fits != 0) return fits;
  }
  return MomentFits(cell.text(), open);
}

}  // namespace

void TypeGuess::Add(std::span<const Cell> cells, const NumberStyle& style) {
  Respelt room{};
  for (const Cell& cell : cells) {
    if (cell.null()) continue;
    has_values_ = true;
    bytes_ += cell.size;
    if (fits_ != 0) fits_ &= Fits(cell, fits_, style, room);
  }
}

void TypeGuess::Merge(const TypeGuess& other) {
  fits_ &= other.fits_;
  has_values_ |= other.has_values_;
  bytes_ += other.bytes_;
}

bool TypeGuess::undecided() const {
  return (fits_ & kMoments) != 0 && (fits_ & kOrders) == (kDayFirst | kMonthFirst);
}

ColumnRule TypeGuess::Rule(std::string name) const {
  auto fits = [this](uint32_t any) { return (fits_ & any) != 0; };
  ColumnRule rule{.name = std::move(name), .type = arrow::utf8()};
  if (!has_values_) {
    rule.type = arrow::null();
  } else if (fits(kBoolean)) {
    rule.type = arrow::boolean();
  } else if (fits(kInteger)) {
    rule.type = arrow::int64();
  } else if (fits(kDouble)) {
    rule.type = arrow::float64();
  } else if (fits(kMoments) && fits(kOrders) && !undecided()) {
    rule.type = fits(kDate) ? arrow::date32()
                            : arrow::timestamp(arrow::TimeUnit::MICRO, fits(kZoned) ? "UTC" : "");
    if (fits(kDayFirst)) rule.date_order = DateParts::kDayFirst;
    if (fits(kMonthFirst)) rule.date_order = DateParts::kMonthFirst;
  }
  return rule;
}

std::string TypeGuess::Warning(const std::string& name) const {
  if (Rule(name).type->id() != arrow::Type::STRING) return "";
  const std::string start = "column " + Quote(name) + " stays text, since ";
  if (undecided()) {
    return start + "its dates read both day first and month first; declare it in 'columns' " +
           "with a type and a format such as %d/%m/%Y";
  }
  if ((fits_ & (kNumeric | kPadded)) == kNumeric) {
    return start + "the marks in its numbers can be read in more than one way; if they are " +
           "numbers, set 'decimal' and 'thousands'";
  }
  if ((fits_ & (kNumeric | kPadded)) == kPadded && bytes_ > 0) {
    return start + "it has blanks or \"\" among its numbers; declare its type in 'columns'";
  }
  return "";
}

}  // namespace tenon
