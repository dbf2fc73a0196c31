#pragma once

#include <arrow/type_fwd.h>

#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "runtime/stream/state/cells.h"

namespace tenon {

/// A hash table from bytes to bytes, whose entries lie in chunks in the order that they came.
/// Nothing is ever removed: an entry can only say that its key has no value.
class HotTable {
 public:
  class Entry {
   public:
    std::string_view key() const { return {bytes(), key_size_}; }
    Cell value() const {
      return present_ ? std::string_view(bytes() + key_size_, value_size_) : Cell();
    }

    /// Whether the disk lacks this value.
    bool dirty() const { return dirty_; }

   private:
    friend class HotTable;

    const char* bytes() const { return reinterpret_cast<const char*>(this + 1); }

    uint32_t key_size_ = 0;
    uint32_t value_size_ = 0;
    uint32_t size_ = 0;
    bool present_ = false;
    bool dirty_ = false;
    bool outgrown_ = false;
  };

  static uint32_t Hash(std::string_view key);

  /// Null if the key has no entry.
  const Entry* Find(std::string_view key, uint32_t hash) const;

  /// `value` may not lie in the key's own entry.
  const Entry& Set(std::string_view key, uint32_t hash, const Cell& value, bool dirty);

  /// Starts to fetch the key's slot into the processor's cache, or once that is there, its entry.
  void PrefetchSlot(uint32_t hash) const { __builtin_prefetch(&slots_[hash & mask()]); }
  void PrefetchEntry(uint32_t hash) const;

  /// Calls `bool visit(const Entry&)` for each key, for as long as it gives true.
  template <class Visit>
  void ForEach(Visit visit) const {
    for (const Chunk& chunk : chunks_) {
      for (size_t at = 0; at < chunk.used;) {
        const auto& entry = *reinterpret_cast<const Entry*>(chunk.bytes.get() + at);
        if (!entry.outgrown_ && !visit(entry)) return;
        at += entry.size_;
      }
    }
  }

  /// The memory that it takes, with what its next growth will.
  int64_t bytes() const { return chunk_bytes_ + std::ssize(slots_) * sizeof(Slot) * 2; }

  /// The size of the entries that have a value, and of all.
  int64_t live_bytes() const { return live_bytes_; }
  int64_t entry_bytes() const { return chunk_bytes_; }

  /// Keep it under this size.
  static constexpr int64_t kMostBytes = int64_t{16} << 30;

 private:
  static constexpr size_t kAlignment = 8;
  static constexpr int kOffsetBits = 15;
  static constexpr size_t kChunkBytes = kAlignment << kOffsetBits;
  static constexpr uint32_t kEmpty = UINT32_MAX;

  struct Slot {
    uint32_t hash = 0;

    /// A chunk, then an offset in it.
    uint32_t place = kEmpty;
  };

  struct Chunk {
    std::unique_ptr<char[]> bytes;
    size_t used = 0;
  };

  size_t mask() const { return slots_.size() - 1; }
  size_t Probe(std::string_view key, uint32_t hash) const;
  Entry& At(uint32_t place) const;
  uint32_t Allocate(std::string_view key, size_t value_size);
  void Grow();

  std::vector<Slot> slots_ = std::vector<Slot>(256);
  size_t keys_ = 0;
  std::vector<Chunk> chunks_;
  int64_t chunk_bytes_ = 0;
  int64_t live_bytes_ = 0;
};

}  // namespace tenon
