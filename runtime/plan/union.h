#pragma once

#include <string>
#include <vector>

#include "runtime/batch/batch.h"

namespace tenon {

/// Several outputs, read as one.
struct Union {
  /// The first one's columns. One that has no values there takes its type from a later one.
  SchemaPtr schema;

  /// For each: where it has each of those columns. Empty if it has them as they are.
  std::vector<std::vector<int>> layouts;
};

/// Lines columns up by name. The error shows how the layouts differ. If it `converts`, a numeric
/// may meet any number, and JSON any text.
Result<Union> LineUp(const std::vector<std::string>& names, const std::vector<SchemaPtr>& schemas,
                     bool converts);

}  // namespace tenon
