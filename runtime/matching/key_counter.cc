#include "runtime/matching/key_counter.h"

#include <arrow/type.h>
#include <arrow/type_traits.h>

#include <algorithm>
#include <functional>

#include "runtime/keys/keys.h"
#include "runtime/values/columns.h"
#include "runtime/values/format.h"
#include "runtime/values/numeric.h"
#include "runtime/values/types.h"

namespace tenon::matching {
namespace {

constexpr uint32_t kSamplesToBeSure = 8;
constexpr size_t kSlots = 1024;
constexpr size_t kSlotsTried = 8;
constexpr size_t kKeysGiven = 8;

uint64_t HashValue(const arrow::Array& column, int64_t row) {
  constexpr std::hash<std::string_view> kHash;
  if (column.IsNull(row)) return 0x9E3779B97F4A7C15;
  const arrow::Type::type id = column.type()->storage_id();
  if (id == arrow::Type::INT64) return Values<uint64_t>(column)[row];
  if (id == arrow::Type::BOOL) return Values<bool>(column)[row] ? 1 : 0;
  if (IsNumeric(*column.type())) {
    const Int128 rank = Values<Numeric>(column)[row].Rank();
    return static_cast<uint64_t>(rank ^ rank >> 64);
  }
  if (arrow::is_binary_like(id)) return kHash(Values<std::string_view>(column)[row]);
  if (!arrow::is_fixed_width(id)) return kHash(DescribeValue(column, row));
  const size_t width = column.type()->byte_width();
  return kHash({column.data()->GetValues<char>(1, (column.offset() + row) * width), width});
}

}  // namespace

uint64_t HashKey(const KeySpec& key, const Batch& batch, int64_t row) {
  uint64_t hash = 0;
  for (const KeyColumn& part : key) {
    hash = Key{hash + HashValue(*batch.columns[part.column], row), Key::kWord}.Hash();
  }
  return hash;
}

void KeyCounter::Add(const KeySpec& key, const arrow::Schema& schema, const Batch& batch) {
  if (key.empty() || batch.rows == 0) return;
  if (slots_.empty()) {
    slots_.resize(kSlots);
    stride_ = (batch.rows + samples_ - 1) / samples_;
  }
  for (; next_ < batch.rows; Advance()) {
    if (left_-- == 0) {
      stride_ *= 2;
      left_ = samples_;
    }
    Slot& slot = SlotOf(HashKey(key, batch, next_));
    slot.rows += stride_;
    ++slot.samples;
    if (slot.name != 0 || !IsSure(slot)) continue;
    names_.push_back(DescribeKey(key, schema, batch, next_));
    slot.name = names_.size();
  }
  start_ -= batch.rows;
  next_ -= batch.rows;
}

/// A fixed place in each stride would go wrong on keys that come round in turn.
void KeyCounter::Advance() {
  random_ = random_ * 6364136223846793005 + 1442695040888963407;
  start_ += stride_;
  next_ = start_ + static_cast<int64_t>(static_cast<__uint128_t>(random_) * stride_ >> 64);
}

/// Where there is no room, the key that was seen least makes way.
KeyCounter::Slot& KeyCounter::SlotOf(uint64_t hash) {
  Slot* least = &slots_[hash % kSlots];
  for (size_t i = 0; i < kSlotsTried && least->samples > 0; ++i) {
    Slot& slot = slots_[(hash + i) % kSlots];
    if (slot.hash == hash) return slot;
    if (slot.samples < least->samples) least = &slot;
  }
  return *least = {.hash = hash};
}

bool KeyCounter::IsSure(const Slot& slot) const {
  return slot.samples >= (stride_ == 1 ? 2 : kSamplesToBeSure);
}

std::vector<KeyCounter::Count> KeyCounter::Hottest() const {
  if (names_.empty()) return {};
  std::vector<const Slot*> sure;
  for (const Slot& slot : slots_) {
    if (IsSure(slot)) sure.push_back(&slot);
  }
  std::ranges::sort(sure, {}, [](const Slot* slot) { return std::pair(-slot->rows, slot->name); });
  sure.resize(std::min(sure.size(), kKeysGiven));
  std::vector<Count> counts;
  counts.reserve(sure.size());
  for (const Slot* slot : sure) counts.push_back({names_[slot->name - 1], slot->rows, stride_ > 1});
  return counts;
}

}  // namespace tenon::matching
