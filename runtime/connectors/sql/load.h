#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "runtime/connectors/sql/table_writer.h"
#include "runtime/operator/transform.h"
#include "tenon/v1/databases.pb.h"

namespace tenon::sql {

/// A write_sql, bound to its input.
struct LoadSpec {
  v1::WriteSql options;

  /// The input's columns that are written, and their places in it. Its unique key is the upsert's.
  NewTable layout;
  std::vector<int> written;

  /// The flag's place in the input, or -1.
  int flag = -1;

  /// Places in `layout`.
  std::vector<int> insert_only;

  /// Whether a row that the table refuses goes to the rejected output, with the reason last.
  bool rejects = false;

  bool Is(v1::WriteSql::Mode mode) const { return options.mode() == mode; }
  bool creates() const {
    return options.has_create() ? options.create() : options.table_column().empty();
  }
  std::optional<uint64_t> max_deleted() const {
    return options.has_max_deleted() ? std::optional(options.max_deleted()) : std::nullopt;
  }
};

/// Starts to put rows in one table. `spec` and `context` must outlive the result.
Result<std::unique_ptr<Transform>> StartLoad(const LoadSpec& spec, const std::string& table,
                                             Context& context);

}  // namespace tenon::sql
