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

/// Whether a table's last line seems to be its totals, or a remark such as "(12 rows)".
bool SeemsFooter(const std::string& line, char delimiter, size_t columns);

}  // namespace tenon
