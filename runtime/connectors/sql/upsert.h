#pragma once

#include <cstdint>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "runtime/connectors/sql/table_writer.h"

namespace tenon::sql {

/// Collects rows in a temporary table, then applies them with a few statements. So it needs no
/// unique index, and little memory. Keys compare as the database has it, with NULL equal to NULL.
class Upsert {
 public:
  /// Rows will fill `columns` of the writer's table. `keys` index `columns`, and so do `kept`,
  /// which a row that is already there keeps.
  static Result<std::unique_ptr<Upsert>> Open(TableWriter& writer, std::vector<int> columns,
                                              std::vector<int> keys, std::vector<int> kept);

  Upsert(TableWriter& writer, std::vector<int> columns, std::vector<int> keys,
         std::vector<int> kept)
      : writer_(writer),
        columns_(std::move(columns)),
        keys_(std::move(keys)),
        kept_(std::move(kept)) {}

  /// `flags` are a diff's, or null to upsert every row.
  Status Add(Batch rows, const Column& flags);

  /// Fails if a key repeats. Gives how many rows it deleted.
  Result<int64_t> Apply();

 private:
  Status CreateStage();
  Status CheckKeysDiffer();
  Result<int64_t> ApplyWhere(const ColumnSet& null_keys);

  /// The name of one of `columns_`, in the table and in the stage.
  std::string Target(size_t i) const;
  std::string Staged(size_t i) const { return "s." + stage_.columns[i].name; }

  TableWriter& writer_;
  const std::vector<int> columns_;
  const std::vector<int> keys_;
  const std::vector<int> kept_;
  Table stage_;
  int64_t rows_ = 0;
  bool deletes_ = false;

  /// Each way in which rows had NULL keys. A join on IS NOT DISTINCT FROM could use no index.
  std::set<ColumnSet> null_keys_;
};

}  // namespace tenon::sql
