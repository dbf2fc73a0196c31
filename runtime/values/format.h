#pragma once

#include <cstdint>
#include <string>

#include "runtime/batch/batch.h"

namespace tenon {

/// Writers of one value in tenon's text form. Each needs kMaxFormatted bytes and gives its end.
constexpr int kMaxFormatted = 64;

char* FormatInteger(int64_t value, char* out);

/// The shortest text that reads back the same: 2, 2.5, 1e+300, NaN, Infinity.
char* FormatDouble(double value, char* out);
char* FormatFloat(float value, char* out);
char* FormatDecimal(__int128_t unscaled, int scale, char* out);
char* FormatDate(int32_t days, char* out);

/// 2026-01-31 08:30:00[.ffffff], with Z if zoned. `per_second` is 1 or a power of 1000.
char* FormatTimestamp(int64_t value, int64_t per_second, bool zoned, char* out);

/// 08:30:00[.ffffff], from the ticks since midnight.
char* FormatTime(int64_t value, int64_t per_second, char* out);

/// Gives any column as a string column in these forms; binary as \x and hex, nested values as JSON.
Result<Column> FormatColumn(const Column& column);

/// Gives each value as JSON, NULL included.
Result<Column> FormatAsJson(const Column& column);

/// Gives one value for a message: text quoted, NULL as NULL.
std::string DescribeValue(const arrow::Array& column, int64_t row);

}  // namespace tenon
