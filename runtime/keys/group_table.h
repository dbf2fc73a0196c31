#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "runtime/keys/keys.h"

namespace tenon {

/// Numbers distinct keys 0, 1, 2 and so on, in order of first appearance. Grows as needed.
class GroupTable {
 public:
  /// What a key that matches nothing gets. Keys bound with `nulls_equal` are never such.
  static constexpr uint32_t kNoGroup = UINT32_MAX;

  GroupTable() = default;

  /// Expects this many groups.
  explicit GroupTable(size_t groups) : expected_(groups) {}

  /// Fills `groups` with each key's number, adding new keys.
  void Insert(const Keys& keys, std::vector<uint32_t>& groups);

  /// Fills `groups` with each key's number, or kNoGroup.
  void Find(const Keys& keys, std::vector<uint32_t>& groups) const;

  uint32_t size() const { return size_; }
  int64_t bytes() const;

 private:
  struct Slot {
    uint64_t word = 0;
    uint32_t tag = 0;
    uint32_t group = kNoGroup;
  };

  size_t Locate(const Keys& keys, int64_t row) const;
  void Prefetch(const Keys& keys, int64_t row) const;
  bool WidenArray(const Keys& keys);
  void InsertInArray(const Keys& keys, uint32_t* groups);
  void LeaveArray();
  void InsertWords(const Keys& keys, uint32_t* groups);
  bool IsCrowded(size_t groups) const;
  void Place(const Slot& slot);
  void Grow();

  /// While all keys are integers in a narrow range: the group of each, from `lowest_` on.
  bool in_array_ = true;
  std::vector<uint32_t> array_;
  uint64_t lowest_ = 0;
  size_t expected_ = 0;

  std::vector<Slot> slots_ = std::vector<Slot>(16);
  int shift_ = 60;
  uint32_t size_ = 0;
  std::string long_bytes_;
  std::vector<size_t> long_ends_;  // By group, up to the last one with a long key.
};

}  // namespace tenon
