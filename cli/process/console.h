#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "cli/process/exit.h"
#include "runtime/base/status.h"

namespace tenon {

/// Writes all of `bytes`. Gives 0, or the errno that stopped it.
int WriteAll(int descriptor, std::string_view bytes);

/// Writes to standard output. A reader that has gone is no failure.
Exit Print(std::string_view text);

/// Writes a line to standard error, with secrets blanked and control characters escaped.
void Say(std::string line);

/// Says what went wrong, and gives the exit status: kInvalid if the error is Invalid, else kFailed.
Exit Fail(const Status& error);

/// Escapes control characters other than line ends, which could otherwise steer a terminal.
std::string Printable(std::string_view text);

/// Such as "1,204 rows" or "1 row".
std::string Count(uint64_t count, std::string_view noun);

/// Such as "0.42 s" or "3 min 05 s".
std::string FormatSeconds(double seconds);

/// Lines up rows of cells in columns.
std::string FormatTable(const std::vector<std::vector<std::string>>& rows);

}  // namespace tenon
