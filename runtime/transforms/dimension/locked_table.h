#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "runtime/transforms/dimension/key_source.h"
#include "runtime/transforms/dimension/periods.h"

namespace tenon::dimension {

/// A dimension's table in the job's transaction, which no one else writes meanwhile. Its batches
/// have an entry for each of the table's columns, in the types of `layout().table()`.
class LockedTable {
 public:
  /// Creates the table and its unknown row if need be. `bound` may describe an earlier state.
  static Result<std::unique_ptr<LockedTable>> Open(const Layout& bound, Context& context);

  LockedTable(std::unique_ptr<sql::TableWriter> writer, Layout layout, Context& context);

  const Layout& layout() const { return layout_; }
  const TypePtr& TypeOf(int column) const { return layout_.table().columns[column].type; }

  /// Rounds down to what the validity columns can hold.
  Time Floor(Time time) const;

  /// Gives values as they would be read back from a column, so that storing them changes nothing.
  Result<Column> AsStored(int column, const Column& values);

  /// Hands `take` the rows of some natural keys.
  Status Fetch(const sql::DistinctKeys& keys, const ColumnSet& columns, const sql::RowSink& take);

  /// Hands `take` every row.
  Status FetchAll(const ColumnSet& columns, const sql::RowSink& take);

  /// Gives a row for each of some surrogate keys, with NULLs if there is none.
  Result<Batch> FetchBySurrogate(const Column& keys, ColumnSet columns);

  Result<Column> DrawKeys(int64_t count);

  /// These write the columns that `rows` has. An update finds its rows by their surrogate keys,
  /// and their version numbers if it has them. It fails if these do not tell versions apart.
  Status Insert(const Batch& rows);
  Status Update(Batch rows);

 private:
  Status AddUnknownRow();

  const std::unique_ptr<sql::TableWriter> writer_;
  const Layout layout_;
  Context& context_;
  KeySource keys_;
  int64_t inserted_ = 0;
  int64_t analyzed_at_ = 0;
};

}  // namespace tenon::dimension
