#include "runtime/keys/group_table.h"

#include <algorithm>
#include <array>
#include <bit>
#include <span>
#include <utility>

#include "runtime/base/vectorized.h"

namespace tenon {
namespace {

constexpr int64_t kPrefetchAhead = 16;
constexpr size_t kCachedSlots = 1 << 14;

/// A table of fewer grows fourfold, which moves fewer groups.
constexpr size_t kSmallSlots = 1 << 16;

/// An array may have this many places for each key that could be in it.
constexpr uint64_t kPlacesPerKey = 32;

/// Beyond this many, it takes no more memory than a hash table would.
constexpr uint64_t kMostSparePlaces = 1 << 19;

}  // namespace

inline size_t GroupTable::Locate(const Keys& keys, int64_t row) const {
  const Key key = keys[row];
  const size_t mask = slots_.size() - 1;
  for (size_t place = key.Hash() >> shift_;; place = (place + 1) & mask) {
    const Slot& slot = slots_[place];
    if (slot.group == kNoGroup) return place;
    if (slot.word != key.word || slot.tag != key.tag) continue;
    if (key.tag != Key::kLong) return place;
    const size_t start = slot.group == 0 ? 0 : long_ends_[slot.group - 1];
    const std::string_view bytes(long_bytes_.data() + start, long_ends_[slot.group] - start);
    if (bytes == keys.LongBytes(row)) return place;
  }
}

inline void GroupTable::Prefetch(const Keys& keys, int64_t row) const {
  if (slots_.size() > kCachedSlots && row < keys.size()) {
    __builtin_prefetch(&slots_[keys[row].Hash() >> shift_]);
  }
}

void GroupTable::Insert(const Keys& keys, std::vector<uint32_t>& groups) {
  groups.resize(keys.size());
  if (keys.size() == 0) return;
  if (in_array_ && WidenArray(keys)) return InsertInArray(keys, groups.data());
  if (in_array_) LeaveArray();
  if (keys.tags() == nullptr) return InsertWords(keys, groups.data());
  for (int64_t row = 0; row < keys.size(); ++row) {
    Prefetch(keys, row + kPrefetchAhead);
    Slot& slot = slots_[Locate(keys, row)];
    groups[row] = slot.group;
    if (slot.group != kNoGroup) continue;
    const Key key = keys[row];
    if (key.tag == Key::kNoMatch) continue;
    if (key.tag == Key::kLong) {
      long_ends_.resize(size_, long_bytes_.size());
      long_bytes_ += keys.LongBytes(row);
      long_ends_.push_back(long_bytes_.size());
    }
    slot = {key.word, key.tag, size_};
    groups[row] = size_++;
    if (IsCrowded(size_)) Grow();
  }
}

/// Gives whether the array now has a place for each key.
bool GroupTable::WidenArray(const Keys& keys) {
  if (keys.tags() != nullptr) return false;
  int64_t low = INT64_MAX;
  int64_t high = INT64_MIN;
  Vectorized([&low, &high, words = std::span(keys.words(), keys.size())] {
    int64_t least = INT64_MAX;
    int64_t most = INT64_MIN;
    for (const uint64_t word : words) {
      least = std::min(least, static_cast<int64_t>(word));
      most = std::max(most, static_cast<int64_t>(word));
    }
    low = least;
    high = most;
  });
  // Far from the ends, nothing below can overflow.
  if (low < INT64_MIN / 4 || high > INT64_MAX / 4) return false;
  const int64_t first = array_.empty() ? low : static_cast<int64_t>(lowest_);
  const int64_t end = first + std::ssize(array_);
  if (low >= first && high < end) return true;
  // Spare places on the side that grows keep the copies few.
  const int64_t spare = std::ssize(array_) / 2;
  const int64_t new_first = low < first ? low - spare : first;
  const int64_t new_end = high >= end ? high + 1 + spare : end;
  const uint64_t most =
      std::min(kPlacesPerKey * (size_ + keys.size()), kPlacesPerKey / 4 * size_ + kMostSparePlaces);
  if (std::cmp_greater(new_end - new_first, most)) return false;
  std::vector<uint32_t> wider(new_end - new_first, kNoGroup);
  std::ranges::copy(array_, wider.begin() + (first - new_first));
  array_ = std::move(wider);
  lowest_ = new_first;
  return true;
}

void GroupTable::InsertInArray(const Keys& keys, uint32_t* groups) {
  uint32_t* const array = array_.data();
  const uint64_t lowest = lowest_;
  uint32_t size = size_;
  for (const uint64_t word : std::span(keys.words(), keys.size())) {
    // kNoGroup is the highest number, and a known group is below `size`.
    const uint32_t group = std::min(array[word - lowest], size);
    size += static_cast<uint32_t>(group == size);
    *groups++ = array[word - lowest] = group;
  }
  size_ = size;
}

void GroupTable::LeaveArray() {
  in_array_ = false;
  slots_.assign(std::bit_ceil(std::max<size_t>(2 * std::max<size_t>(size_ + 1, expected_), 16)),
                {});
  shift_ = std::countl_zero(slots_.size()) + 1;
  for (uint64_t word = lowest_; const uint32_t group : std::exchange(array_, {})) {
    if (group != kNoGroup) Place({word, Key::kWord, group});
    ++word;
  }
}

void GroupTable::Place(const Slot& slot) {
  size_t place = Key{slot.word, slot.tag}.Hash() >> shift_;
  while (slots_[place].group != kNoGroup) place = (place + 1) & (slots_.size() - 1);
  slots_[place] = slot;
}

/// Of a run of equal keys only the first is looked up, and a block's cache misses overlap.
void GroupTable::InsertWords(const Keys& keys, uint32_t* groups) {
  constexpr int64_t kBlock = 256;
  std::array<uint64_t, kBlock + 1> words{};
  std::array<uint32_t, kBlock> homes{};
  std::array<uint32_t, kBlock> found{};
  for (int64_t start = 0; start < keys.size(); start += kBlock, groups += kBlock) {
    const int64_t rows = std::min(kBlock, keys.size() - start);
    const uint64_t* given = keys.words() + start;
    uint32_t last = 0;
    for (int64_t row = 0; row < rows; ++row) {
      last += static_cast<uint32_t>(given[row] != given[std::max<int64_t>(row - 1, 0)]);
      words[last] = given[row];
      groups[row] = last;
    }
    while (IsCrowded(size_ + last + 1)) Grow();
    Slot* const slots = slots_.data();
    const size_t mask = slots_.size() - 1;
    for (uint32_t i = 0; i <= last; ++i) {
      homes[i] = Key{words[i], Key::kWord}.Hash() >> shift_;
      __builtin_prefetch(slots + homes[i]);
    }
    uint32_t size = size_;
    for (uint32_t i = 0; i <= last; ++i) {
      size_t place = homes[i];
      while (slots[place].group != kNoGroup &&
             (slots[place].word != words[i] || slots[place].tag != Key::kWord)) {
        place = (place + 1) & mask;
      }
      if (slots[place].group == kNoGroup) slots[place] = {words[i], Key::kWord, size++};
      found[i] = slots[place].group;
    }
    size_ = size;
    for (int64_t row = 0; row < rows; ++row) groups[row] = found[groups[row]];
  }
}

// A small table is kept sparser, which spares most mispredicted branches.
bool GroupTable::IsCrowded(size_t groups) const {
  return groups * (slots_.size() < kCachedSlots ? 8 : 2) > slots_.size();
}

void GroupTable::Find(const Keys& keys, std::vector<uint32_t>& groups) const {
  groups.resize(keys.size());
  for (int64_t row = 0; row < keys.size(); ++row) {
    if (in_array_) {
      const uint64_t place = keys[row].word - lowest_;
      groups[row] = keys[row].tag == Key::kWord && place < array_.size() ? array_[place] : kNoGroup;
      continue;
    }
    Prefetch(keys, row + kPrefetchAhead);
    groups[row] = slots_[Locate(keys, row)].group;
  }
}

void GroupTable::Grow() {
  const int bits = slots_.size() < kSmallSlots ? 2 : 1;
  const std::vector<Slot> old = std::exchange(slots_, std::vector<Slot>(slots_.size() << bits));
  shift_ -= bits;
  for (const Slot& slot : old) {
    if (slot.group != kNoGroup) Place(slot);
  }
}

int64_t GroupTable::bytes() const {
  return static_cast<int64_t>(array_.size() * sizeof(uint32_t) + slots_.size() * sizeof(Slot) +
                              long_bytes_.capacity() + long_ends_.capacity() * sizeof(size_t));
}

}  // namespace tenon
