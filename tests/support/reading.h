#pragma once

#include <optional>
#include <string>
#include <vector>

#include "runtime/connectors/files/read_file.h"

namespace tenon::test {

using Row = std::vector<std::optional<std::string>>;

/// Rows as text, and each rejected row's line and text.
struct Table {
  std::vector<Row> rows;
  std::vector<Row> rejected;

  bool operator==(const Table&) const = default;
};

/// Reads every split that a discovery found.
Result<Table> ScanFiles(const v1::ReadFile& options, const v1::Discovery& discovery,
                        Context& context);

}  // namespace tenon::test
