#pragma once

#include <optional>
#include <string>

#include "tenon/v1/pipeline.pb.h"

namespace tenon::sql {

struct WrittenTable {
  std::string connection;

  /// Empty if it may be any.
  std::string table;
};

/// Gives nothing unless the transform writes to a database.
inline std::optional<WrittenTable> TableWrittenBy(const v1::Transform& transform) {
  const auto of = [](const auto& options) {
    return WrittenTable{options.connection(), options.table()};
  };
  if (transform.has_write_sql()) return of(transform.write_sql());
  if (transform.dimension_lookup().update()) return of(transform.dimension_lookup());
  if (transform.combination_lookup().update()) return of(transform.combination_lookup());
  if (transform.has_execute_sql()) return WrittenTable{transform.execute_sql().connection()};
  return std::nullopt;
}

}  // namespace tenon::sql
