#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "runtime/batch/gather.h"
#include "runtime/keys/keys.h"

namespace tenon {

/// Rows indexed by key. Immutable once built, so threads may share it.
///
/// Integer keys in a narrow range index an array. All others go to an open-addressing table whose
/// slots hold the whole Key, so that a probe costs one cache miss, overlapped with its neighbours'.
class JoinTable {
 public:
  /// The order in which Find and Next give the rows of one key.
  enum class Order { kFirstToLast, kLastToFirst };

  /// The most memory that the index takes for each row.
  static constexpr int64_t kBytesPerRow = 44;

  /// `batches` come from a Coalescer. The result is the same on any number of threads.
  static Result<JoinTable> Build(std::vector<Batch> batches, const KeySpec& spec, Order order,
                                 int threads);

  const RowStore& rows() const { return rows_; }

  /// Fills `found` with a row for each key, or kNoRow. Gives how many keys found one.
  int64_t Find(const Keys& keys, std::vector<RowId>& found) const;

  /// The next row with the same key, or kNoRow.
  RowId Next(RowId id) const { return repeated_ == kNoRow ? kNoRow : next_[rows_.Position(id)]; }

  /// A row whose key another row has too, or kNoRow if all keys are unique.
  RowId repeated() const { return repeated_; }

  /// The memory that the index takes, without the rows.
  int64_t index_bytes() const { return index_bytes_; }

 private:
  friend class JoinTableBuilder;

  struct Slot {
    uint64_t word;
    uint32_t tag;
    RowId row;
  };

  explicit JoinTable(RowStore rows) : rows_(std::move(rows)) {}

  template <bool kTagged>
  void FindHashed(const Keys& keys, RowId* found) const;
  void FindDense(const Keys& keys, RowId* found) const;
  void CheckLongKeys(const Keys& keys, RowId* found) const;

  /// Whether a search for a key ends at a slot: it is empty, or has that key.
  bool Settles(const Slot& slot, const Keys& keys, int64_t row) const;
  Slot* Locate(const Keys& keys, int64_t row) const;

  std::string_view LongBytes(RowId id) const { return keys_[BatchOf(id)].LongBytes(RowOf(id)); }
  size_t Home(uint64_t hash) const { return static_cast<__uint128_t>(hash) * places_ >> 64; }

  RowStore rows_;
  std::vector<Keys> keys_;  // Kept only if some are long.
  size_t places_ = 0;
  uint64_t lowest_ = 0;
  RowId* dense_ = nullptr;
  Slot* slots_ = nullptr;
  RowId* next_ = nullptr;
  RowId repeated_ = kNoRow;
  int64_t index_bytes_ = 0;
  std::vector<std::shared_ptr<void>> owners_;
};

}  // namespace tenon
