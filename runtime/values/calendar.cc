#include "runtime/values/calendar.h"

#include <chrono>

namespace tenon {

CivilDate CivilDateOf(int64_t days_since_1970) {
  // The calendar repeats every 400 years.
  constexpr int64_t kDaysPerCycle = 146'097;
  const std::chrono::year_month_day date(
      std::chrono::sys_days(std::chrono::days(days_since_1970 % kDaysPerCycle)));
  return {static_cast<int>(date.year()) + days_since_1970 / kDaysPerCycle * 400,
          static_cast<int>(static_cast<unsigned>(date.month())),
          static_cast<int>(static_cast<unsigned>(date.day()))};
}

}  // namespace tenon
