#include "runtime/transforms/lookup/lookup_table.h"

#include <arrow/type.h>
#include <algorithm>
#include <array>

namespace tenon {

constexpr int64_t kSearchesAtOnce = 32;

Status LookupRule::NoteDuplicate(const Batch& batch, int64_t row, Context& context) const {
  KeySpec shown = lookup_key;
  if (as_of) shown.push_back({as_of->lookup_column});
  const std::string problem =
      "the lookup has duplicate keys, such as " + DescribeKey(shown, *lookup, batch, row);
  if (on_duplicate == v1::ON_DUPLICATE_FAIL) {
    return Status::Invalid(problem, "; deduplicate it, or set 'on_duplicate' to first or last");
  }
  context.warnings.emplace(
      "duplicate",
      problem + "; the " + (first_wins() ? "first" : "last") + " row of each counts" +
          (ordered ? "" : ", but the lookup's rows have no promised order; sort them first"));
  return Status::OK();
}

Result<std::shared_ptr<const LookupTable>> LookupTable::Build(const LookupRule& rule,
                                                              std::vector<Batch> rows, int threads,
                                                              Context& context) {
  const auto order =
      rule.first_wins() ? JoinTable::Order::kFirstToLast : JoinTable::Order::kLastToFirst;
  ARROW_ASSIGN_OR_RAISE(JoinTable index,
                        JoinTable::Build(std::move(rows), rule.lookup_key, order, threads));
  auto table = std::make_shared<LookupTable>(rule, std::move(index));
  if (rule.as_of) {
    ARROW_RETURN_NOT_OK(table->SortByMoment(*rule.as_of, context));
  } else if (const RowId repeated = table->table_.repeated(); repeated != kNoRow) {
    ARROW_RETURN_NOT_OK(
        rule.NoteDuplicate(table->rows().batches()[BatchOf(repeated)], RowOf(repeated), context));
  }
  return table;
}

Status LookupTable::SortByMoment(const LookupRule::AsOf& as_of, Context& context) {
  const std::vector<Batch>& batches = rows().batches();
  for (const Batch& batch : batches) {
    ARROW_ASSIGN_OR_RAISE(moments_.emplace_back(),
                          Moments::Of(batch.columns[as_of.lookup_column], as_of.type));
  }
  series_starts_.resize(rows().rows());
  RowId repeated = kNoRow;
  std::vector<RowId> firsts;
  std::vector<RowId> series;
  const auto moment_of = [this](RowId id) { return MomentOf(id); };
  for (size_t batch = 0; batch < batches.size(); ++batch) {
    ARROW_RETURN_NOT_OK(context.CheckCancelled());
    ARROW_ASSIGN_OR_RAISE(const Keys keys, Keys::Encode(rule_.lookup_key, batches[batch]));
    table_.Find(keys, firsts);
    for (size_t row = 0; row < firsts.size(); ++row) {
      if (firsts[row] != MakeRowId(batch, row)) continue;
      series.clear();
      for (RowId id = firsts[row]; id != kNoRow; id = table_.Next(id)) {
        if (MomentOf(id)) series.push_back(id);
      }
      // The chain has the winner of equal moments first, and both steps keep it so.
      std::ranges::stable_sort(series, {}, moment_of);
      if (const auto twin = std::ranges::adjacent_find(series, {}, moment_of);
          twin != series.end()) {
        repeated = *twin;
        series.erase(std::ranges::unique(series, {}, moment_of).begin(), series.end());
      }
      series_starts_[rows().Position(firsts[row])] = series_.size();
      series_.push_back(series.size());
      series_.insert(series_.end(), series.begin(), series.end());
    }
  }
  if (!arrow::is_binary_like(as_of.type->id())) NumberSeries();
  if (repeated == kNoRow) return Status::OK();
  return rule_.NoteDuplicate(batches[BatchOf(repeated)], RowOf(repeated), context);
}

void LookupTable::NumberSeries() {
  numbers_.resize(series_.size());
  for (size_t start = 0; start < series_.size(); start += series_[start] + 1) {
    for (size_t i = start + 1; i <= start + series_[start]; ++i) {
      numbers_[i] = MomentOf(series_[i]).value_or(OrderedValue()).number;
    }
  }
}

RowId LookupTable::Choose(const LookupRule::AsOf& as_of, const Moments& moments, int64_t row,
                          uint32_t start, uint32_t place) const {
  const RowId before = place == start ? kNoRow : series_[place];
  if (!as_of.forward && !as_of.within) return before;
  if (before != kNoRow && MomentOf(before) == moments[row]) return before;
  const RowId earlier = as_of.backward ? before : kNoRow;
  const RowId later = as_of.forward && place < start + series_[start] ? series_[place + 1] : kNoRow;
  if (!as_of.backward && !as_of.within) return later;

  RowId best = kNoRow;
  std::optional<Int128> shortest = as_of.within;
  for (const RowId id : {later, earlier}) {
    if (id == kNoRow) continue;
    const Moments& own = moments_[BatchOf(id)];
    const auto own_row = static_cast<int64_t>(RowOf(id));
    const Int128 distance = id == later ? own.DistanceFrom(own_row, moments, row)
                                        : moments.DistanceFrom(row, own, own_row);
    if (shortest && distance > *shortest) continue;
    best = id;
    shortest = distance;
  }
  return best;
}

void LookupTable::SearchTexts(const LookupRule::AsOf& as_of, const Moments& moments,
                              std::span<RowId> found) const {
  for (int64_t row = 0; row < std::ssize(found); ++row) {
    if (found[row] == kNoRow) continue;
    const uint32_t start = series_starts_[rows().Position(found[row])];
    const std::span series(&series_[start] + 1, series_[start]);
    const auto later = std::ranges::upper_bound(series, moments[row], {},
                                                [this](RowId id) { return MomentOf(id); });
    found[row] = moments[row] ? Choose(as_of, moments, row, start, start + (later - series.begin()))
                              : kNoRow;
  }
}

// The binary searches go step by step together, so that their cache misses overlap.
void LookupTable::SearchNumbers(const LookupRule::AsOf& as_of, const Moments& moments,
                                int64_t first, std::span<RowId> found) const {
  struct Search {
    Int128 moment = 0;
    uint32_t start = 0;

    /// The latest place known not to be after the moment, and how many from there may be that.
    uint32_t low = 0;
    uint32_t left = 1;
  };
  std::array<Search, kSearchesAtOnce> all;
  const std::span searches(all.data(), found.size());
  uint32_t longest = 1;
  for (int64_t i = 0; i < std::ssize(found); ++i) {
    const std::optional<OrderedValue> moment = moments[first + i];
    if (!moment) found[i] = kNoRow;
    if (!moment || found[i] == kNoRow) continue;
    const uint32_t start = series_starts_[rows().Position(found[i])];
    searches[i] = {moment->number, start, start, series_[start] + 1};
    longest = std::max(longest, searches[i].left);
  }
  for (; longest > 1; longest -= longest / 2) {
    for (Search& search : searches) {
      const uint32_t half = search.left / 2;
      search.low += half & -static_cast<uint32_t>(numbers_[search.low + half] <= search.moment);
      search.left -= half;
    }
  }
  for (size_t i = 0; i < found.size(); ++i) {
    if (found[i] == kNoRow) continue;
    found[i] =
        Choose(as_of, moments, first + static_cast<int64_t>(i), searches[i].start, searches[i].low);
  }
}

Status LookupTable::Find(const Batch& input, std::vector<RowId>& found) const {
  ARROW_ASSIGN_OR_RAISE(const Keys keys, Keys::Encode(rule_.input_key, input));
  table_.Find(keys, found);
  if (!rule_.as_of) return Status::OK();
  ARROW_ASSIGN_OR_RAISE(const Moments moments,
                        Moments::Of(input.columns[rule_.as_of->column], rule_.as_of->type));
  if (numbers_.empty()) SearchTexts(*rule_.as_of, moments, found);
  for (int64_t first = 0; !numbers_.empty() && first < input.rows; first += kSearchesAtOnce) {
    SearchNumbers(*rule_.as_of, moments, first,
                  std::span(found).subspan(first, std::min(kSearchesAtOnce, input.rows - first)));
  }
  return Status::OK();
}

void LookupTable::NoteMatches(bool spread, Context& context) const {
  context.matches.Held({1, "lookup", *rule_.lookup, rule_.lookup_key}, table_, spread);
}

int64_t LookupTable::index_bytes() const {
  return table_.index_bytes() + 4 * (std::ssize(series_) + std::ssize(series_starts_)) +
         16 * std::ssize(numbers_);
}

}  // namespace tenon
