#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "runtime/batch/packing.h"
#include "runtime/memory/budget.h"

namespace tenon {

/// Deals rows to buckets, in order within each. Collects enough rows first, as memory allows,
/// that each bucket gets pieces of a useful size. They may be packed.
class Partitioner {
 public:
  using Sink = std::function<Status(int bucket, Batch piece)>;

  /// `ways` partitioners share the task's memory.
  Partitioner(int buckets, int ways, MemoryBudget& memory, Sink sink);

  /// `buckets` has each row's bucket.
  Status Add(Batch batch, std::vector<uint16_t> buckets);
  Status Flush();

 private:
  const int buckets_;
  const int64_t most_bytes_;
  const Sink sink_;
  Reservation memory_;
  Packer packer_;
  std::vector<Batch> batches_;
  std::vector<std::vector<uint16_t>> places_;
  int64_t rows_ = 0;
};

}  // namespace tenon
