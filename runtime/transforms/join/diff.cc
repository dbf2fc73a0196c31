#include "runtime/transforms/join/diff.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <numeric>

#include "runtime/base/names.h"
#include "runtime/matching/match_notes.h"
#include "runtime/transform/guess.h"
#include "runtime/transforms/join/diff_layout.h"
#include "runtime/transforms/join/indexed_rows.h"
#include "tenon/v1/discovery.pb.h"
#include "tenon/v1/joins.pb.h"

namespace tenon {
namespace {

constexpr int kOld = DiffLayout::kOld;
constexpr int kNew = DiffLayout::kNew;

/// Discovery::detail where tasks may share the old rows.
constexpr std::string_view kMayShare = "shared";

MatchSide SideOf(const DiffLayout& layout, const Traits& traits, int port) {
  return {port, port == kOld ? "old" : "new", layout.input(port), traits.ports[port].key};
}

/// Which old rows have a partner. The tasks that share it run in any order, so their guess is that
/// no two new rows want one old row.
struct Pairs {
  Pairs(int64_t old_rows, int tasks, MemoryBudget& budget)
      : memory(budget), shared(tasks > 1), tasks_left(tasks) {
    memory.Resize(old_rows);
    paired = std::vector<std::atomic<bool>>(old_rows);
  }

  /// Marks a row, and says whether it was free.
  bool Take(int64_t position) {
    std::atomic<bool>& flag = paired[position];
    if (shared) return !flag.exchange(true, std::memory_order_relaxed);
    if (flag.load(std::memory_order_relaxed)) return false;
    flag.store(true, std::memory_order_relaxed);
    return true;
  }

  /// For the last task: what is shared would otherwise stay until the job ends.
  void Free() {
    paired = std::vector<std::atomic<bool>>();
    memory.Resize(0);
  }

  Reservation memory;
  std::vector<std::atomic<bool>> paired;
  const bool shared;
  std::atomic<int> tasks_left;
};

/// Pairs each new row with the first old row of its key that is still free.
class Pairing final : public Transform {
 public:
  Pairing(const DiffLayout& layout, const Traits& traits, Step step, std::shared_ptr<Pairs> pairs,
          MatchNotes& notes)
      : layout_(layout),
        sides_{SideOf(layout, traits, kOld), SideOf(layout, traits, kNew)},
        notes_(notes),
        step_(std::move(step)),
        old_(IndexedRows::Of(step_, kOld)),
        pairs_(std::move(pairs)),
        latest_(old_.repeated() != kNoRow && !pairs_->shared ? old_.rows().rows() : 0) {}

  Status Push(Batch batch, Output& out) override {
    ARROW_ASSIGN_OR_RAISE(const Keys keys, Keys::Encode(sides_[kNew].key, batch));
    int64_t unmatched = batch.rows - old_.Find(keys, ids_);
    for (size_t row = 0; row < ids_.size(); ++row) {
      if (const RowId ahead = ids_[std::min(row + kPrefetchAhead, ids_.size() - 1)];
          ahead != kNoRow) {
        __builtin_prefetch(&pairs_->paired[old_.rows().Position(ahead)], 1);
      }
      if (ids_[row] == kNoRow) continue;
      ids_[row] = TakeFree(ids_[row]);
      if (ids_[row] != kNoRow) continue;
      if (pairs_->shared) return NeedsSurvey("a key of 'new' repeats");
      ++unmatched;
    }
    notes_.Streamed(sides_[kNew], batch, ids_, unmatched);
    return layout_.EmitNew(batch, old_.rows(), ids_, out);
  }

  Status Finish(Output& out) override {
    if (--pairs_->tasks_left == 0) ARROW_RETURN_NOT_OK(EmitUnpaired(out));
    notes_.Held(sides_[kOld], old_, pairs_->shared);
    return Status::OK();
  }

 private:
  static constexpr size_t kPrefetchAhead = 16;

  Status EmitUnpaired(Output& out) {
    const std::vector<Batch>& batches = old_.rows().batches();
    notes_.Checked(sides_[kOld], old_.rows().rows(), 0);
    ids_.clear();
    int64_t position = 0;
    for (size_t batch = 0; batch < batches.size(); ++batch) {
      for (int64_t row = 0; row < batches[batch].rows; ++row) {
        if (!pairs_->paired[position++]) ids_.push_back(MakeRowId(batch, row));
      }
      if (ids_.size() < kDefaultBatchRows && batch + 1 < batches.size()) continue;
      notes_.Checked(sides_[kOld], 0, std::ssize(ids_));
      notes_.MissedHeld(sides_[kOld], old_.rows(), ids_);
      ARROW_RETURN_NOT_OK(layout_.EmitDeleted(old_.rows(), ids_, out));
      ids_.clear();
    }
    pairs_->Free();
    return Status::OK();
  }

  /// Takes the next free row of the key that starts at `first`; kNoRow if there is none.
  RowId TakeFree(RowId first) {
    const int64_t position = old_.rows().Position(first);
    if (pairs_->Take(position)) return first;
    if (latest_.empty()) return kNoRow;
    RowId& latest = latest_[position];
    const RowId next = old_.Next(latest != kNoRow ? latest : first);
    if (next == kNoRow) return kNoRow;
    pairs_->Take(old_.rows().Position(next));
    latest = next;
    return next;
  }

  const DiffLayout& layout_;
  const std::array<MatchSide, 2> sides_;
  MatchNotes& notes_;
  const Step step_;
  const JoinTable& old_;
  const std::shared_ptr<Pairs> pairs_;
  std::vector<RowId> latest_;  // By a key's first row: the last of its further rows to be paired.
  std::vector<RowId> ids_;
};

class Diff final : public GuessingOperator {
 public:
  Diff(Traits traits, bool may_share, std::string name, DiffLayout layout)
      : GuessingOperator(std::move(traits), may_share),
        name_(std::move(name)),
        layout_(std::move(layout)) {}

  std::vector<ColumnSet> Prune(const Demand& demand) override {
    std::vector<ColumnSet> needed = layout_.Prune(demand.columns);
    for (const int side : {kOld, kNew}) MarkKeys(traits().ports[side].key, needed[side]);
    return needed;
  }

  Result<std::shared_ptr<const Cache>> Index(int port, std::vector<Batch> rows, int threads,
                                             Context& /*context*/) const override {
    return IndexedRows::Build(std::move(rows), traits().ports[port].key, threads);
  }

  Result<std::unique_ptr<Transform>> Start(const Step& step, Context& context) const override {
    const int64_t rows = IndexedRows::Of(step, kOld).rows().rows();
    auto make = [&] {
      return std::make_shared<Pairs>(rows, std::max(step.buckets, 1), context.memory());
    };
    auto pairs = step.buckets > 1 ? context.job.Shared<Pairs>("pairs of " + name_, make) : make();
    return std::make_unique<Pairing>(layout_, traits(), step, std::move(pairs), *context.matches);
  }

  /// All rows have one key, so they pair up by position.
  Status RunOversized(const Step& /*step*/, std::span<const SpilledRows> ports, Context& context,
                      Output& out) const override {
    const int64_t pairs = std::min(ports[kOld].rows(), ports[kNew].rows());
    for (const int side : {kOld, kNew}) {
      const int64_t rows = ports[side].rows();
      context.matches->Checked(SideOf(layout_, traits(), side), rows, rows - pairs);
    }
    size_t next_new = 0;
    Batch rest;
    for (size_t i = 0; i < ports[kOld].batches(); ++i) {
      ARROW_ASSIGN_OR_RAISE(Batch batch, ports[kOld].Read(i));
      std::vector<RowId> ids(batch.rows);
      std::iota(ids.begin(), ids.end(), MakeRowId(0, 0));
      const RowStore old({std::move(batch)});
      std::span<const RowId> free = ids;
      while (!free.empty() && (rest.rows > 0 || next_new < ports[kNew].batches())) {
        if (rest.rows == 0) {
          ARROW_ASSIGN_OR_RAISE(rest, ports[kNew].Read(next_new++));
        }
        const int64_t count = std::min<int64_t>(std::ssize(free), rest.rows);
        ARROW_RETURN_NOT_OK(layout_.EmitNew(rest.Slice(0, count), old, free.first(count), out));
        rest = rest.Slice(count, rest.rows - count);
        free = free.subspan(count);
      }
      ARROW_RETURN_NOT_OK(layout_.EmitDeleted(old, free, out));
    }
    const RowStore none({});
    for (;;) {
      ARROW_RETURN_NOT_OK(layout_.EmitNew(rest, none, std::vector<RowId>(rest.rows), out));
      if (next_new == ports[kNew].batches()) return Status::OK();
      ARROW_ASSIGN_OR_RAISE(rest, ports[kNew].Read(next_new++));
    }
  }

 private:
  std::string name_;
  DiffLayout layout_;
};

}  // namespace

Result<v1::Discovery> DiscoverDiff(const v1::Diff& /*options*/, bool survey, Context& context) {
  v1::Discovery found;
  if (context.job.runs_alone && !survey) found.set_detail(kMayShare);
  return found;
}

Result<OperatorPtr> BindDiff(const v1::Diff& options, Binding& binding) {
  ARROW_ASSIGN_OR_RAISE(const Input old_input, binding.AddInput("old", options.old()));
  ARROW_ASSIGN_OR_RAISE(const Input new_input, binding.AddInput("new", options.new_()));
  if (options.keys().empty()) {
    return Status::Invalid("'keys' is missing; list the columns that identify a row");
  }
  std::vector<KeySide> sides = {{"old", old_input.schema}, {"new", new_input.schema}};
  for (KeySide& side : sides) {
    ARROW_RETURN_NOT_OK(Prefix("'keys' in " + side.label,
                               FindColumns(*side.schema, options.keys()).Value(&side.columns)));
  }
  ARROW_ASSIGN_OR_RAISE(BoundKeys keys, BindKeys(sides, /*nulls_equal=*/true));
  for (std::string& warning : keys.warnings) binding.Warn(std::move(warning));
  ARROW_ASSIGN_OR_RAISE(DiffLayout layout,
                        DiffLayout::Bind(options, sides[kOld], sides[kNew], binding));
  Traits traits{.shape = Shape::kByKey,
                .output = layout.schema(),
                .keeps_order = false,
                .uses_order = true,
                .ports = {{.key = std::move(keys.sides[kOld])},
                          {.key = std::move(keys.sides[kNew]), .can_stream = true}}};
  const bool may_share = binding.discovery().detail() == kMayShare;
  return std::make_unique<Diff>(std::move(traits), may_share, binding.name(), std::move(layout));
}

}  // namespace tenon
