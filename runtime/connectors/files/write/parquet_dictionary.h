#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

namespace tenon {

/// Numbers distinct 64-bit keys from 0, in order of first sight. Kept sparse, so that a look-up
/// seldom takes a second step.
class KeyNumbering {
 public:
  static constexpr size_t kBlock = 256;

  uint32_t size() const { return static_cast<uint32_t>(keys_.size()); }
  int64_t bytes() const {
    return std::ssize(slots_) * sizeof(uint32_t) + size() * sizeof(uint64_t);
  }

  /// Numbers up to kBlock keys. Key `i` gets the number of an equal key for which
  /// `same(i, number)` holds; or else the next number, and then `added(i)` is called.
  template <class Same, class Added>
  void Number(std::span<const uint64_t> keys, uint32_t* numbers, Same same, Added added) {
    // The first pass has no branch to mispredict, so its cache misses overlap.
    std::array<uint16_t, kBlock> missed;
    size_t misses = 0;
    const uint32_t* slots = slots_.data();
    const uint64_t no_key = 0;
    const uint64_t* known = keys_.empty() ? &no_key : keys_.data();
    const bool any = !keys_.empty();
    const int bits = bits_;
    for (size_t i = 0; i < keys.size(); ++i) {
      const uint32_t number = slots[Home(keys[i], bits)] & ~kEmpty;
      numbers[i] = number;
      missed[misses] = static_cast<uint16_t>(i);
      const bool unlike = !any || !same(i, number);
      const bool other_key = known[number] != keys[i];
      misses += unlike | other_key;
    }
    for (const uint16_t i : std::span(missed).first(misses)) {
      size_t slot = Home(keys[i], bits_);
      while (slots_[slot] != kEmpty && !(keys_[slots_[slot]] == keys[i] && same(i, slots_[slot]))) {
        slot = After(slot);
      }
      numbers[i] = slots_[slot];
      if (numbers[i] != kEmpty) continue;
      numbers[i] = size();
      Add(keys[i], slot);
      added(i);
    }
  }

  /// Also gives back its memory.
  void Clear() { *this = KeyNumbering(); }

 private:
  static constexpr uint32_t kEmpty = 1U << 31;

  static size_t Home(uint64_t key, int bits) {
    return (key ^ key >> 32) * 0x9E3779B97F4A7C15 >> (64 - bits);
  }
  size_t After(size_t slot) const { return (slot + 1) & (slots_.size() - 1); }

  void Add(uint64_t key, size_t slot) {
    slots_[slot] = size();
    keys_.push_back(key);
    if (keys_.size() * 4 <= slots_.size()) return;
    slots_.assign(size_t{1} << ++bits_, kEmpty);
    for (uint32_t number = 0; number < size(); ++number) {
      size_t place = Home(keys_[number], bits_);
      while (slots_[place] != kEmpty) place = After(place);
      slots_[place] = number;
    }
  }

  int bits_ = 10;
  std::vector<uint32_t> slots_ = std::vector<uint32_t>(size_t{1} << bits_, kEmpty);
  std::vector<uint64_t> keys_;
};

}  // namespace tenon
