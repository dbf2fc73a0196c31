#pragma once

#include <optional>
#include <span>
#include <vector>

#include "runtime/transforms/dimension/history.h"
#include "runtime/transforms/dimension/locked_table.h"

namespace tenon::dimension {

/// Updates a dimension with consecutive input rows: fetches the versions of their keys, applies the
/// rows to them in memory, and writes what is then different with a few statements.
class Window {
 public:
  /// `wanted` flags the table's columns that Outcome gives. The arguments must outlive it.
  Window(LockedTable& table, const Batch& input, const ColumnSet& wanted, Context& context);

  /// Gives false, with nothing written, if memory is refused for more than one row.
  Result<bool> Run();

  /// For each input row, its version as it stood after that row; and whether it has one.
  Result<Batch> Outcome();
  std::vector<RowId> Found() const;

  /// The input's natural keys, in the table's columns.
  Batch GivenKeys() const;

 private:
  Status Shape();
  Result<bool> Fetch(const sql::DistinctKeys& keys);
  Status Digests(std::vector<Digest>& given, std::vector<Digest>& stored) const;
  History::Rules Rules() const;
  Status Load(const sql::DistinctKeys& keys, std::span<const Digest> digests,
              History& history) const;
  Status Apply(const sql::DistinctKeys& keys, std::span<const Digest> digests, History& history);
  Status MakeKeys(const std::vector<uint32_t>& parents);
  Status Write(std::vector<Version> changed);

  /// A column's values for some versions: what was written, or else what the table had.
  Result<Column> ValuesOf(const Part& part, std::span<const Version> versions) const;
  Result<Column> Written(const Part& part, std::span<const Version> versions) const;

  LockedTable& table_;
  const Layout& layout_;
  const Batch& input_;
  const ColumnSet& wanted_;
  Context& context_;
  Reservation memory_;

  /// The input's values in the table's columns.
  Batch given_;
  RowStore stored_{{}};
  Column new_keys_;

  /// By input row. One with no version has a blank.
  std::vector<Version> outcomes_;
};

}  // namespace tenon::dimension
