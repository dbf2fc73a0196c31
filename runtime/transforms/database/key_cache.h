#pragma once

#include <chrono>
#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <shared_mutex>
#include <vector>

#include "runtime/connectors/sql/candidates.h"
#include "runtime/keys/join_table.h"
#include "runtime/memory/budget.h"

namespace tenon {

/// Remembers all the rows that a database has for a key, also if there are none. The oldest keys
/// make way, a part of the cache at a time. Thread-safe.
class KeyCache {
 public:
  using Clock = std::chrono::steady_clock;

  struct Bounds {
    /// A key with no rows counts as one.
    std::optional<int64_t> rows;
    std::optional<std::chrono::milliseconds> age;
  };

  /// The keys are bound together. `memory` must outlive the cache, which gives way to its tasks.
  KeyCache(KeySpec input_key, KeySpec rows_key, Bounds bounds, MemoryBudget& memory);

  /// Hands `take` the rows of the keys that it knows, each key's in their order. `keys` are
  /// distinct; gives those that are left.
  Result<Batch> Find(const Batch& keys, const sql::RowSink& take) const;

  /// Remembers as many of `keys` as fit. `rows` come from a Coalescer and are all that they have.
  Status Admit(const Batch& keys, std::vector<Batch> rows);

 private:
  /// The rows of one answer.
  struct Page {
    JoinTable rows;
    Reservation memory;
  };

  struct Entry {
    uint32_t page;
    RowId first;
  };

  /// Keys that came in together, and go together.
  struct Generation {
    Clock::time_point born = Clock::now();
    GroupTable keys;
    std::vector<Entry> entries;
    std::vector<std::shared_ptr<const Page>> pages;
    int64_t rows = 0;
    int64_t bytes = 0;
  };

  bool Expired(const Generation& generation) const;
  bool Closed(const Generation& generation) const;

  /// These require the lock. DropOldest gives the bytes freed.
  void MakeRoom(int64_t rows, int64_t bytes);
  int64_t DropOldest();

  const KeySpec input_key_;
  const KeySpec rows_key_;
  const Bounds bounds_;
  const int64_t most_bytes_;
  MemoryBudget& memory_;

  mutable std::shared_mutex mutex_;
  std::deque<Generation> generations_;
  int64_t rows_ = 0;
  int64_t bytes_ = 0;

  std::shared_ptr<void> reclaimer_;  // Last, so that it goes first.
};

/// As KeyCache::Find, in a table that has all the rows of each key that it has at all.
Result<Batch> FindKnown(const JoinTable& table, const KeySpec& input_key, const Batch& keys,
                        const sql::RowSink& take);

}  // namespace tenon
