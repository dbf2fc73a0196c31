#include "runtime/transforms/join/partner_search.h"

#include <algorithm>

namespace tenon {
namespace {

/// Trying this many rows of a key costs less than searching them.
constexpr int64_t kFewRows = 8;

/// A key's group is the position of its first row.
void AppendGroups(const RowStore& rows, std::span<const RowId> firsts,
                  std::vector<uint32_t>& groups) {
  for (const RowId id : firsts) {
    groups.push_back(id == kNoRow ? RangeIndex::kNoGroup : rows.Position(id));
  }
}

bool HasLargeGroup(std::span<const uint32_t> groups) {
  std::vector<uint8_t> sizes(groups.size());
  return std::ranges::any_of(groups, [&](uint32_t group) {
    return group != RangeIndex::kNoGroup && ++sizes[group] > kFewRows;
  });
}

}  // namespace

Result<std::shared_ptr<const HeldSide>> HeldSide::Build(std::vector<Batch> rows, int side,
                                                        const KeySpec& key,
                                                        const Inequalities& inequalities,
                                                        int threads) {
  ARROW_ASSIGN_OR_RAISE(JoinTable built, JoinTable::Build(std::move(rows), key,
                                                          JoinTable::Order::kFirstToLast, threads));
  auto held = std::make_shared<HeldSide>(std::move(built));
  const JoinTable& table = held->table;
  if (inequalities.empty() || table.repeated() == kNoRow) return held;

  std::vector<uint32_t> groups;
  std::vector<RowId> firsts;
  for (const Batch& batch : table.rows().batches()) {
    ARROW_ASSIGN_OR_RAISE(const Keys keys, Keys::Encode(key, batch));
    table.Find(keys, firsts);
    AppendGroups(table.rows(), firsts, groups);
  }
  if (!HasLargeGroup(groups)) return held;
  std::vector<Batch> bounds;
  for (const Batch& batch : table.rows().batches()) {
    ARROW_ASSIGN_OR_RAISE(bounds.emplace_back(), inequalities.BoundsOf(side, batch));
  }
  ARROW_ASSIGN_OR_RAISE(held->ranges,
                        RangeIndex::Build(inequalities, side, bounds, groups, threads));
  return held;
}

Status PartnerSearch::Narrow(const Batch& batch) {
  if (!held_.ranges) return Status::OK();
  kind_ = Kind::kRanges;
  std::vector<uint32_t> groups;
  groups.reserve(found_.size());
  AppendGroups(held_.table.rows(), found_, groups);
  ARROW_ASSIGN_OR_RAISE(const Batch bounds, inequalities_.BoundsOf(streamed_, batch));
  return held_.ranges->Start(bounds, groups, searches_);
}

}  // namespace tenon
