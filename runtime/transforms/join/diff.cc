#include "runtime/transforms/join/diff.h"

#include <arrow/type.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <numeric>

#include "runtime/base/names.h"
#include "runtime/matching/match_notes.h"
#include "runtime/transforms/join/comparer.h"
#include "runtime/transforms/join/indexed_rows.h"
#include "runtime/values/cast.h"
#include "runtime/values/columns.h"
#include "tenon/v1/discovery.pb.h"
#include "tenon/v1/joins.pb.h"

namespace tenon {
namespace {

constexpr int kOld = 0;
constexpr int kNew = 1;

/// Discovery::detail where tasks may share the old rows; see Pairs.
constexpr std::string_view kMayShare = "shared";

enum Flag : uint8_t { kIdentical, kChanged, kAdded, kDeleted };
constexpr std::array<std::string_view, 4> kFlagNames = {"identical", "changed", "new", "deleted"};

struct DataColumn {
  std::string name;
  TypePtr type;

  /// Its place in the old and the new input, or -1.
  std::array<int, 2> source;
};

/// Turns pairs of rows into the output: the data columns, the flag, then any `changes` and
/// `old_columns`.
class DiffLayout {
 public:
  static Result<DiffLayout> Bind(const v1::Diff& options, const KeySide& old_side,
                                 const KeySide& new_side, Binding& binding);

  const SchemaPtr& schema() const { return schema_; }

  MatchSide Side(int port, const Traits& traits) const {
    return {port, port == kOld ? "old" : "new", *inputs_[port], traits.ports[port].key};
  }

  std::vector<ColumnSet> Prune(const ColumnSet& wanted) {
    wanted_ = wanted;
    std::vector<ColumnSet> needed = {ColumnSet(inputs_[kOld]->num_fields()),
                                     ColumnSet(inputs_[kNew]->num_fields())};
    for (size_t i = 0; i < data_.size(); ++i) {
      if (!wanted[i] && std::ranges::count(compared_, i) + std::ranges::count(old_, i) == 0)
        continue;
      for (const int side : {kOld, kNew}) {
        if (data_[i].source[side] >= 0) needed[side][data_[i].source[side]] = true;
      }
    }
    return needed;
  }

  /// Emits each new row, whose partner among the old ones is in `ids`, or is kNoRow.
  Status EmitNew(const Batch& batch, const RowStore& old, std::span<const RowId> ids,
                 Output& out) const {
    // A row with no partner is compared with any, which is quicker than leaving it out.
    std::vector<RowId> partners(ids.begin(), ids.end());
    if (old.rows() > 0) std::ranges::replace(partners, kNoRow, MakeRowId(0, 0));
    for (size_t first = 0, count = 0; first < ids.size(); first += count) {
      count = old.Fitting(std::span(partners).subspan(first));
      ARROW_RETURN_NOT_OK(EmitPiece(batch.Slice(first, count), old, ids.subspan(first, count),
                                    std::span(partners).subspan(first, count), out));
    }
    return Status::OK();
  }

  Status EmitDeleted(const RowStore& old, std::span<const RowId> ids, Output& out) const {
    for (size_t count = 0; !ids.empty(); ids = ids.subspan(count)) {
      count = old.Fitting(ids);
      Batch result{static_cast<int64_t>(count), std::vector<Column>(wanted_.size())};
      for (size_t i = 0; i < data_.size(); ++i) {
        if (!wanted_[i]) continue;
        ARROW_ASSIGN_OR_RAISE(result.columns[i], OldValues(data_[i], old, ids.first(count)));
      }
      ARROW_RETURN_NOT_OK(Complete(std::move(result), std::vector<uint8_t>(count, kDeleted), {},
                                   old, ids.first(count), out));
    }
    return Status::OK();
  }

 private:
  using Differences = std::vector<std::vector<uint8_t>>;  // By compared column, then by row.

  Status AlignColumns(Binding& binding);
  Status BindCompared(const v1::Diff& options, const KeySide& old_side, Binding& binding);

  Status EmitPiece(const Batch& batch, const RowStore& old, std::span<const RowId> ids,
                   std::span<const RowId> partners, Output& out) const {
    std::vector<uint8_t> flags(batch.rows, kIdentical);
    Differences differences(WantsChanges() ? compared_.size() : 0, flags);
    for (size_t i = 0; i < comparers_.size() && old.rows() > 0; ++i) {
      ARROW_RETURN_NOT_OK(
          comparers_[i].Compare(old, partners, batch, WantsChanges() ? differences[i] : flags));
    }
    for (int64_t row = 0; row < batch.rows; ++row) {
      for (const std::vector<uint8_t>& differs : differences) flags[row] |= differs[row];
      if (ids[row] == kNoRow) flags[row] = kAdded;
    }
    Batch result{batch.rows, std::vector<Column>(wanted_.size())};
    for (size_t i = 0; i < data_.size(); ++i) {
      if (!wanted_[i]) continue;
      const int source = data_[i].source[kNew];
      ARROW_ASSIGN_OR_RAISE(result.columns[i], source < 0
                                                   ? Nulls(data_[i].type, batch.rows)
                                                   : Cast(batch.columns[source], data_[i].type));
    }
    return Complete(std::move(result), flags, differences, old, ids, out);
  }

  /// Fills in what follows the data columns, and emits the rows.
  Status Complete(Batch result, const std::vector<uint8_t>& flags, const Differences& differences,
                  const RowStore& old, std::span<const RowId> ids, Output& out) const {
    size_t column = data_.size();
    if (wanted_[column]) {
      std::vector<RowId> names(flags.begin(), flags.end());
      for (RowId& name : names) name += MakeRowId(0, 0);
      ARROW_ASSIGN_OR_RAISE(result.columns[column], flag_names_->Gather(0, arrow::utf8(), names));
    }
    column += 1 + has_changes_;
    if (WantsChanges()) {
      ARROW_ASSIGN_OR_RAISE(result.columns[column - 1], ListChanges(flags, differences));
    }
    for (size_t i = 0; column < wanted_.size(); ++column, ++i) {
      if (!wanted_[column]) continue;
      ARROW_ASSIGN_OR_RAISE(result.columns[column], OldValues(data_[old_[i]], old, ids));
    }
    return out.Emit(std::move(result));
  }

  Result<Column> ListChanges(const std::vector<uint8_t>& flags,
                             const Differences& differences) const {
    Validity validity(std::ssize(flags));
    for (size_t row = 0; row < flags.size(); ++row) {
      if (flags[row] != kChanged) validity.SetNull(row);
    }
    return MakeTextColumn(arrow::utf8(), std::move(validity), [&](int64_t row, std::string& text) {
      for (size_t i = 0; i < compared_.size(); ++i) {
        if (differences[i][row] != 0) text.append(data_[compared_[i]].name).push_back(',');
      }
      text.pop_back();
    });
  }

  Result<Column> OldValues(const DataColumn& data, const RowStore& old,
                           std::span<const RowId> ids) const {
    const int source = data.source[kOld];
    if (source < 0) return Nulls(data.type, std::ssize(ids));
    ARROW_ASSIGN_OR_RAISE(const Column values,
                          old.Gather(source, inputs_[kOld]->field(source)->type(), ids));
    return Cast(values, data.type);
  }

  bool WantsChanges() const { return has_changes_ && wanted_[data_.size() + 1]; }

  std::array<SchemaPtr, 2> inputs_;
  SchemaPtr schema_;
  std::vector<DataColumn> data_;
  std::vector<size_t> compared_;  // Places in `data_`.
  std::vector<size_t> old_;       // Those that get an old_NAME.
  std::vector<Comparer> comparers_;
  std::shared_ptr<const RowStore> flag_names_;
  bool has_changes_ = false;
  ColumnSet wanted_;
};

/// Lines the inputs' columns up by name: the old ones, then those that only the new input has.
Status DiffLayout::AlignColumns(Binding& binding) {
  const std::vector<std::string> old_names = inputs_[kOld]->field_names();
  const std::vector<std::string> new_names = inputs_[kNew]->field_names();
  for (int i = 0; i < std::ssize(old_names); ++i) {
    data_.push_back({old_names[i], inputs_[kOld]->field(i)->type(), {i, -1}});
  }
  for (int i = 0; i < std::ssize(new_names); ++i) {
    const TypePtr& type = inputs_[kNew]->field(i)->type();
    const int old = FindName(old_names, new_names[i]);
    if (old < 0 || FindName(new_names, old_names[old]) != i) {
      data_.push_back({new_names[i], type, {-1, i}});
      continue;
    }
    const Status comparable =
        BindKeys({{"old", inputs_[kOld], {old}}, {"new", inputs_[kNew], {i}}}, true).status();
    ARROW_RETURN_NOT_OK(Prefix("column " + Quote(new_names[i]), comparable));
    data_[old].type = CommonKeyType(data_[old].type, type);
    data_[old].source[kNew] = i;
  }
  for (const int side : {kOld, kNew}) {
    std::vector<std::string> lacking;
    for (const DataColumn& data : data_) {
      if (data.source[side] < 0) lacking.push_back(data.name);
    }
    if (lacking.empty()) continue;
    binding.Warn(std::string(side == kOld ? "'old'" : "'new'") + " lacks " + QuoteAll(lacking) +
                 ", so its rows have NULL there; give both inputs the same columns with select");
  }
  return Status::OK();
}

Status DiffLayout::BindCompared(const v1::Diff& options, const KeySide& old_side,
                                Binding& binding) {
  for (const std::string& name : options.compare()) {
    ARROW_ASSIGN_OR_RAISE(const size_t column, FindColumn(*schema_, name));
    if (std::ranges::count(compared_, column) == 0) compared_.push_back(column);
  }
  for (size_t i = 0; i < data_.size() && options.compare().empty(); ++i) {
    if (std::ranges::count(old_side.columns, data_[i].source[kOld]) == 0) compared_.push_back(i);
  }
  std::vector<std::string> warnings;
  for (const size_t column : compared_) {
    const std::array<int, 2>& source = data_[column].source;
    ARROW_ASSIGN_OR_RAISE(comparers_.emplace_back(),
                          Comparer::Bind({"old", inputs_[kOld], {source[kOld]}},
                                         {"new", inputs_[kNew], {source[kNew]}}, warnings));
  }
  for (std::string& warning : warnings) binding.Warn(std::move(warning));
  return Status::OK();
}

Result<DiffLayout> DiffLayout::Bind(const v1::Diff& options, const KeySide& old_side,
                                    const KeySide& new_side, Binding& binding) {
  DiffLayout layout;
  layout.inputs_ = {old_side.schema, new_side.schema};
  ARROW_RETURN_NOT_OK(layout.AlignColumns(binding));
  arrow::FieldVector fields;
  for (const DataColumn& data : layout.data_) AppendField(fields, data.name, data.type);
  layout.schema_ = arrow::schema(fields);
  ARROW_RETURN_NOT_OK(layout.BindCompared(options, old_side, binding));

  const std::string flag = options.flag().empty() ? "flag" : options.flag();
  AppendField(fields, flag, arrow::utf8());
  if (fields.back()->name() != flag) {
    binding.Warn("the inputs have a column " + Quote(flag) + ", so the flag is in " +
                 Quote(fields.back()->name()) + "; choose its name with 'flag'");
  }
  layout.has_changes_ = !options.changes().empty();
  if (layout.has_changes_) AppendField(fields, options.changes(), arrow::utf8());
  if (options.old_columns()) layout.old_ = layout.compared_;
  for (const std::string& name : options.old_values()) {
    const Result<int> column = FindColumn(*layout.schema_, name);
    ARROW_RETURN_NOT_OK(Prefix("'old_values'", column.status()));
    layout.old_.push_back(*column);
  }
  for (const size_t column : layout.old_) {
    const DataColumn& data = layout.data_[column];
    AppendField(fields, "old_" + data.name, data.type);
  }
  layout.schema_ = arrow::schema(std::move(fields));

  const auto name = [](int64_t row, std::string& text) { text += kFlagNames[row]; };
  ARROW_ASSIGN_OR_RAISE(Column names,
                        MakeTextColumn(arrow::utf8(), Validity(kFlagNames.size()), name));
  layout.flag_names_ =
      std::make_shared<RowStore>(std::vector<Batch>{{kFlagNames.size(), {std::move(names)}}});
  return layout;
}

/// Which old rows have a partner.
///
/// The tasks of a lone process can share this and the old rows, so that the new ones need not be
/// stored. They run in any order, so that is right only while no two new rows want one old row; if
/// they do, the job starts over with both sides partitioned.
struct Pairs {
  Pairs(int64_t old_rows, int tasks) : paired(old_rows), shared(tasks > 1), tasks_left(tasks) {}

  /// Marks a row, and says whether it was free.
  bool Take(int64_t position) {
    std::atomic<bool>& flag = paired[position];
    if (shared) return !flag.exchange(true, std::memory_order_relaxed);
    if (flag.load(std::memory_order_relaxed)) return false;
    flag.store(true, std::memory_order_relaxed);
    return true;
  }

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
        sides_{layout.Side(kOld, traits), layout.Side(kNew, traits)},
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

class Diff final : public Operator {
 public:
  Diff(Traits traits, std::string name, DiffLayout layout)
      : Operator(std::move(traits)), name_(std::move(name)), layout_(std::move(layout)) {}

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
    ARROW_RETURN_NOT_OK(RefuseHotBucket(step));
    const int64_t rows = IndexedRows::Of(step, kOld).rows().rows();
    auto make = [&] { return std::make_shared<Pairs>(rows, std::max(step.buckets, 1)); };
    auto pairs = step.buckets > 1 ? context.job.Shared<Pairs>("pairs of " + name_, make) : make();
    return std::make_unique<Pairing>(layout_, traits(), step, std::move(pairs), *context.matches);
  }

  /// All rows have one key, so they pair up by position.
  Status RunOversized(const Step& step, std::span<const SpilledRows> ports, Context& context,
                      Output& out) const override {
    ARROW_RETURN_NOT_OK(RefuseHotBucket(step));
    const int64_t pairs = std::min(ports[kOld].rows(), ports[kNew].rows());
    for (const int side : {kOld, kNew}) {
      const int64_t rows = ports[side].rows();
      context.matches->Checked(layout_.Side(side, traits()), rows, rows - pairs);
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
  /// Tasks that share a bucket each index it anew, so they have no Pairs in common.
  static Status RefuseHotBucket(const Step& step) {
    return step.spread && step.buckets == 0 ? NeedsSurvey("a key of 'new' is hot") : Status::OK();
  }

  std::string name_;
  DiffLayout layout_;
};

}  // namespace

Result<v1::Discovery> DiscoverDiff(const v1::Diff& /*options*/, bool survey, Context& context) {
  // What went to Kafka before the job started over could not be taken back.
  const bool can_start_over = std::ranges::none_of(
      context.job.connections, [](const auto& named) { return named.second.starts_with("kafka"); });
  v1::Discovery found;
  if (context.job.runs_alone && can_start_over && !survey) found.set_detail(kMayShare);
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
                          {.key = std::move(keys.sides[kNew]),
                           .can_stream = true,
                           .can_spread = binding.discovery().detail() == kMayShare}}};
  return std::make_unique<Diff>(std::move(traits), binding.name(), std::move(layout));
}

}  // namespace tenon
