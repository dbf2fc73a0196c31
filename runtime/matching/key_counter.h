#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "runtime/keys/key_spec.h"

namespace tenon::matching {

/// Tells the keys of one input's rows apart, in any of its batches.
uint64_t HashKey(const KeySpec& key, const Batch& batch, int64_t row);

/// Finds the keys that many rows have. It looks at every row of a small input, and at ever fewer
/// of a large one.
class KeyCounter {
 public:
  struct Count {
    /// As DescribeKey gives it.
    std::string key;
    int64_t rows = 0;
    bool estimated = false;
  };

  /// It takes this many more `samples` each time that the rows double.
  explicit KeyCounter(int samples) : samples_(samples), left_(samples) {}

  void Add(const KeySpec& key, const arrow::Schema& schema, const Batch& batch);

  /// A few, most rows first; only those that were seen often enough to be sure of.
  std::vector<Count> Hottest() const;

 private:
  struct Slot {
    uint64_t hash = 0;
    int64_t rows = 0;
    uint32_t samples = 0;

    /// Its place in `names_` plus one, or 0.
    uint32_t name = 0;
  };

  Slot& SlotOf(uint64_t hash);
  bool IsSure(const Slot& slot) const;
  void Advance();

  const int samples_;
  std::vector<Slot> slots_;
  std::vector<std::string> names_;

  /// One row stands for `stride_`, for `left_` more samples.
  int64_t stride_ = 1;
  int left_;

  /// Where the stride in hand starts, and its chosen row, counted from the next batch.
  int64_t start_ = 0;
  int64_t next_ = 0;
  uint64_t random_ = 0;
};

}  // namespace tenon::matching
