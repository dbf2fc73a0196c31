#pragma once

#include <cstdint>
#include <string_view>

#include "runtime/connectors/files/text/spelling.h"

namespace tenon::fit {

/// The ways in which one value can be read. A column can be read in those that all its values can.
enum Fit : uint32_t {
  kBoolean = 1 << 0,
  kInteger = 1 << 1,
  /// A number that a numeric gives back digit for digit.
  kNumber = 1 << 2,
  /// That, or text such as 12E3, which may be a code unless it stands among fractions.
  kNumberOrCode = 1 << 3,
  kNoFraction = 1 << 4,
  /// A number that a double gives back too.
  kDouble = 1 << 5,
  /// A number to a declared type, such as 007 or +5; or blank.
  kLoose = 1 << 6,
  /// A number but for a sign such as $ or %, or a stand-in for a missing one.
  kNearly = 1 << 7,
  /// Such as 192.168.100.200.
  kAddress = 1 << 8,
  kDate = 1 << 9,
  kTimestamp = 1 << 10,
  kZoned = 1 << 11,
  kYearFirst = 1 << 12,
  kDayFirst = 1 << 13,
  kMonthFirst = 1 << 14,
  /// A date but for its century.
  kShortDate = 1 << 15,
  /// A time of day; or blank.
  kTime = 1 << 16,
};

constexpr uint32_t kShortInteger =
    kInteger | kNumber | kNumberOrCode | kNoFraction | kDouble | kLoose | kNearly;
constexpr uint32_t kNumbers = kShortInteger | kAddress;
constexpr uint32_t kMoments = kDate | kTimestamp | kZoned;
constexpr uint32_t kOrders = kYearFirst | kDayFirst | kMonthFirst;

/// How a cell reads as a number. `plain` is its text in the plain style, or empty. Sets `value` if
/// it is kNumberOrCode.
uint32_t OfNumber(const Cell& cell, std::string_view plain, Numeric& value);

/// How it reads as a date or a time, of the ways that are still `open`.
uint32_t OfMoment(std::string_view text, uint32_t open);

}  // namespace tenon::fit
