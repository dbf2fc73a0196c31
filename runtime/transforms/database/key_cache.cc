#include "runtime/transforms/database/key_cache.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <ranges>
#include <span>
#include <utility>

namespace tenon {
namespace {

/// The cache makes way in parts of about this share of itself.
constexpr int kGenerations = 4;

/// About what a page takes besides its rows, and what a key takes besides its own bytes.
constexpr int64_t kPageBytes = 2048;
constexpr int64_t kKeyBytes = 64;

void ListRows(const JoinTable& table, RowId first, std::vector<RowId>& ids) {
  for (RowId id = first; id != kNoRow; id = table.Next(id)) ids.push_back(id);
}

Status GatherRows(const RowStore& rows, std::span<const RowId> ids, const sql::RowSink& take) {
  while (!ids.empty()) {
    const size_t count = rows.Fitting(ids.first(std::min<size_t>(ids.size(), kMaxBatchRows)));
    ARROW_ASSIGN_OR_RAISE(Batch batch, rows.Gather(ids.first(count)));
    ARROW_RETURN_NOT_OK(take(std::move(batch)));
    ids = ids.subspan(count);
  }
  return Status::OK();
}

}  // namespace

Result<Batch> FindKnown(const JoinTable& table, const KeySpec& input_key, const Batch& keys,
                        const sql::RowSink& take) {
  ARROW_ASSIGN_OR_RAISE(const Keys encoded, Keys::Encode(input_key, keys));
  std::vector<RowId> firsts;
  table.Find(encoded, firsts);
  std::vector<RowId> ids;
  std::vector<uint32_t> unknown;
  for (uint32_t key = 0; key < keys.rows; ++key) {
    if (firsts[key] == kNoRow) unknown.push_back(key);
    ListRows(table, firsts[key], ids);
  }
  ARROW_RETURN_NOT_OK(GatherRows(table.rows(), ids, take));
  return Take(keys, unknown);
}

KeyCache::KeyCache(KeySpec input_key, KeySpec rows_key, Bounds bounds, MemoryBudget& memory)
    : input_key_(std::move(input_key)),
      rows_key_(std::move(rows_key)),
      bounds_(bounds),
      most_bytes_(memory.limit() / 2),
      memory_(memory),
      reclaimer_(memory.AddReclaimer([this](int64_t wanted) {
        const std::scoped_lock lock(mutex_);
        int64_t freed = 0;
        while (freed < wanted && !generations_.empty()) freed += DropOldest();
        return freed;
      })) {}

bool KeyCache::Expired(const Generation& generation) const {
  return bounds_.age && Clock::now() - generation.born >= *bounds_.age;
}

bool KeyCache::Closed(const Generation& generation) const {
  return generation.bytes >= most_bytes_ / kGenerations ||
         (bounds_.rows && generation.rows >= *bounds_.rows / kGenerations) ||
         (bounds_.age && Clock::now() - generation.born >= *bounds_.age / kGenerations);
}

int64_t KeyCache::DropOldest() {
  const int64_t freed = generations_.front().bytes;
  rows_ -= generations_.front().rows;
  bytes_ -= freed;
  generations_.pop_front();
  return freed;
}

void KeyCache::MakeRoom(int64_t rows, int64_t bytes) {
  while (!generations_.empty() && (Expired(generations_.front()) || bytes_ + bytes > most_bytes_ ||
                                   rows_ + rows > bounds_.rows.value_or(INT64_MAX))) {
    DropOldest();
  }
  if (generations_.empty() || Closed(generations_.back())) generations_.emplace_back();
}

Result<Batch> KeyCache::Find(const Batch& keys, const sql::RowSink& take) const {
  ARROW_ASSIGN_OR_RAISE(const Keys encoded, Keys::Encode(input_key_, keys));
  std::vector<bool> known(keys.rows);
  std::map<std::shared_ptr<const Page>, std::vector<RowId>> by_page;
  {
    const std::shared_lock lock(mutex_);
    std::vector<uint32_t> numbers;
    for (const Generation& generation : std::views::reverse(generations_)) {
      if (Expired(generation)) break;
      generation.keys.Find(encoded, numbers);
      for (int64_t key = 0; key < keys.rows; ++key) {
        if (known[key] || numbers[key] == GroupTable::kNoGroup) continue;
        known[key] = true;
        const auto [page, first] = generation.entries[numbers[key]];
        ListRows(generation.pages[page]->rows, first, by_page[generation.pages[page]]);
      }
    }
  }
  // `take` may reserve memory, and so must run without the lock.
  for (const auto& [page, ids] : by_page)
    ARROW_RETURN_NOT_OK(GatherRows(page->rows.rows(), ids, take));
  std::vector<uint32_t> unknown;
  for (uint32_t key = 0; key < keys.rows; ++key) {
    if (!known[key]) unknown.push_back(key);
  }
  return Take(keys, unknown);
}

Status KeyCache::Admit(const Batch& keys, std::vector<Batch> rows) {
  ARROW_ASSIGN_OR_RAISE(JoinTable table, JoinTable::Build(std::move(rows), rows_key_,
                                                          JoinTable::Order::kFirstToLast, 1));
  ARROW_ASSIGN_OR_RAISE(const Keys encoded, Keys::Encode(input_key_, keys));
  std::vector<RowId> firsts;
  table.Find(encoded, firsts);

  std::vector<RowId> ids;
  int64_t weight = 0;
  for (int64_t key = 0; key < keys.rows; ++key) {
    const size_t before = ids.size();
    ListRows(table, firsts[key], ids);
    weight += std::max<int64_t>(1, std::ssize(ids) - before);
    if (weight <= bounds_.rows.value_or(INT64_MAX)) continue;
    if (key == 0) return Status::OK();
    Coalescer fitting;
    ARROW_RETURN_NOT_OK(GatherRows(table.rows(), std::span(ids).first(before),
                                   [&](Batch batch) { return fitting.Add(std::move(batch)); }));
    ARROW_ASSIGN_OR_RAISE(std::vector<Batch> fewer, fitting.Take());
    return Admit(keys.Slice(0, key), std::move(fewer));
  }

  int64_t bytes = kPageBytes + table.index_bytes() + keys.Bytes() + kKeyBytes * keys.rows;
  for (const Batch& batch : table.rows().batches()) bytes += batch.Footprint();
  Reservation memory(memory_);
  if (bytes > most_bytes_ || !memory.TryResize(bytes)) return Status::OK();
  auto page = std::make_shared<const Page>(std::move(table), std::move(memory));

  const std::scoped_lock lock(mutex_);
  MakeRoom(weight, bytes);
  Generation& newest = generations_.back();
  std::vector<uint32_t> numbers;
  newest.keys.Insert(encoded, numbers);
  newest.entries.resize(newest.keys.size());
  for (int64_t key = 0; key < keys.rows; ++key) {
    newest.entries[numbers[key]] = {static_cast<uint32_t>(newest.pages.size()), firsts[key]};
  }
  newest.pages.push_back(std::move(page));
  newest.rows += weight;
  newest.bytes += bytes;
  rows_ += weight;
  bytes_ += bytes;
  return Status::OK();
}

}  // namespace tenon
