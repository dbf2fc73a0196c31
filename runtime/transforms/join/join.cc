#include "runtime/transforms/join/join.h"

#include <arrow/type.h>

#include "runtime/base/names.h"
#include "runtime/transforms/join/indexed_rows.h"
#include "runtime/transforms/join/join_probe.h"
#include "tenon/v1/joins.pb.h"

namespace tenon {
namespace {

using Alone = JoinSpec::Alone;

class Join final : public Operator {
 public:
  Join(Traits traits, JoinSpec spec) : Operator(std::move(traits)), spec_(std::move(spec)) {}

  std::vector<ColumnSet> Prune(const Demand& demand) override {
    spec_.wanted = demand.columns;
    if (spec_.has_indicator) {
      spec_.indicator_wanted = spec_.wanted.back();
      spec_.wanted.pop_back();
    }
    spec_.wanted.resize(spec_.columns.schema()->num_fields());
    ColumnSet used = spec_.wanted;
    spec_.where_columns.resize(used.size());
    if (spec_.where) {
      spec_.where->MarkColumns(spec_.where_columns);
      spec_.where->MarkColumns(used);
    }
    return spec_.columns.Needed(used);
  }

  Result<std::shared_ptr<const Cache>> Index(int port, std::vector<Batch> rows, int threads,
                                             Context& /*context*/) const override {
    ARROW_ASSIGN_OR_RAISE(auto cache,
                          IndexedRows::Build(std::move(rows), spec_.sides[port].key, threads));
    const JoinTable& table = static_cast<const IndexedRows&>(*cache).table;
    const RowId repeated = table.repeated();
    if (repeated == kNoRow || !spec_.sides[port].unique) return cache;
    return spec_.Repeated(port, table.rows().batches()[BatchOf(repeated)], RowOf(repeated));
  }

  Result<std::unique_ptr<Transform>> Start(const Step& step, Context& context) const override {
    return std::make_unique<JoinProbe>(spec_, step, context);
  }

  /// Holds as much as fits, streams the whole of the other side past it, and so on.
  Status RunOversized(const Step& step, std::span<const SpilledRows> ports, Context& context,
                      Output& out) const override {
    const int held = 1 - step.streamed_port;
    const SpilledRows& streamed = ports[step.streamed_port];
    JoinProbe::History history{std::vector<bool>(streamed.rows())};
    for (size_t next = 0; !history.last_chunk;) {
      Reservation memory(context.memory());
      Coalescer chunk;
      // Two rows at least, so that a repeated key shows.
      while (next < ports[held].batches() &&
             (memory.TryResize(chunk.bytes() + chunk.rows() * JoinTable::kBytesPerRow) ||
              chunk.rows() < 2)) {
        ARROW_ASSIGN_OR_RAISE(Batch batch, ports[held].Read(next++));
        ARROW_RETURN_NOT_OK(chunk.Add(std::move(batch)));
      }
      history.last_chunk = next == ports[held].batches();
      Step chunked = step;
      chunked.caches.resize(2);
      ARROW_ASSIGN_OR_RAISE(std::vector<Batch> rows, chunk.Take());
      ARROW_ASSIGN_OR_RAISE(chunked.caches[held], Index(held, std::move(rows), 1, context));
      JoinProbe probe(spec_, std::move(chunked), context, &history);
      ARROW_RETURN_NOT_OK(streamed.ForEach([&](Batch batch) {
        ARROW_RETURN_NOT_OK(context.CheckCancelled());
        return probe.Push(std::move(batch), out);
      }));
      ARROW_RETURN_NOT_OK(probe.Finish(out));
    }
    return Status::OK();
  }

 private:
  JoinSpec spec_;
};

Result<std::vector<KeySide>> BindSides(const v1::Join& options, Binding& binding) {
  ARROW_ASSIGN_OR_RAISE(const Input left, binding.AddInput("left", options.left()));
  ARROW_ASSIGN_OR_RAISE(const Input right, binding.AddInput("right", options.right()));
  if (options.keys().empty()) {
    return Status::Invalid("'keys' is missing; list the columns to join on, or use cross_join");
  }
  std::vector<KeySide> sides = {{"left", left.schema}, {"right", right.schema}};
  ARROW_RETURN_NOT_OK(Prefix("'keys' in the left input",
                             FindColumns(*left.schema, options.keys()).Value(&sides[0].columns)));
  const bool own = !options.right_keys().empty();
  ARROW_RETURN_NOT_OK(Prefix(
      own ? "'right_keys'" : "'keys' in the right input (use 'right_keys' if its names differ)",
      FindColumns(*right.schema, own ? options.right_keys() : options.keys())
          .Value(&sides[1].columns)));
  return sides;
}

void ApplyType(v1::JoinType type, JoinSpec& spec) {
  const bool full = type == v1::JOIN_TYPE_FULL;
  if (full || type == v1::JOIN_TYPE_LEFT || type == v1::JOIN_TYPE_ANTI) {
    spec.sides[kLeft].alone = Alone::kUnmatched;
  }
  if (full || type == v1::JOIN_TYPE_RIGHT) spec.sides[kRight].alone = Alone::kUnmatched;
  if (type == v1::JOIN_TYPE_SEMI) spec.sides[kLeft].alone = Alone::kMatched;
  spec.emits_pairs = type != v1::JOIN_TYPE_SEMI && type != v1::JOIN_TYPE_ANTI;
}

Latitude LatitudeOf(const JoinSpec& spec, int width) {
  if (spec.sides[kLeft].unique || spec.sides[kRight].unique) return {};
  if (spec.where && spec.where->may_fail()) return {};
  const auto keeps_misses = [&](int side) { return spec.sides[side].alone == Alone::kUnmatched; };
  const bool inner = !keeps_misses(kLeft) && !keeps_misses(kRight);
  Latitude latitude;
  for (const int side : {kLeft, kRight}) {
    if (!keeps_misses(side)) latitude.pairings.push_back({1 - side, side});
    Latitude::Passage passage = spec.columns.PassageTo(side, inner);
    passage.columns.resize(width - static_cast<int>(spec.has_indicator));
    passage.columns.resize(width, -1);
    if (!keeps_misses(1 - side)) {
      latitude.passages.push_back(std::move(passage));
    } else if (!keeps_misses(side) && spec.emits_pairs) {
      latitude.outer = std::move(passage);
    }
  }
  return latitude;
}

Traits TraitsOf(const JoinSpec& spec, const std::string& indicator) {
  arrow::FieldVector fields =
      (spec.emits_pairs ? spec.columns.schema() : spec.sides[kLeft].input.schema)->fields();
  if (spec.has_indicator) AppendField(fields, indicator, arrow::utf8());
  // A table shows its repeated keys at no cost. If both sides must be unique, the streamed one
  // has to remember its keys too.
  const bool both_unique = spec.sides[kLeft].unique && spec.sides[kRight].unique;
  Traits traits{.shape = Shape::kByKey,
                .output = arrow::schema(std::move(fields)),
                .keeps_order = false,
                .grows = both_unique};
  traits.latitude = LatitudeOf(spec, traits.output->num_fields());
  for (int side : {kLeft, kRight}) {
    const JoinSpec::Side& own = spec.sides[side];
    const bool marks = spec.sides[1 - side].alone != Alone::kNone;
    traits.ports.push_back({.key = own.key,
                            .can_stream = !own.unique || both_unique,
                            .spread = own.unique ? Spread::kNever
                                      : marks    ? Spread::kMarking
                                                 : Spread::kFreely});
  }
  return traits;
}

}  // namespace

Result<OperatorPtr> BindJoin(const v1::Join& options, Binding& binding) {
  if (!v1::JoinType_IsValid(options.type()) || !v1::Join::Expect_IsValid(options.expect())) {
    return Status::Invalid("'type' or 'expect' has a value that this tenon does not know");
  }
  ARROW_ASSIGN_OR_RAISE(const std::vector<KeySide> sides, BindSides(options, binding));
  ARROW_ASSIGN_OR_RAISE(BoundKeys keys, BindKeys(sides, options.nulls_equal()));
  for (std::string& warning : keys.warnings) binding.Warn(std::move(warning));

  const bool may_lack_left =
      options.type() == v1::JOIN_TYPE_RIGHT || options.type() == v1::JOIN_TYPE_FULL;
  JoinSpec spec{.sides = {{{sides[kLeft], keys.sides[kLeft]}, {sides[kRight], keys.sides[kRight]}}},
                .columns = JoinedColumns(sides, may_lack_left ? 0 : 1, options.keep_keys()),
                .inner_columns = JoinedColumns(sides, 2, options.keep_keys()),
                .has_indicator = !options.indicator().empty()};
  ApplyType(options.type(), spec);
  const bool one_to_one = options.expect() == v1::Join::EXPECT_ONE_TO_ONE;
  spec.sides[kLeft].unique = one_to_one || options.expect() == v1::Join::EXPECT_ONE_TO_MANY;
  spec.sides[kRight].unique = one_to_one || options.expect() == v1::Join::EXPECT_MANY_TO_ONE;
  if (!options.where().empty()) {
    auto where = Expression::BindCondition(options.where(), *spec.inner_columns.schema());
    ARROW_RETURN_NOT_OK(Prefix("'where'", where.status()));
    spec.where = std::move(*where);
  }
  Traits traits = TraitsOf(spec, options.indicator());
  return std::make_unique<Join>(std::move(traits), std::move(spec));
}

}  // namespace tenon
