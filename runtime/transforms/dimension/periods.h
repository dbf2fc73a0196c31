#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include "runtime/transforms/dimension/dimension.h"

namespace tenon::dimension {

/// Microseconds since 1970. The extremes stand for NULL bounds, and their neighbours for
/// PostgreSQL's infinities.
using Time = int64_t;
constexpr Time kNoStart = INT64_MIN;
constexpr Time kNoEnd = INT64_MAX;

/// When a row of the table is valid.
struct Period {
  Time from = kNoStart;
  Time to = kNoEnd;
  RowId row = kNoRow;
};

/// Gives the periods of the table's rows by their starts, and among equals the lowest surrogate key
/// last. If no two rows have one natural key, `sorted` may be false.
Result<std::vector<Period>> PeriodsOf(const Layout& layout, const RowStore& rows, bool sorted);

/// Finds the last of a key's sorted periods that holds `date`, or null. `period` gives an item's.
template <class Item, class PeriodOf>
const Item* Holding(std::span<const Item> items, Time date, PeriodOf period) {
  auto at = std::ranges::partition_point(
      items, [&](const Item& item) { return period(item).from <= date; });
  while (at != items.begin()) {
    if (date < period(*--at).to) return &*at;
  }
  return nullptr;
}

Time StartOf(const JobContext& job);

/// Gives an input column's times, or for column -1 the job's start. Fails on a NULL.
Result<std::vector<Time>> DatesOf(const Layout& layout, const Batch& batch, int column,
                                  const JobContext& job);

/// Gives times as a column of dates, timestamps or text.
Result<Column> TimeColumn(std::span<const Time> times, const TypePtr& type);

/// A flag is a boolean, 1 and 0, or Y and N. NULL is not set.
Result<Column> FlagColumn(const std::vector<bool>& flags, const TypePtr& type);
Result<std::vector<bool>> FlagsOf(const Column& column);

/// For messages.
std::string DescribeTime(Time time);

}  // namespace tenon::dimension
