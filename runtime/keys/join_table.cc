#include "runtime/keys/join_table.h"

#include <arrow/buffer.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <mutex>

#include "runtime/base/parallel.h"

namespace tenon {
namespace {

/// Keys are handled in blocks: one loop finds their places, the next has its misses prefetched.
constexpr int64_t kBlock = 1024;
constexpr int64_t kPrefetchAhead = 24;

/// An array is used while it takes less memory than slots would.
constexpr uint64_t kDensePlacesPerRow = 7;
constexpr uint64_t kCachedDensePlaces = 1 << 16;

constexpr int64_t kRowsPerThread = 1 << 16;

/// Each shard scans every key, so more than these gain little.
constexpr int kMaxShards = 16;

/// A search often goes on for a slot or two, which may be in the next cache line.
template <class Slot>
void PrefetchSearch(const Slot* home) {
  __builtin_prefetch(home);
  __builtin_prefetch(home + 3);
}

/// The span of the keys that can match, if they are all words.
struct WordRange {
  int64_t lowest = INT64_MAX;
  int64_t highest = INT64_MIN;
  bool only_words = true;

  static WordRange Of(const Keys& keys) {
    WordRange range;
    for (int64_t row = 0; row < keys.size(); ++row) {
      const Key key = keys[row];
      if (key.tag == Key::kNoMatch) continue;
      if (key.tag != Key::kWord) return {.only_words = false};
      range.lowest = std::min(range.lowest, static_cast<int64_t>(key.word));
      range.highest = std::max(range.highest, static_cast<int64_t>(key.word));
    }
    return range;
  }

  void Add(const WordRange& other) {
    lowest = std::min(lowest, other.lowest);
    highest = std::max(highest, other.highest);
    only_words &= other.only_words;
  }
};

}  // namespace

/// Fills a table without atomics: each thread owns a range of places and inserts the keys that
/// belong there, in row order, so the chains are the same on any number of threads.
class JoinTableBuilder {
 public:
  JoinTableBuilder(JoinTable& table, JoinTable::Order order)
      : table_(table), backwards_(order == JoinTable::Order::kFirstToLast) {}

  Status Build(const KeySpec& spec, int threads) {
    const std::vector<Batch>& batches = table_.rows_.batches();
    const int64_t rows = table_.rows_.rows();
    threads = static_cast<int>(std::clamp<int64_t>(rows / kRowsPerThread, 1, threads));
    table_.keys_.resize(batches.size());
    std::vector<WordRange> ranges(batches.size());
    ARROW_RETURN_NOT_OK(ParallelFor(static_cast<int>(batches.size()), threads, [&](int i) {
      ARROW_ASSIGN_OR_RAISE(table_.keys_[i], Keys::Encode(spec, batches[i]));
      ranges[i] = WordRange::Of(table_.keys_[i]);
      return Status::OK();
    }));
    WordRange range;
    for (const WordRange& part : ranges) range.Add(part);
    AllocateIndex(range, rows);

    const int count = std::min(threads, kMaxShards);
    std::vector<Shard> shards(count);
    ARROW_RETURN_NOT_OK(ParallelFor(count, count, [&](int i) {
      shards[i].begin = table_.places_ * i / count;
      shards[i].end = table_.places_ * (i + 1) / count;
      table_.dense_ ? Fill<true>(shards[i]) : Fill<false>(shards[i]);
      return Status::OK();
    }));
    Finish(shards);
    return Status::OK();
  }

 private:
  using Slot = JoinTable::Slot;

  struct alignas(64) Shard {
    size_t begin = 0;
    size_t end = 0;
    RowId repeated = UINT32_MAX;

    /// Rows that found no free slot before `end`.
    std::vector<RowId> overflow;
  };

  template <class T>
  T* Allocate(size_t count) {
    // Arrow's pool has huge pages, which random probes need.
    auto buffer = arrow::AllocateBuffer(static_cast<int64_t>(count * sizeof(T)));
    if (!buffer.ok()) throw std::bad_alloc();
    T* const array = (*buffer)->template mutable_data_as<T>();
    table_.index_bytes_ += (*buffer)->size();
    table_.owners_.emplace_back(std::move(*buffer));
    return array;
  }

  /// Each shard clears its own part.
  void AllocateIndex(const WordRange& range, uint64_t rows) {
    const bool empty = range.lowest > range.highest;
    const uint64_t span =
        empty ? 0 : static_cast<uint64_t>(range.highest) - static_cast<uint64_t>(range.lowest);
    if (range.only_words && span < kDensePlacesPerRow * rows + 1024) {
      table_.lowest_ = range.lowest;
      table_.places_ = span + 1;
      // One more place, always empty, answers keys out of range.
      table_.dense_ = Allocate<RowId>(table_.places_ + 1);
      table_.dense_[table_.places_] = kNoRow;
      return;
    }
    // A table that fits the processor's cache is kept sparser, to spare mispredicted branches.
    table_.places_ = std::max(rows * 7 / 4, std::min<uint64_t>(rows * 8, 1 << 15)) + 1;
    table_.slots_ = Allocate<Slot>(table_.places_);
  }

  template <bool kDense>
  void Fill(Shard& shard) {
    if (kDense) std::fill(table_.dense_ + shard.begin, table_.dense_ + shard.end, kNoRow);
    if (!kDense)
      std::memset(table_.slots_ + shard.begin, 0, (shard.end - shard.begin) * sizeof(Slot));
    const size_t batches = table_.keys_.size();
    for (size_t i = 0; i < batches; ++i) {
      const size_t batch = backwards_ ? batches - 1 - i : i;
      for (int64_t done = 0; done < table_.keys_[batch].size(); done += kBlock) {
        FillBlock<kDense>(shard, batch, done);
      }
    }
  }

  template <bool kDense>
  void FillBlock(Shard& shard, size_t batch, int64_t done) {
    const Keys& keys = table_.keys_[batch];
    std::array<size_t, kBlock + 1> places;
    std::array<uint32_t, kBlock + 1> rows;
    const size_t begin = shard.begin;
    const size_t width = shard.end - begin;
    int64_t count = 0;
    for (int64_t i = done, end = std::min(done + kBlock, keys.size()); i < end; ++i) {
      const int64_t row = backwards_ ? keys.size() - 1 - i : i;
      const Key key = keys[row];
      const size_t place = kDense ? key.word - table_.lowest_ : table_.Home(key.Hash());
      places[count] = place;
      rows[count] = row;
      count += static_cast<int>(place - begin < width) & static_cast<int>(key.tag != Key::kNoMatch);
    }
    auto prefetch = [&](int64_t i) {
      if (kDense) __builtin_prefetch(table_.dense_ + places[i], 1);
      if (!kDense) PrefetchSearch(table_.slots_ + places[i]);
    };
    for (int64_t i = 0; i < std::min(count, kPrefetchAhead); ++i) prefetch(i);
    for (int64_t i = 0; i < count; ++i) {
      if (i + kPrefetchAhead < count) prefetch(i + kPrefetchAhead);
      const RowId id = MakeRowId(batch, rows[i]);
      if (kDense) {
        Link(table_.dense_[places[i]], id, shard);
      } else {
        Insert(keys, id, places[i], shard);
      }
    }
  }

  void Insert(const Keys& keys, RowId id, size_t place, Shard& shard) {
    const auto row = static_cast<int64_t>(RowOf(id));
    for (; place < shard.end; ++place) {
      if (table_.Settles(table_.slots_[place], keys, row)) {
        return Occupy(table_.slots_[place], keys[row], id, shard);
      }
    }
    shard.overflow.push_back(id);
  }

  void Occupy(Slot& slot, Key key, RowId id, Shard& shard) {
    slot.word = key.word;
    slot.tag = key.tag;
    Link(slot.row, id, shard);
  }

  void AllocateChains() {
    std::call_once(chains_allocated_, [this] {
      table_.next_ = Allocate<RowId>(table_.rows_.rows());
      std::fill_n(table_.next_, table_.rows_.rows(), kNoRow);
    });
  }

  void Link(RowId& head, RowId id, Shard& shard) {
    if (head != kNoRow) {
      if (shard.repeated == UINT32_MAX) AllocateChains();
      table_.next_[table_.rows_.Position(id)] = head;
      shard.repeated = std::min(shard.repeated, std::max(id, head));
    }
    head = id;
  }

  void Finish(std::vector<Shard>& shards) {
    RowId repeated = UINT32_MAX;
    for (Shard& shard : shards) {
      for (RowId id : shard.overflow) {
        const Keys& keys = table_.keys_[BatchOf(id)];
        const auto row = static_cast<int64_t>(RowOf(id));
        Occupy(*table_.Locate(keys, row), keys[row], id, shard);
      }
      repeated = std::min(repeated, shard.repeated);
    }
    if (repeated != UINT32_MAX) table_.repeated_ = repeated;
    if (std::ranges::none_of(table_.keys_, &Keys::has_long)) table_.keys_.clear();
    for (const Keys& keys : table_.keys_) table_.index_bytes_ += keys.extra_bytes();
  }

  JoinTable& table_;

  /// Each row goes to the head of its chain, so the last one inserted is found first.
  const bool backwards_;
  std::once_flag chains_allocated_;
};

Result<JoinTable> JoinTable::Build(std::vector<Batch> batches, const KeySpec& spec, Order order,
                                   int threads) {
  JoinTable table{RowStore(std::move(batches))};
  ARROW_RETURN_NOT_OK(JoinTableBuilder(table, order).Build(spec, threads));
  return table;
}

inline bool JoinTable::Settles(const Slot& slot, const Keys& keys, int64_t row) const {
  if (slot.row == kNoRow) return true;
  const Key key = keys[row];
  return slot.word == key.word && slot.tag == key.tag &&
         (key.tag != Key::kLong || LongBytes(slot.row) == keys.LongBytes(row));
}

JoinTable::Slot* JoinTable::Locate(const Keys& keys, int64_t row) const {
  size_t place = Home(keys[row].Hash());
  while (!Settles(slots_[place], keys, row)) place = place + 1 == places_ ? 0 : place + 1;
  return slots_ + place;
}

int64_t JoinTable::Find(const Keys& keys, std::vector<RowId>& found) const {
  found.resize(keys.size());
  if (dense_) {
    FindDense(keys, found.data());
  } else if (keys.tags()) {
    FindHashed<true>(keys, found.data());
    if (keys.has_long()) CheckLongKeys(keys, found.data());
  } else {
    FindHashed<false>(keys, found.data());
  }
  return keys.size() - std::ranges::count(found, kNoRow);
}

void JoinTable::FindDense(const Keys& keys, RowId* found) const {
  const uint64_t* words = keys.words();
  const int64_t size = keys.size();
  auto entry = [dense = dense_, lowest = lowest_, places = places_, words](int64_t row) {
    return dense + std::min<uint64_t>(words[row] - lowest, places);
  };
  int64_t row = 0;
  if (places_ > kCachedDensePlaces) {
    for (; row + kPrefetchAhead < size; ++row) {
      __builtin_prefetch(entry(row + kPrefetchAhead));
      found[row] = *entry(row);
    }
  }
  for (; row < size; ++row) found[row] = *entry(row);
  if (const uint32_t* tags = keys.tags()) {
    for (row = 0; row < size; ++row) found[row] = tags[row] == Key::kWord ? found[row] : kNoRow;
  }
}

template <bool kTagged>
void JoinTable::FindHashed(const Keys& keys, RowId* found) const {
  const uint64_t* words = keys.words();
  const uint32_t* tags = keys.tags();
  auto key_of = [&](int64_t row) { return Key{words[row], kTagged ? tags[row] : Key::kWord}; };
  const Slot* const first = slots_;
  const Slot* const end = slots_ + places_;
  std::array<const Slot*, kBlock + kPrefetchAhead> homes;
  for (int64_t start = 0; start < keys.size(); start += kBlock) {
    const int64_t count = std::min(kBlock, keys.size() - start);
    for (int64_t i = 0; i < count; ++i) homes[i] = first + Home(key_of(start + i).Hash());
    std::fill_n(homes.begin() + count, kPrefetchAhead, first);
    for (int64_t i = 0; i < kPrefetchAhead; ++i) PrefetchSearch(homes[i]);
    for (int64_t i = 0; i < count; ++i) {
      PrefetchSearch(homes[i + kPrefetchAhead]);
      const Key key = key_of(start + i);
      const Slot* slot = homes[i];
      // One test for both ends of the search, so that hits and misses branch alike.
      while (std::min<uint64_t>((slot->word ^ key.word) | (slot->tag ^ key.tag), slot->row) != 0) {
        if (++slot == end) slot = first;
      }
      found[start + i] = slot->row;
    }
  }
}

/// Long keys were matched by their hashes alone; this compares their bytes.
void JoinTable::CheckLongKeys(const Keys& keys, RowId* found) const {
  constexpr int64_t kGroup = 64;
  std::array<std::string_view, kGroup> held;
  for (int64_t start = 0; start < keys.size(); start += kGroup) {
    const int64_t end = std::min(start + kGroup, keys.size());
    auto unchecked = [&](int64_t row) {
      return found[row] != kNoRow && keys.tags()[row] == Key::kLong;
    };
    for (int64_t row = start; row < end; ++row) {
      if (!unchecked(row)) continue;
      held[row - start] = LongBytes(found[row]);
      __builtin_prefetch(&held[row - start].front());
      __builtin_prefetch(&held[row - start].back());
    }
    for (int64_t row = start; row < end; ++row) {
      if (unchecked(row) && held[row - start] != keys.LongBytes(row)) {
        found[row] = Locate(keys, row)->row;
      }
    }
  }
}

}  // namespace tenon
