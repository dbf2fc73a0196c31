#include "runtime/transforms/join/join.h"

#include <arrow/type.h>
#include <algorithm>

#include "runtime/base/names.h"
#include "runtime/sort/sort_keys.h"
#include "runtime/transforms/join/chunks.h"
#include "runtime/transforms/join/join_probe.h"
#include "runtime/transforms/join/live_join.h"
#include "runtime/transforms/join/pairing.h"
#include "runtime/transforms/join/range_routing.h"
#include "runtime/values/types.h"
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
    spec_.prefer_columns.resize(used.size());
    if (spec_.prefer) {
      spec_.prefer->MarkColumns(spec_.prefer_columns);
      spec_.prefer->MarkColumns(used);
    }
    return spec_.columns.Needed(used);
  }

  Result<std::shared_ptr<const Cache>> Index(int port, std::vector<Batch> rows, int threads,
                                             Context& /*context*/) const override {
    return spec_.Index(port, std::move(rows), threads);
  }

  Result<std::unique_ptr<Transform>> Start(const Step& step, Context& context) const override {
    if (step.phase == Phase::kSample || step.phase == Phase::kRoute) {
      return StartRouting(spec_.inequalities, step);
    }
    if (spec_.pairs) return StartPairing(spec_, step, context);
    return std::make_unique<JoinProbe>(spec_, step, context);
  }

  Status RunOversized(const Step& step, std::span<const SpilledRows> ports, Context& context,
                      Output& out) const override {
    return (spec_.pairs ? PairInChunks : JoinInChunks)(spec_, step, ports, context, out);
  }

  void Unfold(Flow& flow) const override {
    LiveJoinRule rule{.columns = &spec_.columns, .wanted = spec_.wanted, .spec = &spec_};
    for (const int side : {kLeft, kRight}) {
      rule.sides.push_back(
          {spec_.sides[side].key, spec_.sides[1 - side].alone != Alone::kUnmatched});
    }
    UnfoldJoin(flow, std::move(rule), *traits().output);
  }

 private:
  JoinSpec spec_;
};

Status CheckKeyless(const v1::Join& options) {
  if (options.where().empty()) {
    return Status::Invalid(
        "'keys' is missing; list the columns to join on, give a 'where', or use cross_join");
  }
  const bool expects = options.expect() > v1::Join::EXPECT_MANY_TO_MANY;
  if (!expects && options.ignore().empty() && !options.nulls_equal()) return Status::OK();
  return Status::Invalid(expects                 ? "'expect'"
                         : options.nulls_equal() ? "'nulls_equal'"
                                                 : "'ignore'",
                         " is about 'keys', and there are none; list them");
}

Result<std::vector<KeySide>> BindSides(const v1::Join& options, const Input& left,
                                       const Input& right) {
  if (options.keys().empty()) ARROW_RETURN_NOT_OK(CheckKeyless(options));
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
  if (spec.sides[kLeft].unique || spec.sides[kRight].unique || spec.pairs) return {};
  if (spec.where && spec.where->may_fail()) return {};
  const auto keeps_misses = [&](int side) { return spec.sides[side].alone == Alone::kUnmatched; };
  const bool inner = !keeps_misses(kLeft) && !keeps_misses(kRight);
  const bool loose = std::ranges::any_of(
      spec.sides[kLeft].key, [](const KeyColumn& key) { return key.ignored.value_or(0) != 0; });
  Latitude latitude;
  for (const int side : {kLeft, kRight}) {
    if (!keeps_misses(side)) latitude.pairings.push_back({1 - side, side});
    Latitude::Passage passage = spec.columns.PassageTo(side, inner && !loose);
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

Traits TraitsOf(const JoinSpec& spec, const std::string& indicator, bool guarded) {
  arrow::FieldVector fields =
      (spec.emits_pairs ? spec.columns.schema() : spec.sides[kLeft].input.schema)->fields();
  if (spec.has_indicator) AppendField(fields, indicator, arrow::utf8());
  // A table shows its repeated keys at no cost. If both sides must be unique, the streamed one
  // has to remember its keys too.
  const bool both_unique = spec.sides[kLeft].unique && spec.sides[kRight].unique;
  Traits traits{.shape = Shape::kByKey,
                .output = arrow::schema(std::move(fields)),
                .keeps_order = false,
                .uses_order = spec.pairs,
                .grows = both_unique || spec.pairs,
                .extra_index_bytes = spec.index_bytes_per_row() - JoinTable::kBytesPerRow,
                .most_rows = spec.most_rows,
                .too_many_rows = spec.too_many_rows};
  if (spec.sides[kLeft].key.empty() && !spec.pairs) {
    // Where nearly every held row would go to every range, a join that stops at the first match is
    // quicker in chunks.
    const std::vector<Inequality>& chosen = spec.inequalities.chosen;
    traits.costly = chosen.empty();
    traits.by_range = !chosen.empty() &&
                      (spec.emits_pairs || chosen.front().lower_side != chosen.back().lower_side);
  }
  if (!guarded) traits.latitude = LatitudeOf(spec, traits.output->num_fields());
  for (int side : {kLeft, kRight}) {
    const JoinSpec::Side& own = spec.sides[side];
    const bool marks = spec.sides[1 - side].alone != Alone::kNone;
    traits.ports.push_back({.key = own.key,
                            .can_stream = !own.unique || both_unique,
                            .spread = own.unique ? Spread::kNever
                                      : marks    ? Spread::kMarking
                                                 : Spread::kFreely});
  }
  // A left row's search ends at its first match, but a right row would have to find them all.
  if (spec.pairs || (!spec.emits_pairs && !spec.inequalities.empty())) {
    traits.ports[kLeft].can_stream = true;
    traits.ports[kRight].can_stream = false;
    traits.grows |= spec.sides[kLeft].unique;
  }
  if (spec.pairs) traits.ports[kLeft].spread = Spread::kNever;
  return traits;
}

std::vector<std::string> PrimaryKeyOf(const JoinSpec& spec, std::array<Input, 2> inputs) {
  for (const int side : {kLeft, kRight}) {
    // Rows that are no changes have none, but `expect` may say that their key is one.
    const JoinSpec::Side& own = spec.sides[side];
    if (!inputs[side].changes && own.unique && own.alone == Alone::kNone) {
      inputs[side].primary_key = own.input.columns;
    }
  }
  std::vector<std::string> names =
      JoinedPrimaryKey(spec.columns, std::span(inputs).first(spec.emits_pairs ? 2 : 1));
  // Two rows that `where` keeps apart would both have the key column that they share.
  const bool full =
      spec.sides[kLeft].alone != Alone::kNone && spec.sides[kRight].alone != Alone::kNone;
  const size_t apart = inputs[kLeft].primary_key.size() + inputs[kRight].primary_key.size();
  if (full && spec.where && names.size() < apart) names.clear();
  return names;
}

/// Adds the keys and inequalities that the text of `spec.where` implies.
Status IndexWhere(const std::string& where, JoinSpec& spec) {
  ARROW_ASSIGN_OR_RAISE(Implied implied, Analyse(where, spec.inner_columns));
  spec.inequalities = std::move(implied.inequalities);
  // What must be unique is the key as it is listed.
  if (spec.sides[kLeft].unique || spec.sides[kRight].unique) return Status::OK();
  for (const int side : {kLeft, kRight}) {
    std::ranges::move(implied.keys[side], std::back_inserter(spec.sides[side].key));
  }
  return Status::OK();
}

Status BindWhere(const std::string& where, JoinSpec& spec) {
  auto condition = Expression::BindCondition(where, *spec.inner_columns.schema());
  ARROW_RETURN_NOT_OK(Prefix("'where'", condition.status()));
  spec.where = std::move(*condition);
  return IndexWhere(where, spec);
}

Status BindPrefer(const std::string& prefer, JoinSpec& spec) {
  if (!spec.pairs) return Status::Invalid("it chooses among pairs; add 'pair: one_to_one'");
  ARROW_ASSIGN_OR_RAISE(Expression bound, Expression::Bind(prefer, *spec.inner_columns.schema()));
  if (!IsSortable(*bound.type())) {
    return Status::Invalid("it is ", TypeName(*bound.type()),
                           ", which has no order; give a number");
  }
  ARROW_ASSIGN_OR_RAISE(spec.prefer_as, OrderOf(bound.type()));
  spec.prefer = std::move(bound);
  return Status::OK();
}

}  // namespace

Result<OperatorPtr> JoinByCondition(const std::vector<KeySide>& sides, const std::string& where,
                                    const Expression& bound, const Traits& limit, bool guarded) {
  const JoinedColumns columns(sides, 2);
  JoinSpec spec{.sides = {{{sides[kLeft]}, {sides[kRight]}}},
                .columns = columns,
                .inner_columns = columns,
                .most_rows = limit.most_rows,
                .too_many_rows = limit.too_many_rows};
  spec.where = bound;
  ARROW_RETURN_NOT_OK(IndexWhere(where, spec));
  Traits traits = TraitsOf(spec, "", guarded);
  if (traits.costly) return nullptr;
  return std::make_unique<Join>(std::move(traits), std::move(spec));
}

Result<OperatorPtr> BindJoin(const v1::Join& options, Binding& binding) {
  if (!v1::JoinType_IsValid(options.type()) || !v1::Join::Expect_IsValid(options.expect())) {
    return Status::Invalid("'type' or 'expect' has a value that this tenon does not know");
  }
  std::array<Input, 2> inputs;
  ARROW_ASSIGN_OR_RAISE(inputs[kLeft], binding.AddInput("left", options.left()));
  ARROW_ASSIGN_OR_RAISE(inputs[kRight], binding.AddInput("right", options.right()));
  ARROW_ASSIGN_OR_RAISE(const std::vector<KeySide> sides,
                        BindSides(options, inputs[kLeft], inputs[kRight]));
  ARROW_ASSIGN_OR_RAISE(BoundKeys keys,
                        BindKeys(sides, options.nulls_equal(), IgnoredOf(options.ignore())));
  for (std::string& warning : keys.warnings) binding.Warn(std::move(warning));

  const bool may_lack_left =
      options.type() == v1::JOIN_TYPE_RIGHT || options.type() == v1::JOIN_TYPE_FULL;
  JoinSpec spec{.sides = {{{sides[kLeft], keys.sides[kLeft]}, {sides[kRight], keys.sides[kRight]}}},
                .columns = JoinedColumns(sides, may_lack_left ? 0 : 1, options.keep_keys()),
                .inner_columns = JoinedColumns(sides, 2, options.keep_keys()),
                .pairs = options.pair() == v1::Join::PAIR_ONE_TO_ONE,
                .has_indicator = !options.indicator().empty()};
  ApplyType(options.type(), spec);
  const bool one_to_one = options.expect() == v1::Join::EXPECT_ONE_TO_ONE;
  spec.sides[kLeft].unique = one_to_one || options.expect() == v1::Join::EXPECT_ONE_TO_MANY;
  spec.sides[kRight].unique = one_to_one || options.expect() == v1::Join::EXPECT_MANY_TO_ONE;
  if (!options.where().empty()) ARROW_RETURN_NOT_OK(BindWhere(options.where(), spec));
  if (!options.prefer().empty()) {
    ARROW_RETURN_NOT_OK(Prefix("'prefer'", BindPrefer(options.prefer(), spec)));
  }
  Traits traits = TraitsOf(spec, options.indicator(), /*guarded=*/false);
  if (inputs[kLeft].changes || inputs[kRight].changes) {
    if (spec.pairs) return Status::Invalid("changes cannot be paired one to one; drop 'pair'");
    traits.primary_key = PrimaryKeyOf(spec, inputs);
  }
  return std::make_unique<Join>(std::move(traits), std::move(spec));
}

}  // namespace tenon
