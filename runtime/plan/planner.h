#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "runtime/plan/plan.h"
#include "tenon/v1/tasks.pb.h"

namespace tenon {

/// The workers that a decision is made for.
struct ClusterShape {
  int workers = 1;
  int threads = 1;

  /// The least memory budget of any worker, and the least of any one thread.
  int64_t worker_budget = 0;
  int64_t thread_budget = 0;
};

/// Tasks that can all run once the stages that they read are stored.
struct Stage {
  /// Counts up from 0. A stage reads only stages with lower ids.
  uint32_t id = 0;

  /// At least one. Their order is their rows' order.
  std::vector<v1::Chain> tasks;

  /// The stages that its tasks read as inputs, and as shipped caches.
  std::vector<uint32_t> reads;
  std::vector<v1::CacheRef> caches;

  /// The memory that its caches take on each worker that runs one of its tasks.
  int64_t cache_bytes = 0;

  /// False if a task may give other rows when it runs again. A task that did not finish may be
  /// retried; if a finished one's output is lost while still needed, the job starts over.
  bool repeatable = true;

  /// See Traits::pinned.
  bool pinned = false;

  /// For people, such as "scan sales -> join enriched (cache of customers) -> 16 buckets by key".
  std::string description;
};

/// Cuts a plan into stages, a few at a time: how a join scales is chosen from the measured sizes
/// of earlier stages. Pure: no clock, I/O or threads.
class Planner {
 public:
  /// `job` has the discoveries with their splits.
  Planner(std::shared_ptr<const Plan> plan, const v1::JobPlan& job);
  ~Planner();

  /// Gives the stages that have become plannable. Call it first, and after each Measure.
  std::vector<Stage> Advance(const ClusterShape& cluster);

  /// Tells what a stage stored, summed over its tasks, when it has finished for the first time.
  void Measure(uint32_t stage, const std::vector<v1::StoredSize>& sizes);

  /// Whether Advance has given every stage. The job is done when those have all finished.
  bool complete() const;

  /// Whether a stage that Advance has not given yet may read this one.
  bool WillRead(uint32_t stage) const;

  /// "broadcast" or "partitioned" once a node has had that choice, else empty.
  const std::string& strategy(int node) const;

  /// The share of the plan's nodes that have been placed in stages, from 0 to 1.
  double planned_share() const;

  /// For a streaming job, what each task of its epochs runs and reads; else null. It is whole once
  /// the plan is complete.
  const Stage* epoch() const;

  /// Plans to the end with estimates in place of measurements, for `tenon explain`.
  std::vector<Stage> Forecast(const ClusterShape& cluster);

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace tenon
