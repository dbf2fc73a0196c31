#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "runtime/plan/planner.h"

namespace tenon {

/// How much data there is, measured or estimated.
struct Size {
  int64_t rows = 0;
  int64_t bytes = 0;

  Size& operator+=(const Size& other) {
    rows += other.rows;
    bytes += other.bytes;
    return *this;
  }

  /// The memory that holding and indexing it takes.
  int64_t held() const;
};

/// The planner's choices that follow from sizes, for one cluster.
class Sizing {
 public:
  Sizing(const ClusterShape& cluster, const v1::Tuning& tuning);

  /// Which of the `allowed` ports to stream, or -1: the largest, but the first if it comes close.
  static int StreamedPort(std::span<const Size> ports, const std::vector<bool>& allowed);

  /// Which port to stream past the others if those are shipped, or -1. One that needs marks is
  /// stored and probed twice, so it must be far larger than one that does not.
  static int SpreadPort(std::span<const Size> sizes, std::span<const KeyedPort> ports);

  /// Whether to ship `held` whole to every worker, beside caches of `shipped_bytes` already there.
  bool ShouldShip(Size held, Size streamed, int64_t shipped_bytes) const;

  /// Whether to test the keys of a scan against those that are `held`.
  bool ShouldTestKeys(Size held, Size scanned) const;

  /// How many buckets to cut data into, of which a task holds its part of `held`. A power of two.
  int Buckets(Size held) const;

  /// How many tasks should share the streamed rows, if each may meet all rows of the other ports.
  int64_t CostlyTasks(std::span<const Size> ports, size_t streamed) const;

  /// The most buckets that a task can write in pieces of a useful size.
  int MostBuckets() const;

  /// How much of `total` bytes one task should get.
  int64_t TaskBytes(int64_t total) const;

 private:
  ClusterShape cluster_;
  v1::Strategy strategy_;
  int64_t least_task_bytes_;
};

/// Consecutive items, such as buckets. Excludes its end.
struct Range {
  uint32_t first = 0;
  uint32_t end = 0;
};

/// Groups consecutive items up to `target` in weight; a heavier one stands alone. Gives at least
/// one.
std::vector<Range> GroupByWeight(std::span<const int64_t> weights, int64_t target);

/// Cuts `count` items into about `parts` even ranges, none empty.
std::vector<Range> CutEvenly(uint32_t count, int64_t parts);

}  // namespace tenon
