#include "runtime/stream/row_by_row.h"

#include <arrow/type.h>

#include <algorithm>
#include <utility>

#include "runtime/base/names.h"
#include "runtime/expression/expression.h"
#include "runtime/expression/syntax.h"
#include "runtime/stream/change_operator.h"
#include "runtime/stream/row_codec.h"
#include "runtime/transform/changes.h"
#include "runtime/values/columns.h"
#include "tenon/v1/pipeline.pb.h"

namespace tenon {
namespace {

/// When a row that one change lets through may be kept back by the next, so that the rows that each
/// output holds must be remembered.
enum class Gate { kNever, kWithRejected, kAlways };

/// Takes what a transform makes of a run of changes, as a row for each change and port.
class Results final : public Output {
 public:
  /// `widths` are the ports' numbers of columns, and `ops` where each has __op, or -1.
  Results(size_t changes, std::array<int, 2> widths, std::array<int, 2> ops)
      : widths_(widths), ops_(ops), spans_{Spans(changes), Spans(changes)} {}

  /// The transform is given these changes, and their numbers as a last column.
  std::vector<int64_t> given;

  Status Emit(int port, Batch batch) override {
    // Those that drop the numbers give one row for each.
    const bool numbered = std::ssize(batch.columns) > widths_[port];
    const Column numbers = batch.columns.back();
    batch.columns.resize(widths_[port]);
    if (ops_[port] >= 0) batch.columns.erase(batch.columns.begin() + ops_[port]);
    if (batch.rows == 0) return Status::OK();
    ARROW_ASSIGN_OR_RAISE(const RowEncoder encoder, RowEncoder::Of(batch.columns));
    for (int64_t row = 0; row < batch.rows; ++row) {
      const size_t start = bytes_.size();
      encoder.AppendRow(row, bytes_);
      const int64_t change = numbered ? Values<int64_t>(*numbers)[row] : given[next_++];
      spans_[port][change] = {start, bytes_.size() - start};
    }
    return Status::OK();
  }

  Cell Row(int port, size_t change) const {
    const auto [start, size] = spans_[port][change];
    return size == 0 ? Cell() : std::string_view(bytes_).substr(start, size);
  }

 private:
  using Spans = std::vector<std::pair<size_t, size_t>>;

  const std::array<int, 2> widths_;
  const std::array<int, 2> ops_;
  std::array<Spans, 2> spans_;
  ByteString bytes_;
  size_t next_ = 0;
};

class RowByRow final : public ChangeOperator {
 public:
  RowByRow(Traits traits, std::vector<int> primary_key, OperatorPtr op, const Input& input,
           Gate gate)
      : ChangeOperator(std::move(traits), std::move(primary_key)),
        op_(std::move(op)),
        types_(ValueTypes(*input.schema)),
        gate_(gate) {
    const arrow::Schema& output = *op_->traits().output;
    widths_ = {output.num_fields(), input.schema->num_fields()};
    ops_ = {output.GetFieldIndex(kOpColumn), input.schema->num_fields() - 1};
  }

  std::vector<ColumnSet> Prune(const Demand& demand) override {
    ports_ = demand.rejected_used ? 2 : 1;
    gated_ = gate_ == Gate::kAlways || (gate_ == Gate::kWithRejected && demand.rejected_used);
    return op_->Prune({.columns = ColumnSet(widths_[kMainPort], true),
                       .rejected_used = demand.rejected_used,
                       .rejected_columns = ColumnSet(demand.rejected_columns.size(), true)});
  }

  Result<std::unique_ptr<Reader>> Scan(std::string_view split, Context& context) const override {
    return op_->Scan(split, context);
  }

  Result<std::shared_ptr<const Cache>> Index(int port, std::vector<Batch> rows, int threads,
                                             Context& context) const override {
    return op_->Index(port, std::move(rows), threads, context);
  }

  Status Apply(Turn& turn) const override {
    return ChangeReader({turn.changes.front()})
        .ForEachRun(turn.context.job.batch_rows, [&](const ChangeReader::Run& run) {
          Results results(run.changes.size(), widths_, ops_);
          ARROW_RETURN_NOT_OK(Transform(run.changes, turn, results));
          for (size_t i = 0; i < run.changes.size(); ++i) {
            for (int port = 0; port < ports_; ++port) {
              ARROW_RETURN_NOT_OK(Pass(run.changes[i], results.Row(port, i), port, turn));
            }
          }
          return turn.context.CheckCancelled();
        });
  }

 private:
  Status Transform(const std::vector<Change>& changes, Turn& turn, Results& results) const {
    std::vector<Change> given;
    for (size_t i = 0; i < changes.size(); ++i) {
      if (gated_ && changes[i].op == Op::kDelete) continue;
      given.push_back(changes[i]);
      results.given.push_back(static_cast<int64_t>(i));
    }
    if (given.empty()) return Status::OK();
    ARROW_ASSIGN_OR_RAISE(Batch batch, DecodeChanges(types_, given));
    const bool numbered = op_->traits().rejected != nullptr;
    if (numbered) {
      ARROW_ASSIGN_OR_RAISE(batch.columns.emplace_back(),
                            MakeColumn<int64_t>(arrow::int64(), Validity(batch.rows),
                                                [&](int64_t row) { return results.given[row]; }));
    }
    const Step step{.caches = turn.caches, .carries_ordinal = numbered, .spread = true};
    ARROW_ASSIGN_OR_RAISE(const auto transform, op_->Start(step, turn.context));
    ARROW_RETURN_NOT_OK(transform->Push(std::move(batch), results));
    return transform->Finish(results);
  }

  /// Emits what a change does to an output, where it has become `row`.
  Status Pass(Change change, const Cell& row, int port, Turn& turn) const {
    ChangeWriter& out = *turn.outputs[port];
    if (!gated_) return row ? out.Add({change.op, change.place, change.key, *row}) : Status::OK();
    const Space held{turn.row_scope, turn.owner, static_cast<uint32_t>(port)};
    const Cell old = turn.state.Get(held, change.key);
    if (row) {
      change.op = old ? change.op : Op::kInsert;
      change.row = *row;
    } else if (old) {
      change.op = Op::kDelete;
      change.row = *old;
    } else {
      return turn.state.Tidy();
    }
    ARROW_RETURN_NOT_OK(out.Add(change));
    turn.state.Put(held, change.key, row);
    return turn.state.Tidy();
  }

  const OperatorPtr op_;
  const std::vector<TypePtr> types_;
  const Gate gate_;
  std::array<int, 2> widths_{};
  std::array<int, 2> ops_{};
  int ports_ = 1;
  bool gated_ = false;
};

Result<Gate> GateOf(const v1::Transform& spec, const arrow::Schema& input) {
  if (spec.has_filter()) {
    // A condition on __op picks among the changes themselves, not among rows.
    ARROW_ASSIGN_OR_RAISE(const Expression condition,
                          Expression::BindCondition(spec.filter().where(), input));
    ColumnSet read(input.num_fields());
    condition.MarkColumns(read);
    return read.back() ? Gate::kNever : Gate::kAlways;
  }
  // Only one of these is set.
  const v1::OnMiss on_miss =
      std::max({spec.stream_lookup().on_miss(), spec.database_lookup().on_miss(),
                spec.dimension_lookup().on_miss(), spec.combination_lookup().on_miss()});
  return on_miss == v1::ON_MISS_DROP || on_miss == v1::ON_MISS_FAIL ? Gate::kAlways
                                                                    : Gate::kWithRejected;
}

Status CheckKeepsOp(const v1::Transform& spec, const arrow::Schema& input) {
  auto is_op = [&](const std::string& name) {
    return FindName(input.field_names(), name) == input.num_fields() - 1;
  };
  bool touched = std::ranges::any_of(spec.select().drop(), is_op) ||
                 std::ranges::any_of(spec.compute().columns(), is_op, &v1::NamedExpression::name);
  for (const v1::Select::Column& column : spec.select().columns()) {
    touched = touched || (column.as() == kOpColumn && !is_op(column.name()));
  }
  if (!touched) return Status::OK();
  return Status::Invalid("changes always end in the column __op, which cannot be dropped or ",
                         "replaced; leave it alone, or copy it under another name");
}

/// Where the input's primary key is in `output`; empty if some of it is not.
std::vector<int> FollowKey(const v1::Select& select, const Input& input,
                           const arrow::Schema& output) {
  const std::vector<std::string> names = input.schema->field_names();
  std::vector<int> key;
  for (const int column : input.primary_key) {
    std::string name = names[column];
    if (!select.columns().empty()) {
      const auto kept = std::ranges::find(select.columns(), column, [&](const auto& given) {
        return FindName(names, given.name());
      });
      if (kept == select.columns().end()) return {};
      if (!kept->as().empty()) name = kept->as();
    }
    if (key.emplace_back(FindName(output.field_names(), name)) < 0) return {};
  }
  return key;
}

bool ReadsOnly(const expression::Syntax& syntax, const std::vector<std::string>& names,
               const ColumnSet& allowed) {
  if (syntax.form == expression::Syntax::Form::kColumn) {
    const int column = FindName(names, syntax.word);
    return column >= 0 && allowed[column];
  }
  return std::ranges::all_of(
      syntax.operands, [&](const auto& operand) { return ReadsOnly(operand, names, allowed); });
}

/// Whether the primary key's columns still have one value for a row's whole life. They may be
/// recomputed from each other, but not from a column that an update can change.
Result<bool> KeepsKey(const v1::Compute& compute, const Input& input) {
  std::vector<std::string> names = input.schema->field_names();
  ColumnSet steady(names.size());
  for (const int column : input.primary_key) steady[column] = true;
  for (const v1::NamedExpression& column : compute.columns()) {
    ARROW_ASSIGN_OR_RAISE(const expression::Syntax syntax, expression::Parse(column.expr()));
    const bool is_steady = ReadsOnly(syntax, names, steady);
    if (const int place = FindName(names, column.name()); place >= 0) {
      steady[place] = is_steady;
    } else {
      names.push_back(column.name());
      steady.push_back(is_steady);
    }
  }
  return std::ranges::all_of(input.primary_key, [&](int column) -> bool { return steady[column]; });
}

}  // namespace

Result<OperatorPtr> RunOnChanges(const v1::Transform& spec, OperatorPtr op, const Input& input) {
  ARROW_RETURN_NOT_OK(CheckKeepsOp(spec, *input.schema));
  ARROW_ASSIGN_OR_RAISE(const Gate gate, GateOf(spec, *input.schema));
  Traits traits = op->traits();
  arrow::FieldVector fields = traits.output->fields();
  std::erase_if(fields, [](const auto& field) { return field->name() == kOpColumn; });
  if (fields.empty()) return Status::Invalid("only __op would be left; keep another column too");
  fields.push_back(input.schema->fields().back());
  traits.output = arrow::schema(std::move(fields));
  ARROW_ASSIGN_OR_RAISE(const bool keeps_key, KeepsKey(spec.compute(), input));
  std::vector<int> key;
  if (keeps_key) key = FollowKey(spec.select(), input, *traits.output);
  return std::make_unique<RowByRow>(std::move(traits), std::move(key), std::move(op), input, gate);
}

}  // namespace tenon
