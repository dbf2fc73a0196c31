#pragma once

#include <cstdint>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "runtime/connectors/sql/database.h"

namespace tenon::sql {

/// Collects rows in a temporary table, then applies them with a few statements. So it needs no
/// unique index, and little memory. Keys compare as the database has it, with NULL equal to NULL.
class Upsert {
 public:
  /// The stage's column `action`.
  enum Action : int64_t { kKeep = 0, kPut = 1, kDelete = 2 };

  /// With kManyTransactions it is opened outside any, and lasts as long as the connection.
  enum class Use { kOnce, kManyTransactions };

  /// Rows will fill `columns` of the table, which like the database must outlive it. `keys` index
  /// `columns`, and so do `kept`, which a row that is already there keeps.
  static Result<std::unique_ptr<Upsert>> Open(Database& database, const Table& table,
                                              std::vector<int> columns, std::vector<int> keys,
                                              std::vector<int> kept, Use use);

  Upsert(Database& database, const Table& table, std::vector<int> columns, std::vector<int> keys,
         std::vector<int> kept)
      : database_(database),
        table_(table),
        columns_(std::move(columns)),
        keys_(std::move(keys)),
        kept_(std::move(kept)) {}

  /// `flags` are a diff's, or null to upsert every row.
  Status Add(Batch rows, const Column& flags);
  Status Add(Batch rows, const std::vector<Action>& actions);

  /// Ends a use kOnce. Fails if a key repeats. Gives how many rows it deleted.
  Result<int64_t> Apply();

  /// Applies what was added, and is ready for more. A key may have one delete, which goes first,
  /// and one put. Gives how many rows it deleted.
  Result<int64_t> Flush();

 private:
  Status CreateStage(Use use);
  Status CheckKeysDiffer();
  Result<int64_t> ApplyAll();
  Result<int64_t> ApplyWhere(const ColumnSet& null_keys);

  /// The name of one of `columns_`, in the table and in the stage.
  std::string Target(size_t i) const;
  std::string Staged(size_t i) const { return "s." + stage_.columns[i].name; }

  Database& database_;
  const Table& table_;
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
