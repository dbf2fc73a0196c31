#include "runtime/transforms/database/candidate_index.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <utility>

#include "runtime/base/names.h"
#include "runtime/expression/like.h"
#include "runtime/values/cast.h"
#include "runtime/values/columns.h"

namespace tenon {
namespace {

using Op = RowCondition::Op;

constexpr size_t kLeafEntries = 8;

std::vector<SortColumn> ByOnlyColumn() { return {{0}}; }

/// Gives each row's place in `sorted`, by its position in `rows`.
std::vector<uint32_t> PlacesIn(const std::vector<RowId>& sorted, const RowStore& rows) {
  std::vector<uint32_t> places(sorted.size());
  for (uint32_t place = 0; place < sorted.size(); ++place)
    places[rows.Position(sorted[place])] = place;
  return places;
}

}  // namespace

/// Finds the matches of one batch's rows.
class CandidateIndex::Search {
 public:
  explicit Search(const CandidateIndex& index)
      : index_(index), conditions_(index.rules_.conditions), wanted_(conditions_.size()) {}

  Status Load(const Batch& batch) {
    for (const RowCondition& condition : conditions_) {
      ARROW_ASSIGN_OR_RAISE(Column values,
                            CastToOrder(batch.columns[condition.input_column], condition.type));
      keys_.emplace_back(ByOnlyColumn(), Batch{batch.rows, {values}});
      values_.push_back(std::move(values));
    }
    return Status::OK();
  }

  /// Gives the first match among a key's entries.
  RowId Run(int64_t row, Range group) {
    row_ = row;
    group_ = group;
    best_ = kNoRow;
    best_rank_ = UINT32_MAX;
    matches_ = 0;
    for (size_t i = 0; i < conditions_.size(); ++i) {
      if (values_[i]->IsNull(row)) return kNoRow;
      wanted_[i] = Wanted(i);
    }
    // The lowest node that has the whole group under it.
    const size_t first = index_.leaves_ + group.begin / kLeafEntries;
    const size_t last = index_.leaves_ + (group.end - 1) / kLeafEntries;
    const int height = std::bit_width(first ^ last);
    Visit(first >> height, height);
    return best_;
  }

  bool saw_several() const { return matches_ > 1; }
  const Status& status() const { return status_; }

 private:
  /// The ranks that meet a condition; for <>, those that do not.
  Range Wanted(size_t i) const {
    const Ranked& ranked = index_.ranked_[i];
    const auto all = static_cast<uint32_t>(ranked.sorted.size());
    const auto count_below = [&](int limit) {
      const auto below = [&](RowId id) {
        return ranked.keys[BatchOf(id)].Compare(RowOf(id), keys_[i], row_) < limit;
      };
      return static_cast<uint32_t>(std::ranges::partition_point(ranked.sorted, below) -
                                   ranked.sorted.begin());
    };
    switch (conditions_[i].op) {
      case Op::kNotEqual:
        return {count_below(0), count_below(1)};
      case Op::kLess:
        return {0, count_below(0)};
      case Op::kLessOrEqual:
        return {0, count_below(1)};
      case Op::kGreater:
        return {count_below(1), all};
      case Op::kGreaterOrEqual:
        return {count_below(0), all};
      default:
        return {0, all};
    }
  }

  bool MayMeet(size_t i, Range ranks) const {
    const Range wanted = wanted_[i];
    if (conditions_[i].op == Op::kNotEqual)
      return ranks.begin < wanted.begin || ranks.end > wanted.end;
    return ranks.begin < wanted.end && ranks.end > wanted.begin;
  }

  bool MayMatter(uint32_t rank) const {
    return rank < best_rank_ || (index_.rules_.seek_second && matches_ < 2);
  }

  void Visit(size_t node, int height) {
    const size_t begin = ((node << height) - index_.leaves_) * kLeafEntries;
    const size_t end = begin + (kLeafEntries << height);
    const Range* ranks = &index_.tree_[node * index_.width()];
    if (end <= group_.begin || begin >= group_.end || !MayMatter(ranks[0].begin)) return;
    for (size_t i = 0; i < conditions_.size(); ++i) {
      if (!MayMeet(i, ranks[1 + i])) return;
    }
    if (height == 0) {
      for (size_t entry = std::max<size_t>(begin, group_.begin);
           entry < std::min<size_t>(end, group_.end); ++entry)
        Try(entry);
      return;
    }
    const auto lowest = [&](size_t child) { return index_.tree_[child * index_.width()].begin; };
    const size_t better = lowest(2 * node) <= lowest(2 * node + 1) ? 2 * node : 2 * node + 1;
    Visit(better, height - 1);
    Visit(better ^ 1, height - 1);
  }

  void Try(size_t entry) {
    const uint32_t* ranks = &index_.ranks_[entry * index_.width()];
    const RowId id = index_.entries_[entry];
    if (!MayMatter(ranks[0])) return;
    for (size_t i = 0; i < conditions_.size(); ++i) {
      if (!MayMeet(i, {ranks[1 + i], ranks[1 + i] + 1})) return;
      if (conditions_[i].op == Op::kLike && !IsLike(i, id)) return;
    }
    ++matches_;
    if (ranks[0] > best_rank_) return;
    best_ = id;
    best_rank_ = ranks[0];
  }

  bool IsLike(size_t i, RowId id) {
    using Texts = Values<std::string_view>;
    const std::string_view text =
        Texts(*index_.ranked_[i].values.batches()[BatchOf(id)].columns[0])[RowOf(id)];
    const std::string_view pattern = Texts(*values_[i])[row_];
    const std::optional<bool> like = expression::Like(text, pattern, "\\");
    if (!like)
      status_ = Status::Invalid("the pattern ", Quote(pattern), " ends in a \\; write two for one");
    return like.value_or(false);
  }

  const CandidateIndex& index_;
  const std::vector<RowCondition>& conditions_;
  std::vector<Column> values_;
  std::vector<SortKeys> keys_;
  Status status_;

  int64_t row_ = 0;
  Range group_;
  std::vector<Range> wanted_;
  RowId best_ = kNoRow;
  uint32_t best_rank_ = 0;
  int matches_ = 0;
};

Result<std::shared_ptr<const Cache>> CandidateIndex::Build(const Rules& rules,
                                                           std::vector<Batch> rows, int threads) {
  ARROW_ASSIGN_OR_RAISE(JoinTable table, JoinTable::Build(std::move(rows), rules.table_key,
                                                          JoinTable::Order::kFirstToLast, threads));
  const bool chooses = table.repeated() != kNoRow || !rules.conditions.empty();
  auto index = std::make_shared<CandidateIndex>(rules, std::move(table));
  if (chooses && index->rows().rows() > 0) ARROW_RETURN_NOT_OK(index->Arrange());
  return index;
}

Result<std::vector<uint32_t>> CandidateIndex::Rank(const RowCondition& condition) {
  std::vector<Batch> batches;
  std::vector<SortKeys> keys;
  for (const Batch& batch : rows().batches()) {
    ARROW_ASSIGN_OR_RAISE(Column values,
                          CastToOrder(batch.columns[condition.table_column], condition.type));
    batches.push_back({batch.rows, {std::move(values)}});
    keys.emplace_back(ByOnlyColumn(), batches.back());
  }
  RowStore values(std::move(batches));
  std::vector<RowId> sorted = SortRows(ByOnlyColumn(), values);
  std::vector<uint32_t> places = PlacesIn(sorted, values);
  ranked_.push_back({std::move(values), std::move(keys), std::move(sorted)});
  return places;
}

Status CandidateIndex::Arrange() {
  const std::vector<RowId> in_order = SortRows(rules_.order, rows());
  std::vector<std::vector<uint32_t>> ranks = {PlacesIn(in_order, rows())};
  for (const RowCondition& condition : rules_.conditions) {
    ARROW_ASSIGN_OR_RAISE(std::vector<uint32_t> places, Rank(condition));
    ranks.push_back(std::move(places));
  }

  // A counting sort by key, of rows that are already sorted by what the first condition tests.
  std::vector<RowId> heads;
  std::vector<RowId> found;
  for (const Batch& batch : rows().batches()) {
    ARROW_ASSIGN_OR_RAISE(const Keys keys, Keys::Encode(rules_.table_key, batch));
    table_.Find(keys, found);
    heads.insert(heads.end(), found.begin(), found.end());
  }
  groups_.resize(heads.size());
  for (RowId head : heads) {
    if (head != kNoRow) ++groups_[rows().Position(head)].end;
  }
  uint32_t count = 0;
  for (Range& group : groups_) {
    group.begin = count;
    count += std::exchange(group.end, count);
  }
  entries_.resize(count);
  ranks_.resize(count * width());
  for (RowId id : ranked_.empty() ? in_order : ranked_.front().sorted) {
    const int64_t position = rows().Position(id);
    if (heads[position] == kNoRow) continue;
    const uint32_t entry = groups_[rows().Position(heads[position])].end++;
    entries_[entry] = id;
    for (size_t i = 0; i < width(); ++i) ranks_[entry * width() + i] = ranks[i][position];
  }
  if (!ranked_.empty()) GrowTree();
  return Status::OK();
}

void CandidateIndex::GrowTree() {
  leaves_ = std::bit_ceil((entries_.size() + kLeafEntries - 1) / kLeafEntries);
  tree_.assign(2 * leaves_ * width(), {UINT32_MAX, 0});
  const auto widen = [&](size_t node, size_t i, Range by) {
    Range& range = tree_[node * width() + i];
    range = {std::min(range.begin, by.begin), std::max(range.end, by.end)};
  };
  for (size_t i = 0; i < width(); ++i) {
    for (size_t entry = 0; entry < entries_.size(); ++entry) {
      const uint32_t rank = ranks_[entry * width() + i];
      widen(leaves_ + entry / kLeafEntries, i, {rank, rank + 1});
    }
    for (size_t node = 2 * leaves_ - 1; node > 1; --node)
      widen(node / 2, i, tree_[node * width() + i]);
  }
}

int64_t CandidateIndex::index_bytes() const {
  size_t bytes = (entries_.size() + ranks_.size()) * sizeof(uint32_t) +
                 (groups_.size() + tree_.size()) * sizeof(Range);
  for (const Ranked& ranked : ranked_) {
    bytes += ranked.sorted.size() * sizeof(RowId);
    for (const Batch& batch : ranked.values.batches()) bytes += batch.Bytes();
  }
  return table_.index_bytes() + static_cast<int64_t>(bytes);
}

Result<int64_t> CandidateIndex::Find(const Batch& batch, std::vector<RowId>& found,
                                     std::vector<int64_t>* all_ambiguous) const {
  ARROW_ASSIGN_OR_RAISE(const Keys keys, Keys::Encode(rules_.input_key, batch));
  table_.Find(keys, found);
  if (entries_.empty()) return -1;
  Search search(*this);
  ARROW_RETURN_NOT_OK(search.Load(batch));
  int64_t ambiguous = -1;
  for (int64_t row = 0; row < batch.rows; ++row) {
    if (found[row] == kNoRow) continue;
    const Range group = groups_[rows().Position(found[row])];
    found[row] = ranked_.empty() ? entries_[group.begin] : search.Run(row, group);
    const bool several = ranked_.empty() ? group.end - group.begin > 1 : search.saw_several();
    if (several && ambiguous < 0) ambiguous = row;
    if (several && all_ambiguous != nullptr) all_ambiguous->push_back(row);
  }
  ARROW_RETURN_NOT_OK(search.status());
  return ambiguous;
}

}  // namespace tenon
