#include "runtime/batch/gather.h"

#include <algorithm>
#include <utility>

#include "runtime/batch/column_source.h"

namespace tenon {
namespace {

/// Rows that are surely narrower than this are counted as the widest, without a look at each.
constexpr int64_t kNarrowRow = 1024;

/// A batch under both is merged with its neighbours, until they are twice either.
constexpr int64_t kSmallRows = 4096;
constexpr int64_t kSmallBytes = 256 << 10;

}  // namespace

RowStore::RowStore(std::vector<Batch> batches) : batches_(std::move(batches)), starts_{0} {
  for (const Batch& batch : batches_) starts_.push_back(starts_.back() + batch.rows);
  if (batches_.empty()) return;
  for (size_t i = 0; i < batches_.front().columns.size(); ++i) {
    widest_row_ += sources_.emplace_back(batches_, i).Widest();
  }
}

RowStore::RowStore(RowStore&&) noexcept = default;
RowStore& RowStore::operator=(RowStore&&) noexcept = default;
RowStore::~RowStore() = default;

RowId RowStore::At(int64_t position) const {
  const auto start = std::ranges::upper_bound(starts_, position) - 1;
  return MakeRowId(start - starts_.begin(), position - *start);
}

Result<Column> RowStore::Gather(int column, const TypePtr& type, std::span<const RowId> ids) const {
  if (batches_.empty()) return Nulls(type, static_cast<int64_t>(ids.size()));
  if (!sources_[column].present()) {
    return Status::UnknownError("column ", column, " is needed, but was pruned");
  }
  return sources_[column].Gather(ids);
}

Result<Batch> RowStore::Gather(std::span<const RowId> ids) const {
  Batch batch{static_cast<int64_t>(ids.size()), std::vector<Column>(sources_.size())};
  for (size_t i = 0; i < sources_.size(); ++i) {
    if (!sources_[i].present()) continue;
    ARROW_ASSIGN_OR_RAISE(batch.columns[i], sources_[i].Gather(ids));
  }
  return batch;
}

size_t RowStore::Fitting(std::span<const RowId> ids, int64_t most_bytes) const {
  if (widest_row_ <= kNarrowRow) {
    return std::min<size_t>(ids.size(), most_bytes / std::max<int64_t>(widest_row_, 1));
  }
  int64_t bytes = 0;
  size_t count = 0;
  for (; count < ids.size() && bytes < most_bytes; ++count) {
    for (const ColumnSource& source : sources_) bytes += source.Width(ids[count]);
  }
  return count;
}

Result<Batch> Take(const Batch& batch, std::span<const uint32_t> rows) {
  std::vector<RowId> ids(rows.begin(), rows.end());
  for (RowId& id : ids) id += MakeRowId(0, 0);
  std::vector<Batch> pieces;
  for (int64_t start = 0; start == 0 || start < batch.rows; start += kMaxBatchRows) {
    pieces.push_back(batch.Slice(start, std::min(kMaxBatchRows, batch.rows - start)));
  }
  Batch taken{static_cast<int64_t>(rows.size()), std::vector<Column>(batch.columns.size())};
  for (size_t i = 0; i < batch.columns.size(); ++i) {
    if (!batch.columns[i]) continue;
    ARROW_ASSIGN_OR_RAISE(taken.columns[i], ColumnSource(pieces, static_cast<int>(i)).Gather(ids));
  }
  return taken;
}

Status Coalescer::Add(Batch batch) {
  if (batch.rows > kMaxBatchRows) {
    for (int64_t start = 0; start < batch.rows; start += kMaxBatchRows) {
      ARROW_RETURN_NOT_OK(Add(batch.Slice(start, std::min(kMaxBatchRows, batch.rows - start))));
    }
    return Status::OK();
  }
  if (batch.rows == 0) return Status::OK();
  rows_ += batch.rows;
  ARROW_ASSIGN_OR_RAISE(batch, Compact(std::move(batch)));
  const int64_t footprint = batch.Footprint();
  bytes_ += footprint;
  if (batch.rows >= kSmallRows || footprint >= kSmallBytes) {
    ARROW_RETURN_NOT_OK(Merge());
    batches_.push_back(std::move(batch));
    return Status::OK();
  }
  small_rows_ += batch.rows;
  small_bytes_ += footprint;
  small_.push_back(std::move(batch));
  return small_rows_ >= 2 * kSmallRows || small_bytes_ >= 2 * kSmallBytes ? Merge() : Status::OK();
}

Status Coalescer::Merge() {
  if (small_.empty()) return Status::OK();
  Batch merged = small_.front();
  if (small_.size() > 1) {
    ARROW_ASSIGN_OR_RAISE(merged, Concatenate(small_));
  }
  bytes_ += merged.Footprint() - small_bytes_;
  batches_.push_back(std::move(merged));
  small_.clear();
  small_rows_ = small_bytes_ = 0;
  return Status::OK();
}

Result<std::vector<Batch>> Coalescer::Take() {
  ARROW_RETURN_NOT_OK(Merge());
  if (batches_.size() > RowStore::kMaxBatches) {
    return Status::CapacityError("too many rows are held at once; run with --strategy partitioned");
  }
  return std::exchange(*this, {}).batches_;
}

}  // namespace tenon
