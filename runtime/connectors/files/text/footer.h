#pragma once

#include <cstdint>
#include <deque>
#include <string>

#include "runtime/connectors/files/text/records.h"

namespace tenon {

struct LastLine {
  int64_t offset;

  /// Cut after a few hundred bytes.
  std::string text;
};

/// Gives the last `count` lines that hold more than blanks and delimiters, or all if there are
/// fewer. `source` starts at `offset`.
Result<std::deque<LastLine>> LastLines(const ByteSource& source, int64_t offset, char delimiter,
                                       size_t count);

/// Where a line says that it holds totals.
struct TotalLabel {
  /// As written; empty if it says no such thing, or has no number.
  std::string label;
  size_t column = 0;
};
TotalLabel TotalIn(std::string_view line, char delimiter);

/// Whether the last line of a table of several columns is a remark, such as "(12 rows)".
bool IsRemark(std::string_view line, char delimiter);

}  // namespace tenon
