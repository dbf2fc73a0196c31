#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "runtime/batch/batch.h"

namespace tenon {

/// Names a row of a RowStore: its batch's place plus one, then its place in the batch.
/// Ids grow in row order. kNoRow gathers as NULL.
using RowId = uint32_t;
constexpr RowId kNoRow = 0;

constexpr RowId MakeRowId(size_t batch, size_t row) {
  return static_cast<RowId>((batch + 1) << 16 | row);
}
constexpr size_t BatchOf(RowId id) { return (id >> 16) - 1; }
constexpr size_t RowOf(RowId id) { return id & 0xFFFF; }

class ColumnSource;

/// Batches with the same columns, from which rows are gathered in any order. Copies nothing
/// until then. Immutable once built, so threads may share it.
class RowStore {
 public:
  static constexpr size_t kMaxBatches = 0xFFFF;

  /// Requires at most kMaxBatches, of at most kMaxBatchRows each; see Coalescer.
  explicit RowStore(std::vector<Batch> batches);
  RowStore(RowStore&&) noexcept;
  RowStore& operator=(RowStore&&) noexcept;
  ~RowStore();

  const std::vector<Batch>& batches() const { return batches_; }
  int64_t rows() const { return starts_.back(); }

  /// A row's place among all rows, for indexing side arrays.
  int64_t Position(RowId id) const { return starts_[BatchOf(id)] + RowOf(id); }
  RowId At(int64_t position) const;

  /// Gathers a column that the batches hold. `type` is its type, which an empty store lacks.
  Result<Column> Gather(int column, const TypePtr& type, std::span<const RowId> ids) const;

  /// Gathers every column that the batches hold. Requires at least one batch.
  Result<Batch> Gather(std::span<const RowId> ids) const;

  /// How many of the first `ids` can be gathered within about `most_bytes`; at least one.
  size_t Fitting(std::span<const RowId> ids, int64_t most_bytes = kBatchBytes) const;

 private:
  std::vector<Batch> batches_;
  std::vector<int64_t> starts_;
  std::vector<ColumnSource> sources_;
  int64_t widest_row_ = 0;
};

/// Gives the listed rows of one batch, in that order.
Result<Batch> Take(const Batch& batch, std::span<const uint32_t> rows);

/// Collects batches to be held, merging small ones and letting go of what slices keep alive.
class Coalescer {
 public:
  Status Add(Batch batch);

  /// The memory held.
  int64_t bytes() const { return bytes_; }
  int64_t rows() const { return rows_; }

  /// Hands over the batches, in order, and starts afresh.
  Result<std::vector<Batch>> Take();

 private:
  Status Merge();

  std::vector<Batch> batches_;
  std::vector<Batch> small_;
  int64_t small_rows_ = 0;
  int64_t small_bytes_ = 0;
  int64_t bytes_ = 0;
  int64_t rows_ = 0;
};

}  // namespace tenon
