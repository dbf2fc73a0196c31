#include "runtime/transforms/join/diff.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "runtime/base/names.h"
#include "runtime/transforms/join/diff_layout.h"
#include "runtime/transforms/join/indexed_rows.h"
#include "tenon/v1/joins.pb.h"

namespace tenon {
namespace {

constexpr int kOld = DiffLayout::kOld;
constexpr int kNew = DiffLayout::kNew;

MatchSide SideOf(const DiffLayout& layout, const Traits& traits, int port) {
  return {port, port == kOld ? "old" : "new", layout.input(port), traits.ports[port].key};
}

/// Which old rows have a partner: of each key, the first so many.
class Pairs {
 public:
  Pairs(const JoinTable& old, MemoryBudget& budget)
      : old_(old),
        paired_(old.rows().rows()),
        latest_(old.repeated() != kNoRow ? old.rows().rows() : 0),
        memory_(budget) {
    memory_.Resize(old.rows().rows() / 8 + std::ssize(latest_) * sizeof(RowId));
  }

  const Marks& paired() const { return paired_; }

  /// Takes the next free row of the key that starts at `first`; kNoRow if there is none.
  RowId Take(RowId first) {
    const int64_t position = old_.rows().Position(first);
    if (paired_.Set(position)) return first;
    if (latest_.empty()) return kNoRow;
    RowId& latest = latest_[position];
    const RowId next = old_.Next(latest != kNoRow ? latest : first);
    if (next == kNoRow) return kNoRow;
    paired_.Set(old_.rows().Position(next));
    latest = next;
    return next;
  }

  /// Takes a row for each of the claims that other tasks have made.
  void TakeClaimed(const Batch& claims) {
    if (latest_.empty()) return paired_.Merge(claims);
    for (const int64_t position : Marks::PositionsIn(claims)) Take(old_.rows().At(position));
  }

 private:
  const JoinTable& old_;
  Marks paired_;
  std::vector<RowId> latest_;  // By a key's first row: the last of its further rows to be paired.
  Reservation memory_;
};

/// Marks a key's first old row once for each of its rows that this task could pair with.
class Claiming final : public Transform {
 public:
  Claiming(const KeySpec& key, Step step, Context& context)
      : key_(key),
        step_(std::move(step)),
        old_(IndexedRows::Of(step_, kOld)),
        pairs_(old_, context.memory()),
        claimed_(old_.rows().rows()) {}

  Status Push(Batch batch, Output& out) override {
    ARROW_ASSIGN_OR_RAISE(const Keys keys, Keys::Encode(key_, batch));
    old_.Find(keys, ids_);
    for (const RowId first : ids_) {
      if (first == kNoRow) continue;
      const int64_t position = old_.rows().Position(first);
      if (claimed_.Set(position) || old_.repeated() == kNoRow) continue;
      if (!pairs_.paired()[position]) pairs_.Take(first);
      if (pairs_.Take(first) != kNoRow) again_.push_back(position);
    }
    return out.Emit(std::move(batch));
  }

  Status Finish(Output& out) override {
    ARROW_ASSIGN_OR_RAISE(Batch claims, claimed_.ToBatch(again_));
    return out.Emit(kMarksPort, std::move(claims));
  }

 private:
  const KeySpec& key_;
  const Step step_;
  const JoinTable& old_;
  Pairs pairs_;  // Only of the keys that come again.
  Marks claimed_;
  std::vector<int64_t> again_;
  std::vector<RowId> ids_;
};

/// Pairs each new row with the first old row of its key that is still free.
class Pairing final : public Transform {
 public:
  Pairing(const DiffLayout& layout, const Traits& traits, Step step, Context& context)
      : layout_(layout),
        sides_{SideOf(layout, traits, kOld), SideOf(layout, traits, kNew)},
        notes_(context.matches),
        counters_(context.counters),
        step_(std::move(step)),
        old_(IndexedRows::Of(step_, kOld)),
        pairs_(old_, context.memory()) {}

  Status PushMarks(const Batch& marks) override {
    pairs_.TakeClaimed(marks);
    return Status::OK();
  }

  Status Push(Batch batch, Output& out) override {
    ARROW_ASSIGN_OR_RAISE(const Keys keys, Keys::Encode(sides_[kNew].key, batch));
    old_.Find(keys, ids_);
    for (RowId& id : ids_) {
      if (id != kNoRow) id = pairs_.Take(id);
    }
    notes_.Streamed(sides_[kNew], batch, ids_, std::ranges::count(ids_, kNoRow));
    return layout_.EmitNew(batch, old_.rows(), ids_, counters_, out);
  }

  Status Finish(Output& out) override {
    if (!step_.spread || step_.phase == Phase::kLast) {
      notes_.CheckHeld(sides_[kOld], old_.rows(), pairs_.paired());
      ARROW_RETURN_NOT_OK(
          ForEachMarked(old_.rows(), pairs_.paired(), false, [&](const std::vector<RowId>& ids) {
            return layout_.EmitDeleted(old_.rows(), ids, counters_, out);
          }));
    }
    notes_.Held(sides_[kOld], old_, step_.spread);
    return Status::OK();
  }

 private:
  const DiffLayout& layout_;
  const std::array<MatchSide, 2> sides_;
  MatchNotes& notes_;
  Counters& counters_;
  const Step step_;
  const JoinTable& old_;
  Pairs pairs_;
  std::vector<RowId> ids_;
};

class Diff final : public Operator {
 public:
  Diff(Traits traits, DiffLayout layout)
      : Operator(std::move(traits)), layout_(std::move(layout)) {}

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
    if (step.phase == Phase::kMark) {
      return std::make_unique<Claiming>(traits().ports[kNew].key, step, context);
    }
    return std::make_unique<Pairing>(layout_, traits(), step, context);
  }

  /// All rows have one key, so they pair up by position.
  Status RunOversized(const Step& /*step*/, std::span<const SpilledRows> ports, Context& context,
                      Output& out) const override {
    const int64_t pairs = std::min(ports[kOld].rows(), ports[kNew].rows());
    for (const int side : {kOld, kNew}) {
      const int64_t rows = ports[side].rows();
      context.matches.Checked(SideOf(layout_, traits(), side), rows, rows - pairs);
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
        ARROW_RETURN_NOT_OK(
            layout_.EmitNew(rest.Slice(0, count), old, free.first(count), context.counters, out));
        rest = rest.Slice(count, rest.rows - count);
        free = free.subspan(count);
      }
      ARROW_RETURN_NOT_OK(layout_.EmitDeleted(old, free, context.counters, out));
    }
    const RowStore none({});
    for (;;) {
      ARROW_RETURN_NOT_OK(
          layout_.EmitNew(rest, none, std::vector<RowId>(rest.rows), context.counters, out));
      if (next_new == ports[kNew].batches()) return Status::OK();
      ARROW_ASSIGN_OR_RAISE(rest, ports[kNew].Read(next_new++));
    }
  }

 private:
  DiffLayout layout_;
};

}  // namespace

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
  ARROW_ASSIGN_OR_RAISE(BoundKeys keys,
                        BindKeys(sides, /*nulls_equal=*/true, IgnoredOf(options.ignore())));
  for (std::string& warning : keys.warnings) binding.Warn(std::move(warning));
  ARROW_ASSIGN_OR_RAISE(DiffLayout layout,
                        DiffLayout::Bind(options, sides[kOld], sides[kNew], binding));
  Traits traits{
      .shape = Shape::kByKey,
      .output = layout.schema(),
      .keeps_order = false,
      .uses_order = true,
      .ports = {
          {.key = std::move(keys.sides[kOld])},
          {.key = std::move(keys.sides[kNew]), .can_stream = true, .spread = Spread::kClaiming}}};
  return std::make_unique<Diff>(std::move(traits), std::move(layout));
}

}  // namespace tenon
