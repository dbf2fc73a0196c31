#include "runtime/transforms/join/join_probe.h"

#include <arrow/type.h>

#include <algorithm>
#include <numeric>
#include <utility>

#include "runtime/transforms/join/indexed_rows.h"
#include "runtime/values/columns.h"

namespace tenon {

namespace {

using Alone = JoinSpec::Alone;

MatchSide SideOf(const JoinSpec& spec, int port) {
  const JoinSpec::Side& side = spec.sides[port];
  return {port, side.input.label, *side.input.schema, side.key};
}

constexpr size_t kChainsAtOnce = 32;

/// Brings the start of some keys' chains into the cache. They are followed side by side, so that
/// their misses overlap, which those of one chain cannot.
void WarmChains(const JoinTable& table, std::span<const RowId> heads) {
  constexpr int kMostLinks = 64;
  std::array<volatile RowId, kChainsAtOnce> links{};
  size_t count = 0;
  for (const RowId head : heads.first(std::min(heads.size(), kChainsAtOnce))) {
    links[count] = head;
    count += static_cast<size_t>(head != kNoRow);
  }
  for (int depth = 0; depth < kMostLinks && count > 0; ++depth) {
    for (size_t i = 0; i < count; ++i) links[i] = table.Next(links[i]);
    const size_t followed = std::exchange(count, 0);
    for (size_t i = 0; i < followed; ++i) {
      const RowId next = links[i];
      links[count] = next;
      count += static_cast<size_t>(next != kNoRow);
    }
  }
}

}  // namespace

Status JoinSpec::Repeated(int side, const Batch& batch, int64_t row) const {
  const Side& own = sides[side];
  return Status::Invalid("'expect' calls for unique keys on the ", own.input.label,
                         ", but more than one row there has ",
                         DescribeKey(own.key, *own.input.schema, batch, row),
                         "; deduplicate that input, or change 'expect'");
}

Result<std::shared_ptr<const Cache>> JoinSpec::Index(int side, std::vector<Batch> rows,
                                                     int threads) const {
  ARROW_ASSIGN_OR_RAISE(
      auto held, HeldSide::Build(std::move(rows), side, sides[side].key, inequalities, threads));
  const RowId repeated = held->table.repeated();
  if (repeated == kNoRow || !sides[side].unique) return held;
  return Repeated(side, held->table.rows().batches()[BatchOf(repeated)], RowOf(repeated));
}

JoinProbe::JoinProbe(const JoinSpec& spec, Step step, Context& context, History* history)
    : spec_(spec),
      step_(std::move(step)),
      context_(context),
      history_(history),
      streamed_(step_.streamed_port),
      held_(1 - streamed_),
      table_(static_cast<const HeldSide&>(*step_.caches[held_]).table),
      where_(spec.where && !spec.pairs ? &*spec.where : nullptr),
      emits_pairs_(spec.emits_pairs && step_.phase != Phase::kMark),
      search_(static_cast<const HeldSide&>(*step_.caches[held_]), streamed_, spec.inequalities),
      rows_(Sides(2, &table_.rows())) {
  counted_[kRight] = spec.sides[kRight].alone != Alone::kNone;
  counted_[kLeft] = !counted_[kRight] || spec.sides[kLeft].alone != Alone::kNone;
  // Which rows of a shared table found no partner is known only where they are marked.
  if (step_.spread && counted_[held_] && spec.sides[held_].alone == Alone::kNone) {
    std::swap(counted_[held_], counted_[streamed_]);
  }
  if (counted_[held_] && (!step_.spread || step_.phase != Phase::kWhole)) {
    held_matched_.emplace(table_.rows().rows());
  }
}

Status JoinProbe::PushMarks(const Batch& marks) {
  if (held_matched_) held_matched_->Merge(marks);
  return Status::OK();
}

Status JoinProbe::Push(Batch batch, Output& out) {
  ARROW_ASSIGN_OR_RAISE(const Keys keys, Keys::Encode(spec_.sides[streamed_].key, batch));
  if (spec_.sides[streamed_].unique) ARROW_RETURN_NOT_OK(CheckUnique(keys, batch));
  const int64_t hits = search_.FindKeys(keys);
  if (!spec_.pairs) ARROW_RETURN_NOT_OK(search_.Narrow(batch));
  if (emits_pairs_ != spec_.emits_pairs) return Mark(std::move(batch), out);
  if (!history_ || history_->last_chunk) {
    context_.matches.Saw(SideOf(spec_, streamed_), batch);
    if (hits < batch.rows) context_.matches.Missed(SideOf(spec_, streamed_), batch, found_);
  }
  if (spec_.pairs) FixPartners();
  const RowStore streamed({std::move(batch)});
  rows_.sides[streamed_] = &streamed;
  const bool simple =
      spec_.emits_pairs && where_ == nullptr && !history_ && table_.repeated() == kNoRow;
  Status status = simple ? JoinAtMostOnce(hits, out) : JoinInGeneral(out);
  rows_.sides[streamed_] = &table_.rows();
  return status;
}

Status JoinProbe::CheckUnique(const Keys& keys, const Batch& batch) {
  uint32_t fresh = streamed_keys_.size();
  std::vector<uint32_t> groups;
  streamed_keys_.Insert(keys, groups);
  for (int64_t row = 0; row < batch.rows; ++row) {
    if (groups[row] == GroupTable::kNoGroup) continue;
    if (groups[row] != fresh++) return spec_.Repeated(streamed_, batch, row);
  }
  return Status::OK();
}

bool JoinProbe::AreSettled(int64_t rows) const {
  const auto first = history_->matched.begin() + streamed_rows_;
  return !spec_.emits_pairs && streamed_ == kLeft &&
         std::find(first, first + rows, false) == first + rows;
}

void JoinProbe::FixPartners() {
  for (size_t row = 0; row < found_.size(); ++row) {
    const int64_t place = history_->partners[streamed_rows_ + row] - history_->held_before;
    found_[row] = place >= 0 && place < table_.rows().rows() ? table_.rows().At(place) : kNoRow;
  }
  search_.Fix();
}

/// The rows go on as they are, to be joined and counted once all marks are stored.
Status JoinProbe::Mark(Batch batch, Output& out) {
  if (where_ == nullptr && table_.repeated() == kNoRow) {
    MarkHeld(found_);
  } else {
    const RowStore streamed({batch});
    rows_.sides[streamed_] = &streamed;
    const Status status = FindPairs(out);
    rows_.sides[streamed_] = &table_.rows();
    ARROW_RETURN_NOT_OK(status);
  }
  return out.Emit(std::move(batch));
}

/// The usual case: no key has two held rows, and the keys alone decide.
Status JoinProbe::JoinAtMostOnce(int64_t hits, Output& out) {
  const size_t rows = found_.size();
  if (counted_[streamed_]) context_.counters.unmatched_rows += std::ssize(found_) - hits;
  context_.matches.Checked(SideOf(spec_, streamed_), rows, std::ssize(found_) - hits);
  context_.matches.Matched(hits);
  std::vector<RowId>& own = rows_.ids[streamed_];
  own.resize(rows);
  if (spec_.sides[streamed_].alone == Alone::kUnmatched || std::cmp_equal(hits, rows)) {
    std::iota(own.begin(), own.end(), MakeRowId(0, 0));
  } else {
    RowId* const found = found_.data();
    size_t kept = 0;
    for (size_t row = 0; row < rows; ++row) {
      const RowId partner = found[row];
      own[kept] = MakeRowId(0, row);
      found[kept] = partner;
      kept += static_cast<size_t>(partner != kNoRow);
    }
    own.resize(kept);
    found_.resize(kept);
  }
  MarkHeld(found_);
  rows_.ids[held_].swap(found_);
  return Emit(out);
}

Status JoinProbe::FindPairs(Output& out) {
  matched_.assign(found_.size(), 0);
  rows_.Clear();
  if (!spec_.emits_pairs && streamed_ == kLeft) return FindFirstMatches(out);
  const bool keys_decide = !emits_pairs_ && where_ == nullptr;
  const bool misses_cache =
      emits_pairs_ && search_.follows_chains() && table_.rows().rows() > kMaxBatchRows;
  for (size_t row = 0; row < found_.size(); ++row) {
    if (misses_cache && row % kChainsAtOnce == 0) {
      WarmChains(table_, std::span(found_).subspan(row));
    }
    for (RowId id = search_.Next(row); id != kNoRow; id = search_.Next(row)) {
      if (!emits_pairs_ && held_matched_ && (*held_matched_)[table_.rows().Position(id)]) {
        if (keys_decide) break;
        continue;
      }
      if (keys_decide) {
        MarkHeld({&id, 1});
        continue;
      }
      rows_.ids[streamed_].push_back(MakeRowId(0, row));
      rows_.ids[held_].push_back(id);
      if (rows_.size() == kDefaultBatchRows) ARROW_RETURN_NOT_OK(TakePairs(out));
    }
  }
  return TakePairs(out);
}

/// Tries one partner of each row, then twice as many of each row that has none yet, and so on.
Status JoinProbe::FindFirstMatches(Output& out) {
  std::vector<std::pair<uint32_t, RowId>> open;
  for (uint32_t row = 0; row < found_.size(); ++row) {
    if (where_ == nullptr) matched_[row] = static_cast<uint8_t>(found_[row] != kNoRow);
    if (where_ != nullptr && found_[row] != kNoRow) open.emplace_back(row, search_.Next(row));
  }
  for (size_t tries = 1; !open.empty(); tries *= 2) {
    for (auto& [row, id] : open) {
      for (size_t i = 0; i < tries && id != kNoRow && !matched_[row]; ++i, id = search_.Next(row)) {
        rows_.ids[streamed_].push_back(MakeRowId(0, row));
        rows_.ids[held_].push_back(id);
        if (rows_.size() == kDefaultBatchRows) ARROW_RETURN_NOT_OK(TakePairs(out));
      }
    }
    ARROW_RETURN_NOT_OK(TakePairs(out));
    std::erase_if(open,
                  [&](const auto& one) { return matched_[one.first] || one.second == kNoRow; });
  }
  return context_.CheckCancelled();
}

Status JoinProbe::JoinInGeneral(Output& out) {
  ARROW_RETURN_NOT_OK(FindPairs(out));
  if (history_) {
    for (uint8_t& matched : matched_) {
      if (matched) history_->matched[streamed_rows_] = true;
      matched = static_cast<uint8_t>(history_->matched[streamed_rows_++]);
    }
    if (!history_->last_chunk) return Status::OK();
  }
  const int64_t unmatched = std::ranges::count(matched_, 0);
  if (counted_[streamed_]) context_.counters.unmatched_rows += unmatched;
  if (spec_.emits_pairs || streamed_ == kLeft) {
    context_.matches.Checked(SideOf(spec_, streamed_), std::ssize(matched_), unmatched);
  } else {
    context_.matches.Unchecked(SideOf(spec_, streamed_));
  }
  const Alone alone = spec_.sides[streamed_].alone;
  std::vector<RowId> ids;
  for (size_t row = 0; alone != Alone::kNone && row < matched_.size(); ++row) {
    if ((matched_[row] != 0) == (alone == Alone::kMatched)) ids.push_back(MakeRowId(0, row));
  }
  return EmitAlone(streamed_, std::move(ids), out);
}

Status JoinProbe::TakePairs(Output& out) {
  ARROW_RETURN_NOT_OK(context_.CheckCancelled());
  if (where_ != nullptr) {
    ARROW_RETURN_NOT_OK(spec_.inner_columns.Filter(*where_, spec_.where_columns, rows_));
  }
  for (RowId id : rows_.ids[streamed_]) matched_[RowOf(id)] = 1;
  MarkHeld(rows_.ids[held_]);
  if (emits_pairs_) {
    context_.matches.Matched(rows_.size());
    ARROW_RETURN_NOT_OK(Emit(out));
  }
  rows_.Clear();
  return Status::OK();
}

void JoinProbe::MarkHeld(std::span<const RowId> ids) {
  if (!held_matched_) return;
  for (RowId id : ids) {
    if (id != kNoRow) held_matched_->Set(table_.rows().Position(id));
  }
}

Status JoinProbe::Finish(Output& out) {
  const MatchSide held = SideOf(spec_, held_);
  if (!counted_[held_]) context_.matches.Unchecked(held);
  if (held_matched_ && step_.phase == Phase::kMark) {
    if (!spec_.emits_pairs) context_.matches.Held(held, table_, step_.spread);
    ARROW_ASSIGN_OR_RAISE(Batch marks, held_matched_->ToBatch());
    return out.Emit(kMarksPort, std::move(marks));
  }
  if (held_matched_) {
    context_.counters.unmatched_rows +=
        context_.matches.CheckHeld(held, table_.rows(), *held_matched_);
  }
  context_.matches.Held(held, table_, step_.spread);
  const Alone alone = spec_.sides[held_].alone;
  if (!held_matched_ || alone == Alone::kNone) return Status::OK();
  return ForEachMarked(
      table_.rows(), *held_matched_, alone == Alone::kMatched,
      [&](std::vector<RowId> ids) { return EmitAlone(held_, std::move(ids), out); });
}

Status JoinProbe::EmitAlone(int side, std::vector<RowId> ids, Output& out) {
  const RowStore absent({});
  const RowStore* const other = std::exchange(rows_.sides[1 - side], &absent);
  rows_.ids[1 - side].assign(ids.size(), kNoRow);
  rows_.ids[side] = std::move(ids);
  Status status = Emit(out, spec_.sides[side].alone == Alone::kMatched);
  rows_.sides[1 - side] = other;
  return status;
}

Status JoinProbe::Emit(Output& out, bool alone_but_matched) {
  emitted_ += rows_.size();
  if (emitted_ > spec_.most_rows) return Status::Invalid(spec_.too_many_rows);
  size_t first = 0;
  return spec_.columns.Gather(rows_, spec_.wanted, [&](Batch batch) {
    if (!spec_.emits_pairs) batch.columns.resize(spec_.sides[kLeft].input.schema->num_fields());
    if (spec_.has_indicator) batch.columns.emplace_back();
    if (spec_.indicator_wanted) {
      auto side_of = [&](int64_t row, std::string& text) {
        const bool has_left = rows_.ids[kLeft][first + row] != kNoRow;
        const bool has_right = rows_.ids[kRight][first + row] != kNoRow || alone_but_matched;
        text += has_left && has_right ? "both" : has_left ? "left" : "right";
      };
      ARROW_ASSIGN_OR_RAISE(batch.columns.back(),
                            MakeTextColumn(arrow::utf8(), Validity(batch.rows), side_of));
    }
    first += batch.rows;
    return out.Emit(std::move(batch));
  });
}

}  // namespace tenon
