#pragma once

#include <atomic>
#include <cstdint>

namespace tenon {

/// What a worker has done since its process started, for its metrics.
struct WorkerTotals {
  using Total = std::atomic<uint64_t>;

  Total running_tasks = 0;
  Total finished_tasks = 0;
  Total failed_tasks = 0;
  Total cancelled_tasks = 0;
  Total rows = 0;
  Total cache_hits = 0;
  Total cache_misses = 0;
  Total queries = 0;
  Total bytes_sent = 0;
  Total bytes_received = 0;
};

}  // namespace tenon
