#include "runtime/stream/state/state_store.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "runtime/stream/state/blocks.h"

namespace tenon {
namespace {

using Scope = Space::Scope;

/// Smaller tables are not worth repacking, nor spilling to make way for others.
constexpr int64_t kSmallBytes = 2 << 20;

Scope ScopeOf(std::string_view full_key) { return static_cast<Scope>(full_key.front()); }

std::string_view WithoutSpace(std::string_view full_key) {
  full_key.remove_prefix(1);
  TakeVarint(full_key);
  TakeVarint(full_key);
  return full_key;
}

void AppendWrite(std::string_view key, const Cell& value, std::string& block) {
  AppendCell(key, block);
  AppendCell(value, block);
}

}  // namespace

// A worker may have two stores for a job, and each epoch's changes need room too.
StateStore::StateStore(Resources& resources, LaneId lane)
    : resources_(resources),
      lane_(lane),
      share_(std::min(resources.memory.limit() / 10 * 3, HotTable::kMostBytes)),
      memory_(resources.memory) {}

std::string_view StateStore::FullKey(Space space, std::string_view key) {
  key_.clear();
  key_.push_back(static_cast<char>(space.scope));
  AppendVarint(space.owner, key_);
  AppendVarint(space.number, key_);
  return key_.append(key);
}

bool StateStore::Saves(std::string_view full_key) const {
  const Scope scope = ScopeOf(full_key);
  return scope == Scope::kGrouped || (scope == Scope::kShared && lane_.lane == 0);
}

Cell StateStore::Get(Space space, std::string_view key) {
  key = FullKey(space, key);
  const uint32_t hash = HotTable::Hash(key);
  if (const HotTable::Entry* entry = hot_.Find(key, hash)) return entry->value();
  if (!cold_) return std::nullopt;
  const Result<bool> found = cold_->Get(key, value_);
  failure_ &= found.status();
  if (!found.ValueOr(false)) return std::nullopt;
  return hot_.Set(key, hash, value_, /*dirty=*/false).value();
}

void StateStore::Put(Space space, std::string_view key, const Cell& value) {
  key = FullKey(space, key);
  if (journal_ && Saves(key)) AppendWrite(key, value, unsaved_);
  hot_.Set(key, HotTable::Hash(key), value, /*dirty=*/true);
}

void StateStore::Prefetch(Space space, std::string_view key) {
  hot_.PrefetchSlot(prefetched_.emplace_back(HotTable::Hash(FullKey(space, key))));
}

void StateStore::FinishPrefetch() {
  for (const uint32_t hash : prefetched_) hot_.PrefetchEntry(hash);
  prefetched_.clear();
}

Status StateStore::TidyNow() {
  ARROW_RETURN_NOT_OK(failure_);
  if (unsaved_.size() >= kBlockBytes) ARROW_RETURN_NOT_OK(SetJournal(journal_));
  const MemoryBudget& budget = resources_.memory;
  const bool crowded = budget.used() > budget.limit() && hot_.bytes() > share_ / 4 + kSmallBytes;
  const int64_t cold_share = cold_ ? share_ / 2 : 0;
  if (!cold_ && hot_.entry_bytes() > 3 * hot_.live_bytes() + kSmallBytes) {
    Repack();
  } else if (crowded || hot_.bytes() > std::max(share_ - cold_share, kSmallBytes)) {
    ARROW_RETURN_NOT_OK(Spill());
  }
  tidy_bytes_ = hot_.bytes();
  memory_.Resize(tidy_bytes_ + cold_share);
  return Status::OK();
}

void StateStore::Repack() {
  HotTable packed;
  hot_.ForEach([&](const HotTable::Entry& entry) {
    if (entry.value()) packed.Set(entry.key(), HotTable::Hash(entry.key()), entry.value(), true);
    return true;
  });
  hot_ = std::move(packed);
}

Status StateStore::Spill() {
  if (!cold_) {
    // RocksDB takes about as much again as its cache, for its code and its compactions.
    ARROW_ASSIGN_OR_RAISE(cold_, ColdStore::Open(resources_.limits.spill_dir, share_ / 4));
  }
  std::vector<const HotTable::Entry*> dirty;
  hot_.ForEach([&](const HotTable::Entry& entry) {
    if (entry.dirty()) dirty.push_back(&entry);
    return true;
  });
  std::ranges::sort(dirty, {}, &HotTable::Entry::key);
  ARROW_RETURN_NOT_OK(cold_->Add(dirty.size(), [&](size_t i) {
    const ColdStore::Write write{dirty[i]->key(), dirty[i]->value()};
    spilled_bytes_ += write.key.size() + (write.value ? write.value->size() : 0);
    return write;
  }));
  hot_ = {};
  return Status::OK();
}

Status StateStore::Visit(std::string_view prefix, const Visitor& visit) {
  if (cold_) {
    ARROW_RETURN_NOT_OK(Spill());
    return cold_->Visit(prefix, visit);
  }
  Status outcome;
  hot_.ForEach([&](const HotTable::Entry& entry) {
    const Cell value = entry.value();
    if (value && entry.key().starts_with(prefix)) outcome = visit(entry.key(), *value);
    return outcome.ok();
  });
  return outcome;
}

Status StateStore::ForEach(Space space, const Visitor& visit) {
  HeldBlocks held(resources_);
  BlockWriter copy(held.Sink());
  ARROW_RETURN_NOT_OK(
      Visit(std::string(FullKey(space, "")), [&](std::string_view key, std::string_view value) {
        AppendWrite(WithoutSpace(key), value, copy.bytes());
        return copy.Check();
      }));
  ARROW_RETURN_NOT_OK(copy.Flush());
  return ForEachBlock(held.Source(), [&](const Block& block) {
    for (std::string_view rest = View(block); !rest.empty();) {
      const std::string_view key = TakeBytes(rest);
      ARROW_RETURN_NOT_OK(visit(key, TakeBytes(rest)));
      ARROW_RETURN_NOT_OK(Tidy());
    }
    return Status::OK();
  });
}

Status StateStore::SetJournal(Journal journal) {
  if (!unsaved_.empty()) failure_ &= journal_(unsaved_);
  unsaved_.clear();
  journal_ = std::move(journal);
  return failure_;
}

Status StateStore::SaveWhole(const Journal& journal) {
  BlockWriter whole([&](const Block& block) { return journal(View(block)); });
  ARROW_RETURN_NOT_OK(Visit("", [&](std::string_view key, std::string_view value) {
    if (Saves(key)) AppendWrite(key, value, whole.bytes());
    return whole.Check();
  }));
  return whole.Flush();
}

Status StateStore::Load(std::string_view block) {
  while (!block.empty()) {
    const std::string_view key = TakeBytes(block);
    const Cell value = TakeCell(block);
    if (ScopeOf(key) == Scope::kShared ||
        LaneId::Of(WithoutSpace(key), lane_.lanes) == lane_.lane) {
      hot_.Set(key, HotTable::Hash(key), value, /*dirty=*/true);
    }
  }
  return Tidy();
}

}  // namespace tenon
