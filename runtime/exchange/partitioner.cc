#include "runtime/exchange/partitioner.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "runtime/batch/gather.h"

namespace tenon {
namespace {

/// Each piece is a message or a read of its own, so small ones cost more than the cache they save.
constexpr int64_t kPieceRows = kDefaultBatchRows;
constexpr int64_t kMostBytes = 32 << 20;

/// A row's bucket and its id.
constexpr int64_t kBytesPerRow = sizeof(uint16_t) + sizeof(RowId);

}  // namespace

Partitioner::Partitioner(int buckets, int ways, MemoryBudget& memory, Sink sink)
    : buckets_(buckets),
      most_bytes_(std::min(kMostBytes, memory.task_share() / 2 / ways)),
      sink_(std::move(sink)),
      memory_(memory) {}

Status Partitioner::Add(Batch batch, std::vector<uint16_t> buckets) {
  ARROW_ASSIGN_OR_RAISE(batch, Compact(std::move(batch)));
  const int64_t bytes = memory_.bytes() + batch.Footprint() + batch.rows * kBytesPerRow;
  rows_ += batch.rows;
  batches_.push_back(std::move(batch));
  places_.push_back(std::move(buckets));
  const bool enough = rows_ >= buckets_ * kPieceRows || bytes >= most_bytes_ ||
                      batches_.size() == RowStore::kMaxBatches;
  return enough || !memory_.TryResize(bytes) ? Flush() : Status::OK();
}

Status Partitioner::Flush() {
  if (batches_.empty()) return Status::OK();
  std::vector<size_t> next(buckets_ + 1);
  for (const std::vector<uint16_t>& places : places_) {
    for (uint16_t bucket : places) ++next[bucket + 1];
  }
  std::partial_sum(next.begin(), next.end(), next.begin());
  const auto ids = std::make_unique_for_overwrite<RowId[]>(rows_);
  for (size_t batch = 0; batch < places_.size(); ++batch) {
    RowId id = MakeRowId(batch, 0);
    for (uint16_t bucket : places_[batch]) ids[next[bucket]++] = id++;
  }
  places_.clear();
  rows_ = 0;

  const RowStore rows(std::exchange(batches_, {}));
  size_t done = 0;
  for (int bucket = 0; bucket < buckets_; ++bucket) {
    while (done < next[bucket]) {
      std::span<const RowId> piece(&ids[done],
                                   std::min<size_t>(next[bucket] - done, kMaxBatchRows));
      piece = piece.first(rows.Fitting(piece));
      ARROW_ASSIGN_OR_RAISE(Batch batch, rows.Gather(piece));
      ARROW_RETURN_NOT_OK(sink_(bucket, std::move(batch)));
      done += piece.size();
    }
  }
  memory_.Resize(0);
  return Status::OK();
}

}  // namespace tenon
