#include "runtime/keys/group_table.h"

#include <utility>

namespace tenon {
namespace {

constexpr int64_t kPrefetchAhead = 16;
constexpr size_t kCachedSlots = 1 << 14;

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
    // A small table is kept sparser, which spares most mispredicted branches.
    if (size_ * size_t{slots_.size() < kCachedSlots ? 8U : 2U} > slots_.size()) Grow();
  }
}

void GroupTable::Find(const Keys& keys, std::vector<uint32_t>& groups) const {
  groups.resize(keys.size());
  for (int64_t row = 0; row < keys.size(); ++row) {
    Prefetch(keys, row + kPrefetchAhead);
    groups[row] = slots_[Locate(keys, row)].group;
  }
}

void GroupTable::Grow() {
  const std::vector<Slot> old = std::exchange(slots_, std::vector<Slot>(2 * slots_.size()));
  --shift_;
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
