#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "runtime/base/access.h"
#include "runtime/batch/batch.h"
#include "runtime/memory/resources.h"

namespace tenon {

class MatchNotes;

/// What the tasks of one run of one job share on a worker. Thread-safe.
struct JobContext {
  Resources& resources;
  Access access;
  std::string id;
  uint32_t run = 0;
  std::chrono::system_clock::time_point started_at;
  int64_t batch_rows = kDefaultBatchRows;

  /// The input bytes that one task should read, or 0 for the source to choose.
  int64_t split_bytes = 0;

  /// Whether every task of the job runs in this process, and so runs just once.
  bool runs_alone = false;

  /// Connection URLs by name, with their secrets not yet revealed.
  std::map<std::string, std::string> connections;

  /// Gives the object called `name`, which `make` creates on first use. It lives until the run
  /// ends on this worker. For connection pools, transactions and caches; `make` must be quick.
  template <class T, class Make>
  std::shared_ptr<T> Shared(const std::string& name, Make make) {
    const std::scoped_lock lock(shared_mutex);
    std::shared_ptr<void>& object = shared[name];
    if (!object) object = std::shared_ptr<T>(make());
    return std::static_pointer_cast<T>(object);
  }

  std::recursive_mutex shared_mutex;
  std::map<std::string, std::shared_ptr<void>> shared;
};

/// What a transform adds to its line of the report. The engine counts rows in and out.
struct Counters {
  std::atomic<int64_t> unmatched_rows = 0;
  std::atomic<int64_t> spilled_bytes = 0;
  std::atomic<int64_t> cache_hits = 0;
  std::atomic<int64_t> cache_misses = 0;
  std::atomic<int64_t> queries = 0;
};

/// What one transform has in one task. It outlives the transform.
struct Context {
  JobContext& job;
  const std::atomic<bool>& cancelled;

  /// The task's place in its stage, which is also its rows' place in any promised order.
  uint32_t task = 0;

  /// Unique to this attempt within the job, and fit for a file name.
  std::string attempt;

  Counters counters;

  /// Warnings by topic. The job keeps the first of each topic for each transform.
  std::map<std::string, std::string> warnings;

  /// What a sink has prepared. If this attempt counts, its type's `settle` gets these back.
  std::vector<std::string> staged;

  /// Where a join or lookup notes how its rows match. Every task of a chain has one.
  std::shared_ptr<MatchNotes> matches;

  MemoryBudget& memory() const { return job.resources.memory; }
  SpillSpace& spill() const { return job.resources.spill; }
  int threads() const { return job.resources.limits.threads; }

  /// For long stretches that emit nothing.
  Status CheckCancelled() const {
    return cancelled ? Status::Cancelled("the job was cancelled") : Status::OK();
  }
};

}  // namespace tenon
