#include "runtime/stream/state/hot_table.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>
#include <new>
#include <utility>

namespace tenon {

uint32_t HotTable::Hash(std::string_view key) { return XXH3_64bits(key.data(), key.size()); }

HotTable::Entry& HotTable::At(uint32_t place) const {
  const size_t offset = (place & ((1U << kOffsetBits) - 1)) * kAlignment;
  return *reinterpret_cast<Entry*>(chunks_[place >> kOffsetBits].bytes.get() + offset);
}

size_t HotTable::Probe(std::string_view key, uint32_t hash) const {
  for (size_t at = hash & mask();; at = (at + 1) & mask()) {
    const Slot& slot = slots_[at];
    if (slot.place == kEmpty || (slot.hash == hash && At(slot.place).key() == key)) return at;
  }
}

const HotTable::Entry* HotTable::Find(std::string_view key, uint32_t hash) const {
  const uint32_t place = slots_[Probe(key, hash)].place;
  return place == kEmpty ? nullptr : &At(place);
}

void HotTable::PrefetchEntry(uint32_t hash) const {
  for (size_t at = hash & mask(); slots_[at].place != kEmpty; at = (at + 1) & mask()) {
    if (slots_[at].hash != hash) continue;
    const auto* entry = reinterpret_cast<const char*>(&At(slots_[at].place));
    __builtin_prefetch(entry);
    __builtin_prefetch(entry + 64);
    return;
  }
}

const HotTable::Entry& HotTable::Set(std::string_view key, uint32_t hash, const Cell& value,
                                     bool dirty) {
  if (keys_ * 3 > slots_.size() * 2) Grow();
  Slot& slot = slots_[Probe(key, hash)];
  const std::string_view bytes = value.value_or(std::string_view());
  if (slot.place == kEmpty) {
    ++keys_;
    slot = {hash, Allocate(key, bytes.size())};
  } else {
    Entry& old = At(slot.place);
    if (old.present_) live_bytes_ -= old.size_;
    old.outgrown_ = sizeof(Entry) + key.size() + bytes.size() > old.size_;
    if (old.outgrown_) slot.place = Allocate(key, bytes.size());
  }
  Entry& entry = At(slot.place);
  std::ranges::copy(bytes, reinterpret_cast<char*>(&entry + 1) + key.size());
  entry.value_size_ = bytes.size();
  entry.present_ = value.has_value();
  entry.dirty_ = dirty;
  if (entry.present_) live_bytes_ += entry.size_;
  return entry;
}

uint32_t HotTable::Allocate(std::string_view key, size_t value_size) {
  const size_t size = (sizeof(Entry) + key.size() + value_size + kAlignment - 1) & -kAlignment;
  if (chunks_.empty() || chunks_.back().used + size > kChunkBytes) {
    const size_t room = std::max(size, kChunkBytes);
    chunks_.push_back({std::make_unique_for_overwrite<char[]>(room)});
    chunk_bytes_ += room;
  }
  Chunk& chunk = chunks_.back();
  const size_t offset = std::exchange(chunk.used, chunk.used + size);
  auto* entry = new (chunk.bytes.get() + offset) Entry;
  entry->key_size_ = key.size();
  entry->size_ = size;
  std::ranges::copy(key, reinterpret_cast<char*>(entry + 1));
  return (chunks_.size() - 1) << kOffsetBits | offset / kAlignment;
}

void HotTable::Grow() {
  const std::vector<Slot> old = std::exchange(slots_, std::vector<Slot>(2 * slots_.size()));
  for (const Slot& slot : old) {
    if (slot.place == kEmpty) continue;
    size_t at = slot.hash & mask();
    while (slots_[at].place != kEmpty) at = (at + 1) & mask();
    slots_[at] = slot;
  }
}

}  // namespace tenon
