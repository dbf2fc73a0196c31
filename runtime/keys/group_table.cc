#include "runtime/keys/group_table.h"

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

namespace tenon {
namespace {

constexpr int64_t kPrefetchAhead = 16;
constexpr size_t kCachedSlots = 1 << 14;

/// A table of fewer grows fourfold, which moves fewer groups.
constexpr size_t kSmallSlots = 1 << 16;

}  // namespace

GroupTable::GroupTable(size_t groups)
    : slots_(std::bit_ceil(std::max<size_t>(2 * groups, 16))),
      shift_(std::countl_zero(slots_.size()) + 1) {}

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
    Prefetch(keys, row + kPrefetchAhead);
    groups[row] = slots_[Locate(keys, row)].group;
  }
}

void GroupTable::Grow() {
  const int bits = slots_.size() < kSmallSlots ? 2 : 1;
  const std::vector<Slot> old = std::exchange(slots_, std::vector<Slot>(slots_.size() << bits));
  shift_ -= bits;
  for (const Slot& slot : old) {
    if (slot.group == kNoGroup) continue;
    size_t place = Key{slot.word, slot.tag}.Hash() >> shift_;
    while (slots_[place].group != kNoGroup) place = (place + 1) & (slots_.size() - 1);
    slots_[place] = slot;
  }
}

int64_t GroupTable::bytes() const {
  return static_cast<int64_t>(slots_.size() * sizeof(Slot) + long_bytes_.capacity() +
                              long_ends_.capacity() * sizeof(size_t));
}

}  // namespace tenon
