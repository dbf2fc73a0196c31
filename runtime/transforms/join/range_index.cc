#include "runtime/transforms/join/range_index.h"

#include <arrow/type.h>

#include <algorithm>
#include <tuple>

#include "runtime/base/parallel.h"
#include "runtime/values/columns.h"
#include "runtime/values/types.h"

namespace tenon {
namespace {

bool FitsCode(const arrow::DataType& type) {
  if (type.id() == arrow::Type::DECIMAL128) return DigitsOf(type).precision <= 18;
  return arrow::is_primitive(type.id());
}

struct CodedRow {
  uint32_t group;
  RowId row;
  int64_t first;
  int64_t second;

  /// A search goes backward, and so finds rows that tie in their order.
  bool operator<(const CodedRow& other) const {
    return std::tie(group, first, other.row) < std::tie(other.group, other.first, row);
  }
};

Status SortCoded(std::span<CodedRow> entries, int threads) {
  if (threads == 1 || entries.size() < kMaxBatchRows) {
    std::sort(entries.begin(), entries.end());
    return Status::OK();
  }
  const size_t middle = entries.size() / threads * (threads / 2);
  std::nth_element(entries.begin(), entries.begin() + middle, entries.end());
  return ParallelFor(2, 2, [&](int half) {
    return half == 0 ? SortCoded(entries.first(middle), threads / 2)
                     : SortCoded(entries.subspan(middle), threads - threads / 2);
  });
}

}  // namespace

Result<std::unique_ptr<RangeIndex>> RangeIndex::Build(const Inequalities& inequalities, int side,
                                                      const std::vector<Batch>& bounds,
                                                      std::span<const uint32_t> groups,
                                                      int threads) {
  std::unique_ptr<RangeIndex> index(new RangeIndex(inequalities, side));
  for (size_t which = 0; which < inequalities.chosen.size(); ++which) {
    if (!FitsCode(*inequalities.chosen[which].type)) {
      ARROW_RETURN_NOT_OK(index->Rank(which, bounds));
    }
  }
  std::vector<CodedRow> entries;
  entries.reserve(groups.size());
  index->heads_.resize(groups.size());
  for (size_t batch = 0; batch < bounds.size(); ++batch) {
    std::vector<uint32_t> own(groups.begin(), groups.begin() + bounds[batch].rows);
    groups = groups.subspan(own.size());
    ARROW_ASSIGN_OR_RAISE(const auto firsts, index->Encode(0, bounds[batch], /*held=*/true, own));
    ARROW_ASSIGN_OR_RAISE(const auto seconds, index->Encode(1, bounds[batch], /*held=*/true, own));
    for (size_t row = 0; row < own.size(); ++row) {
      if (own[row] == kNoGroup) continue;
      entries.push_back({own[row], MakeRowId(batch, row), firsts[row], seconds[row]});
    }
  }
  ARROW_RETURN_NOT_OK(SortCoded(entries, threads));

  size_t places = 1 + entries.size();
  for (size_t i = 0; i < entries.size(); ++i) {
    places += static_cast<size_t>(i == 0 || entries[i].group != entries[i - 1].group);
  }
  index->firsts_.resize(places);
  index->nodes_.resize(places);
  uint32_t at = 1;
  for (const CodedRow& entry : entries) {
    uint32_t& head = index->heads_[entry.group];
    if (head == 0) head = at++;
    ++index->firsts_[head];
    index->firsts_[at] = entry.first;
    index->nodes_[at++] = {entry.second, entry.row};
  }
  for (const uint32_t head : index->heads_) {
    if (head != 0) index->LinkGroup(head);
  }
  return index;
}

Status RangeIndex::Rank(size_t which, const std::vector<Batch>& bounds) {
  Ranks& ranks = ranks_[which].emplace();
  for (const Batch& batch : bounds) {
    ARROW_ASSIGN_OR_RAISE(Moments values,
                          Moments::Of(batch.columns[2 * which], inequalities_.chosen[which].type));
    for (int64_t row = 0; row < batch.rows; ++row) {
      if (const auto value = values[row]) ranks.values.push_back(*value);
    }
    ranks.owners.push_back(std::move(values));
  }
  std::ranges::sort(ranks.values);
  ranks.values.erase(std::ranges::unique(ranks.values).begin(), ranks.values.end());
  ranks.values.shrink_to_fit();
  return Status::OK();
}

Result<std::vector<int64_t>> RangeIndex::Encode(size_t which, const Batch& bounds, bool held,
                                                std::span<uint32_t> groups) const {
  std::vector<int64_t> codes(bounds.rows, held ? INT64_MIN : INT64_MAX);
  if (which >= inequalities_.chosen.size()) return codes;
  const Inequality& inequality = inequalities_.chosen[which];
  ARROW_ASSIGN_OR_RAISE(const Moments values,
                        Moments::Of(bounds.columns[2 * which], inequality.type));
  const Values<bool> exempt(*bounds.columns[2 * which + 1]);
  const std::optional<Ranks>& ranks = ranks_[which];
  for (int64_t row = 0; row < bounds.rows; ++row) {
    if (exempt[row] || groups[row] == kNoGroup) continue;
    const std::optional<OrderedValue> value = values[row];
    if (!value) {
      // It can still match a row that is exempt.
      codes[row] = held ? INT64_MAX : INT64_MIN;
      if (inequality.exemptions[held ? 1 - side_ : side_].empty()) groups[row] = kNoGroup;
      continue;
    }
    auto code = static_cast<int64_t>(value->number);
    if (ranks) {
      // The even codes are for values between the held ones.
      const auto place = std::ranges::lower_bound(ranks->values, *value);
      code = 2 * (place - ranks->values.begin()) +
             static_cast<int64_t>(place != ranks->values.end() && *place == *value);
    }
    if (inequality.lower_side != side_) code = ~code;
    codes[row] = code - static_cast<int64_t>(!held && inequality.strict && code > INT64_MIN);
  }
  return codes;
}

void RangeIndex::LinkGroup(uint32_t head) {
  nodes_[head].lower = nodes_[head].jump = head;
  for (uint32_t at = head + 1; at <= head + firsts_[head]; ++at) {
    uint32_t lower = at - 1;
    while (lower != head && nodes_[lower].second >= nodes_[at].second) lower = nodes_[lower].lower;
    // Two jumps of one length make one of twice that, as in a skew-binary list.
    const Link& below = nodes_[lower];
    const Link& far = nodes_[below.jump];
    const bool doubles = below.depth - far.depth == far.depth - nodes_[far.jump].depth;
    nodes_[at].lower = lower;
    nodes_[at].jump = doubles ? far.jump : lower;
    nodes_[at].depth = below.depth + 1;
  }
}

Status RangeIndex::Start(const Batch& bounds, std::span<const uint32_t> groups,
                         std::vector<Search>& searches) const {
  constexpr size_t kAtOnce = 32;
  std::vector<uint32_t> own(groups.begin(), groups.end());
  ARROW_ASSIGN_OR_RAISE(const auto firsts, Encode(0, bounds, /*held=*/false, own));
  ARROW_ASSIGN_OR_RAISE(const auto seconds, Encode(1, bounds, /*held=*/false, own));
  searches.resize(own.size());
  // The binary searches go step by step together, so that their cache misses overlap.
  for (size_t start = 0; start < own.size(); start += kAtOnce) {
    const size_t count = std::min(kAtOnce, own.size() - start);
    Search* const some = &searches[start];
    std::array<uint32_t, kAtOnce> left{};
    for (size_t i = 0; i < count; ++i) {
      const uint32_t head = own[start + i] < heads_.size() ? heads_[own[start + i]] : 0;
      some[i] = {head, seconds[start + i]};
      left[i] = firsts_[head] + 1;
    }
    for (uint32_t longest = std::ranges::max(left); longest > 1; longest -= longest / 2) {
      for (size_t i = 0; i < count; ++i) {
        const uint32_t half = left[i] / 2;
        some[i].at +=
            half & -static_cast<uint32_t>(firsts_[some[i].at + half] <= firsts[start + i]);
        left[i] -= half;
      }
    }
  }
  return Status::OK();
}

int64_t RangeIndex::bytes() const {
  size_t bytes =
      heads_.size() * sizeof(uint32_t) + nodes_.size() * (sizeof(Link) + sizeof(int64_t));
  for (const std::optional<Ranks>& ranks : ranks_) {
    if (ranks) bytes += ranks->values.size() * sizeof(OrderedValue);
  }
  return static_cast<int64_t>(bytes);
}

}  // namespace tenon
