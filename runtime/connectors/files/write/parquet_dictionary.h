#pragma once

#include <cstdint>
#include <vector>

namespace tenon {

/// Numbers distinct 64-bit keys from 0, in order of first sight. Kept sparse, so that a look-up
/// seldom takes a second step.
class KeyNumbering {
 public:
  KeyNumbering() { Clear(); }

  uint32_t size() const { return static_cast<uint32_t>(keys_.size()); }
  int64_t bytes() const {
    return std::ssize(slots_) * sizeof(uint32_t) + size() * sizeof(uint64_t);
  }

  /// Gives the number of an equal key for which `same(number)` holds, or else adds the key.
  template <class Same>
  uint32_t Number(uint64_t key, Same same) {
    for (size_t slot = Home(key);; slot = (slot + 1) & (slots_.size() - 1)) {
      const uint32_t number = slots_[slot];
      if (number == kEmpty) [[unlikely]] {
        return Add(key, slot);
      }
      if (keys_[number] == key && same(number)) return number;
    }
  }

  /// Keeps its size, since the next keys are likely to be as many.
  void Clear() {
    keys_.clear();
    slots_.assign(size_t{1} << bits_, kEmpty);
  }

 private:
  static constexpr uint32_t kEmpty = UINT32_MAX;

  size_t Home(uint64_t key) const { return (key ^ key >> 32) * 0x9E3779B97F4A7C15 >> (64 - bits_); }

  [[gnu::noinline]] uint32_t Add(uint64_t key, size_t slot) {
    slots_[slot] = size();
    keys_.push_back(key);
    if (keys_.size() * 4 > slots_.size()) {
      slots_.assign(size_t{1} << ++bits_, kEmpty);
      for (uint32_t number = 0; number < size(); ++number) {
        size_t place = Home(keys_[number]);
        while (slots_[place] != kEmpty) place = (place + 1) & (slots_.size() - 1);
        slots_[place] = number;
      }
    }
    return size() - 1;
  }

  int bits_ = 10;
  std::vector<uint32_t> slots_;
  std::vector<uint64_t> keys_;
};

}  // namespace tenon
