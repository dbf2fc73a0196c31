#include "runtime/transforms/lookup/stream_lookup.h"

#include <arrow/type.h>

#include <functional>

#include "runtime/base/names.h"
#include "runtime/transforms/lookup/appender.h"
#include "runtime/transforms/lookup/lookup_table.h"
#include "runtime/transforms/sort/sorter.h"
#include "runtime/values/cast.h"
#include "tenon/v1/joins.pb.h"

namespace tenon {
namespace {

constexpr int kInput = 0;
constexpr int kLookup = 1;

class Looker final : public Transform {
 public:
  Looker(const Appender& appender, std::shared_ptr<const LookupTable> table, Context& context,
         bool spread = false)
      : appender_(appender), table_(std::move(table)), context_(context), spread_(spread) {}

  Status Push(Batch batch, Output& out) override {
    ARROW_RETURN_NOT_OK(table_->Find(batch, found_));
    return appender_.Emit(batch, table_->rows(), found_, context_, out);
  }

  Status Finish(Output& /*out*/) override {
    table_->NoteMatches(spread_, context_);
    return Status::OK();
  }

 private:
  const Appender& appender_;
  const std::shared_ptr<const LookupTable> table_;
  Context& context_;
  const bool spread_;
  std::vector<RowId> found_;
};

/// Hands `rows` to `take`, sorted by one column as a `type`.
Status SortBy(int column, const TypePtr& type, const SpilledRows& rows, Context& context,
              std::function<Status(Batch)> take) {
  struct Taker final : Output {
    std::function<Status(Batch)> take;
    Status Emit(int /*port*/, Batch batch) override {
      batch.columns.erase(batch.columns.begin());
      return take(std::move(batch));
    }
  } taker;
  taker.take = std::move(take);
  const auto sorter = MakeSorter({{0}}, context);
  ARROW_RETURN_NOT_OK(rows.ForEach([&](Batch batch) {
    ARROW_ASSIGN_OR_RAISE(Column moments, CastToOrder(batch.columns[column], type));
    batch.columns.insert(batch.columns.begin(), std::move(moments));
    return sorter->Push(std::move(batch), taker);
  }));
  return sorter->Finish(taker);
}

class StreamLookup final : public Operator {
 public:
  StreamLookup(Traits traits, LookupRule rule, Appender appender)
      : Operator(std::move(traits)), rule_(std::move(rule)), appender_(std::move(appender)) {}

  std::vector<ColumnSet> Prune(const Demand& demand) override {
    ColumnSet input(traits().rejected->num_fields());
    ColumnSet lookup(rule_.lookup->num_fields());
    appender_.Prune(demand, input, lookup);
    MarkKeys(rule_.lookup_key, lookup);
    if (rule_.as_of) input[rule_.as_of->column] = lookup[rule_.as_of->lookup_column] = true;
    return {input, lookup};
  }

  Result<std::shared_ptr<const Cache>> Index(int /*port*/, std::vector<Batch> rows, int threads,
                                             Context& context) const override {
    return LookupTable::Build(rule_, std::move(rows), threads, context);
  }

  Result<std::unique_ptr<Transform>> Start(const Step& step, Context& context) const override {
    return std::make_unique<Looker>(
        appender_, std::static_pointer_cast<const LookupTable>(step.caches[kLookup]), context,
        step.spread);
  }

  Status RunOversized(const Step& /*step*/, std::span<const SpilledRows> ports, Context& context,
                      Output& out) const override {
    const SpilledRows& lookup = ports[kLookup];
    if (rule_.as_of) return MergeByMoment(*rule_.as_of, ports, context, out);
    // With one key, only the first row or the last can count.
    std::vector<Batch> ends;
    for (size_t i = 0; i < lookup.batches(); ++i) {
      if (i > 0 && i + 1 < lookup.batches()) continue;
      ARROW_ASSIGN_OR_RAISE(ends.emplace_back(), lookup.Read(i));
    }
    ARROW_ASSIGN_OR_RAISE(auto table, LookupTable::Build(rule_, std::move(ends), 1, context));
    Looker looker(appender_, std::move(table), context);
    return ports[kInput].ForEach([&](Batch batch) { return looker.Push(std::move(batch), out); });
  }

 private:
  /// One key's lookup rows, oldest first, with no NULL moment and no loser to an earlier twin.
  Result<SpilledRows> SortSeries(const LookupRule::AsOf& as_of, const SpilledRows& lookup,
                                 Context& context) const {
    SpilledRows series(std::make_shared<SpillFile>(context.spill()));
    Moments earlier;
    std::optional<OrderedValue> previous;
    bool noted = false;
    ARROW_RETURN_NOT_OK(
        SortBy(as_of.lookup_column, as_of.type, lookup, context, [&](const Batch& batch) {
          ARROW_ASSIGN_OR_RAISE(const Keys keys, Keys::Encode(rule_.lookup_key, batch));
          ARROW_ASSIGN_OR_RAISE(Moments moments,
                                Moments::Of(batch.columns[as_of.lookup_column], as_of.type));
          std::vector<uint32_t> kept;
          for (int64_t row = 0; row < batch.rows; ++row) {
            if (!moments[row] || keys[row].tag == Key::kNoMatch) break;
            const bool twin = std::exchange(previous, moments[row]) == moments[row];
            if (twin && !std::exchange(noted, true)) {
              ARROW_RETURN_NOT_OK(rule_.NoteDuplicate(batch, row, context));
            }
            if (!twin || !rule_.first_wins()) kept.push_back(row);
          }
          earlier = std::move(moments);
          ARROW_ASSIGN_OR_RAISE(const Batch rows, Take(batch, kept));
          return kept.empty() ? Status::OK() : series.Append(rows);
        }));
    return series;
  }

  /// Sorts both sides of one key, and looks each input row up in the one batch that can answer it.
  Status MergeByMoment(const LookupRule::AsOf& as_of, std::span<const SpilledRows> ports,
                       Context& context, Output& out) const {
    ARROW_ASSIGN_OR_RAISE(const SpilledRows series, SortSeries(as_of, ports[kLookup], context));
    size_t next = 0;
    std::vector<Batch> upcoming;
    Moments upcoming_moments;
    std::unique_ptr<Looker> looker;
    auto advance = [&] {
      ARROW_ASSIGN_OR_RAISE(auto table,
                            LookupTable::Build(rule_, std::exchange(upcoming, {}), 1, context));
      looker = std::make_unique<Looker>(appender_, std::move(table), context);
      if (next == series.batches()) return Status::OK();
      ARROW_ASSIGN_OR_RAISE(upcoming.emplace_back(), series.Read(next++));
      return Moments::Of(upcoming[0].columns[as_of.lookup_column], as_of.type)
          .Value(&upcoming_moments);
    };
    ARROW_RETURN_NOT_OK(advance());
    return SortBy(as_of.column, as_of.type, ports[kInput], context, [&](const Batch& batch) {
      ARROW_ASSIGN_OR_RAISE(const Moments moments,
                            Moments::Of(batch.columns[as_of.column], as_of.type));
      for (int64_t first = 0, end = 0; first < batch.rows; first = end) {
        while (end < batch.rows && (upcoming.empty() || moments[end] < upcoming_moments[0])) ++end;
        if (end > first) ARROW_RETURN_NOT_OK(looker->Push(batch.Slice(first, end - first), out));
        if (end < batch.rows) ARROW_RETURN_NOT_OK(advance());
      }
      return Status::OK();
    });
  }

  const LookupRule rule_;
  Appender appender_;
};

Result<LookupRule::AsOf> BindAsOf(const v1::StreamLookup::AsOf& options, const SchemaPtr& input,
                                  const SchemaPtr& lookup) {
  if (options.column().empty()) return Status::Invalid("'column' is missing; name the input's");
  LookupRule::AsOf as_of;
  ARROW_ASSIGN_OR_RAISE(as_of.column, FindColumn(*input, options.column()));
  ARROW_ASSIGN_OR_RAISE(as_of.lookup_column, FindColumn(*lookup, options.lookup_column().empty()
                                                                     ? options.column()
                                                                     : options.lookup_column()));
  ARROW_ASSIGN_OR_RAISE(as_of.type, Moments::CommonType({"input", input, {as_of.column}},
                                                        {"lookup", lookup, {as_of.lookup_column}}));
  return as_of;
}

}  // namespace

Result<OperatorPtr> BindStreamLookup(const v1::StreamLookup& options, Binding& binding) {
  ARROW_ASSIGN_OR_RAISE(const Input input, binding.AddInput("input", options.input()));
  ARROW_ASSIGN_OR_RAISE(const Input lookup, binding.AddInput("lookup", options.lookup()));
  if (lookup.changes) {
    return Status::Invalid("'lookup' is a change stream, which never ends; use change_join");
  }
  if (options.keys().empty() && !options.has_as_of()) {
    return Status::Invalid("'keys' is missing; list the columns to look rows up by");
  }
  std::vector<KeySide> sides = {{"input", input.schema}, {"lookup", lookup.schema}};
  ARROW_RETURN_NOT_OK(Prefix("'keys' in the input",
                             FindColumns(*input.schema, options.keys()).Value(&sides[0].columns)));
  const bool own = !options.lookup_keys().empty();
  ARROW_RETURN_NOT_OK(
      Prefix(own ? "'lookup_keys'" : "'keys' in the lookup (use 'lookup_keys' if its names differ)",
             FindColumns(*lookup.schema, own ? options.lookup_keys() : options.keys())
                 .Value(&sides[1].columns)));
  ARROW_ASSIGN_OR_RAISE(BoundKeys keys, BindKeys(sides, options.nulls_equal()));
  for (std::string& warning : keys.warnings) binding.Warn(std::move(warning));

  LookupRule rule{.input_key = keys.sides[kInput],
                  .lookup_key = keys.sides[kLookup],
                  .lookup = lookup.schema,
                  .on_duplicate = options.on_duplicate(),
                  .ordered = lookup.ordered};
  KeySpec shown = rule.input_key;
  if (options.has_as_of()) {
    auto as_of = BindAsOf(options.as_of(), input.schema, lookup.schema);
    ARROW_RETURN_NOT_OK(Prefix("'as_of'", as_of.status()));
    shown.push_back({as_of->column});
    rule.as_of = std::move(*as_of);
  }
  ARROW_ASSIGN_OR_RAISE(
      Appender appender,
      Appender::Bind(input.schema, shown, *lookup.schema, sides[kLookup].columns,
                     {options.fields().begin(), options.fields().end()}, options.on_miss()));
  appender.set_matched_key(rule.input_key);
  // An unordered lookup is warned of only if it turns out to have duplicates.
  Traits traits{.shape = Shape::kByKey,
                .output = appender.output(),
                .rejected = input.schema,
                .uses_order = lookup.ordered && options.on_duplicate() != v1::ON_DUPLICATE_FAIL,
                .ports = {{rule.input_key, true, Spread::kFreely}, {rule.lookup_key}},
                .drops = appender.drops()};
  if (options.on_duplicate() != v1::ON_DUPLICATE_FAIL) traits.latitude = appender.latitude();
  return std::make_unique<StreamLookup>(std::move(traits), std::move(rule), std::move(appender));
}

}  // namespace tenon
