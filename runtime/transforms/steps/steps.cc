#include "runtime/transforms/steps/steps.h"

#include <arrow/type.h>

#include <algorithm>
#include <set>

#include <map>
#include "runtime/base/names.h"
#include "runtime/batch/gather.h"
#include "runtime/expression/expression.h"
#include "runtime/expression/syntax.h"
#include "runtime/operator/changes.h"
#include "runtime/stream/located.h"
#include "runtime/stream/net.h"
#include "runtime/stream/unique.h"
#include "runtime/transforms/steps/divide.h"
#include "runtime/values/columns.h"
#include "runtime/values/types.h"
#include "tenon/v1/steps.pb.h"

namespace tenon {
namespace {

/// An operator that keeps nothing from one batch to the next.
class Stateless : public Operator {
 public:
  using Operator::Operator;

  Result<std::unique_ptr<Transform>> Start(const Step& /*step*/, Context& /*context*/) const final {
    return std::make_unique<Runner>(*this);
  }

 private:
  class Runner final : public Transform {
   public:
    explicit Runner(const Stateless& step) : step_(step) {}
    Status Push(Batch batch, Output& out) override { return step_.Apply(std::move(batch), out); }

   private:
    const Stateless& step_;
  };

  virtual Status Apply(Batch batch, Output& out) const = 0;
};

class Select final : public Stateless {
 public:
  Select(Traits traits, std::vector<int> sources, int input_width)
      : Stateless(std::move(traits)), sources_(std::move(sources)), input_width_(input_width) {}

  std::vector<ColumnSet> Prune(const Demand& demand) override {
    ColumnSet needed(input_width_);
    for (size_t i = 0; i < sources_.size(); ++i) {
      if (demand.columns[i]) needed[sources_[i]] = true;
    }
    return {needed};
  }

 private:
  Status Apply(Batch batch, Output& out) const override {
    Batch selected{.rows = batch.rows};
    for (const int source : sources_) selected.columns.push_back(batch.columns[source]);
    return out.Emit(std::move(selected));
  }

  std::vector<int> sources_;
  int input_width_;
};

class Compute final : public Operator {
 public:
  struct Assignment {
    std::string name;
    int column;
    Expression value;
  };

  /// `new_key` is the primary key of changes, if it is recomputed.
  Compute(Traits traits, std::vector<Assignment> assignments, const Input& input, KeySpec new_key)
      : Operator(std::move(traits)),
        assignments_(std::move(assignments)),
        input_width_(input.schema->num_fields()),
        error_column_(input_width_ - (input.changes ? 1 : 0)),
        changes_(input.changes),
        new_key_(std::move(new_key)) {}

  std::vector<ColumnSet> Prune(const Demand& demand) override {
    demand_ = demand;
    ColumnSet needed = demand.columns;
    for (size_t i = assignments_.size(); i-- > 0;) {
      if (needed[assignments_[i].column] ||
          (demand.rejected_used && assignments_[i].value.may_fail())) {
        needed[assignments_[i].column] = false;
        assignments_[i].value.MarkColumns(needed);
      } else {
        assignments_.erase(assignments_.begin() + i);
      }
    }
    needed.resize(input_width_);
    for (int i = 0; demand.rejected_used && i < error_column_; ++i) {
      if (demand.rejected_columns[i]) needed[i] = true;
    }
    return {needed};
  }

  void Unfold(Flow& flow) const override {
    if (demand_.rejected_used && demand_.rejected_columns[error_column_ + 1]) {
      const ChangeStream rejected = flow.OutputOf(flow.node(), kRejectedPort);
      flow.steps[rejected.step].gives[rejected.port] = -1;
      flow.Give(Paired(flow, Located(flow, rejected, error_column_ + 1)), kRejectedPort);
    }
    const ChangeStream changes = flow.OutputOf(flow.node(), kMainPort);
    const auto is_used = [&](const KeyColumn& part) {
      return changes.types[part.column] != nullptr;
    };
    if (new_key_.empty() || !std::ranges::all_of(new_key_, is_used)) return;
    const ChangeStream unique = Unique(flow, changes, new_key_, traits().output,
                                       "compute a primary key that tells them apart");
    flow.steps[changes.step].gives[changes.port] = -1;
    flow.Give(unique);
  }

  Result<std::unique_ptr<Transform>> Start(const Step& /*step*/,
                                           Context& /*context*/) const override {
    return std::make_unique<Computer>(*this);
  }

 private:
  /// Takes as many rows at a time as the last ones suggest will give about kBatchBytes of text.
  class Computer final : public Transform {
   public:
    explicit Computer(const Compute& step) : step_(step) {
      for (const Assignment& assignment : step.assignments_) {
        if (arrow::is_binary_like(assignment.value.type()->storage_id()))
          texts_.push_back(assignment.column);
      }
      if (!texts_.empty()) at_once_ = kFirstRows;
    }

    Status Push(Batch batch, Output& out) override {
      for (int64_t first = 0; first < batch.rows;) {
        Batch piece = batch.Slice(first, std::min(at_once_, batch.rows - first));
        first += piece.rows;
        ARROW_RETURN_NOT_OK(step_.Apply(piece, out));
        if (piece.rows == 0) continue;
        int64_t bytes = 1;
        for (const int column : texts_) bytes += Batch{piece.rows, {piece.columns[column]}}.Bytes();
        at_once_ = std::clamp<int64_t>(kBatchBytes * piece.rows / bytes, 1, kMaxBatchRows);
        ARROW_RETURN_NOT_OK(out.Emit(piece.Keep(step_.demand_.columns)));
      }
      return Status::OK();
    }

   private:
    static constexpr int64_t kFirstRows = 64;

    const Compute& step_;
    std::vector<int> texts_;
    int64_t at_once_ = kMaxBatchRows;
  };

  Status Apply(Batch& batch, Output& out) const {
    const Batch input = batch;
    // An ordinal stays last.
    batch.columns.insert(batch.columns.begin() + input_width_,
                         demand_.columns.size() - input_width_, nullptr);
    std::map<uint32_t, std::string> errors;
    for (const auto& [name, column, value] : assignments_) {
      const auto named = [&name](const Status& error) {
        return Prefix("column " + Quote(name), error);
      };
      std::vector<int64_t> failed;
      Result<Column> computed =
          demand_.rejected_used ? value.Try(batch, failed) : value.Evaluate(batch);
      if (!computed.ok()) return named(computed.status());
      for (const int64_t row : failed) {
        if (!errors.contains(row))
          errors[row] = named(value.Evaluate(batch.Slice(row, 1)).status()).message();
      }
      batch.columns[column] = *std::move(computed);
    }
    return errors.empty() ? Status::OK() : Reject(input, errors, batch, out);
  }

  /// Takes the rows that have errors out of `computed`.
  Status Reject(const Batch& input, const std::map<uint32_t, std::string>& errors, Batch& computed,
                Output& out) const {
    std::array<std::vector<uint32_t>, 2> rows;
    for (uint32_t row = 0; row < input.rows; ++row)
      rows[errors.contains(row) ? kRejectedPort : kMainPort].push_back(row);
    ARROW_ASSIGN_OR_RAISE(computed, Take(computed, rows[kMainPort]));
    ARROW_ASSIGN_OR_RAISE(Batch rejected, Take(input, rows[kRejectedPort]));
    const auto append = [&](int64_t row, std::string& text) {
      text += errors.at(rows[kRejectedPort][row]);
    };
    ARROW_ASSIGN_OR_RAISE(const Column causes,
                          MakeTextColumn(arrow::utf8(), Validity(rejected.rows), append));
    rejected.columns.insert(rejected.columns.begin() + error_column_, causes);
    if (changes_) {
      // A later step fills the positions in.
      ARROW_ASSIGN_OR_RAISE(const Column positions, Nulls(arrow::utf8(), rejected.rows));
      rejected.columns.insert(rejected.columns.begin() + error_column_ + 1, positions);
    }
    return out.Emit(kRejectedPort, rejected.Keep(demand_.rejected_columns));
  }

  std::vector<Assignment> assignments_;
  int input_width_;
  int error_column_;
  bool changes_;
  KeySpec new_key_;
  Demand demand_;
};

class Filter final : public Stateless {
 public:
  Filter(const SchemaPtr& schema, Drops drops, Latitude latitude, Expression condition)
      : Stateless({.output = schema,
                   .rejected = schema,
                   .drops = drops,
                   .latitude = std::move(latitude)}),
        condition_(std::move(condition)) {}

  std::vector<ColumnSet> Prune(const Demand& demand) override {
    demand_ = demand;
    ColumnSet needed = WantedOfEither(demand);
    if (!demand.tested) condition_.MarkColumns(needed);
    return {needed};
  }

 private:
  Status Apply(Batch batch, Output& out) const override {
    if (demand_.tested) return out.Emit(std::move(batch));
    ARROW_ASSIGN_OR_RAISE(const std::vector<uint32_t> kept, condition_.Select(batch));
    return Divide(batch, kept, demand_, out);
  }

  Expression condition_;
  Demand demand_;
};

/// The columns of a compute, as they grow. A schema is made anew only for an expression that reads
/// what has changed, so that thousands of columns bind in linear time.
class Widening {
 public:
  explicit Widening(SchemaPtr input)
      : schema_(std::move(input)), fields_(schema_->fields()), names_(schema_->field_names()) {}

  const SchemaPtr& schema() { return schema_ = arrow::schema(fields_); }

  const arrow::Schema& For(std::string_view sql) {
    const Result<expression::Syntax> root = expression::Parse(sql);
    return root.ok() && IsCurrent(*root) ? *schema_ : *schema();
  }

  /// Gives the column's place.
  int Set(const std::string& name, const TypePtr& type) {
    int place = schema_->GetFieldIndex(name);
    if (place < 0 || names_[place] != name) place = FindName(names_, name);
    if (place < 0) {
      place = static_cast<int>(fields_.size());
      fields_.emplace_back();
      names_.emplace_back();
    }
    fields_[place] = arrow::field(name, type);
    names_[place] = name;
    return place;
  }

 private:
  bool IsCurrent(const expression::Syntax& node) const {
    if (node.form == expression::Syntax::Form::kColumn) {
      const int place = schema_->GetFieldIndex(node.word);
      return place >= 0 && schema_->field(place) == fields_[place];
    }
    return std::ranges::all_of(node.operands, std::bind_front(&Widening::IsCurrent, this));
  }

  SchemaPtr schema_;
  arrow::FieldVector fields_;
  std::vector<std::string> names_;
};

/// The names that a select gives its input's primary key; none if it drops part of it.
std::vector<std::string> SelectedKey(const Input& input, const std::vector<int>& sources,
                                     const arrow::FieldVector& fields) {
  std::vector<std::string> key;
  for (const int column : input.primary_key) {
    const auto kept = std::ranges::find(sources, column);
    if (kept == sources.end()) return {};
    key.push_back(fields[kept - sources.begin()]->name());
  }
  return key;
}

/// Whether the primary key's columns still have one value for a row's whole life. They may be
/// recomputed from each other, but not from a column that an update can change.
bool KeepsKey(const Input& input, const std::vector<Compute::Assignment>& assignments, int width) {
  ColumnSet steady(width);
  for (const int column : input.primary_key) steady[column] = true;
  for (const Compute::Assignment& assignment : assignments) {
    ColumnSet read = steady;
    assignment.value.MarkColumns(read);
    steady[assignment.column] = read == steady;
  }
  return std::ranges::all_of(input.primary_key, [&](int column) -> bool { return steady[column]; });
}

}  // namespace

Result<OperatorPtr> BindSelect(const v1::Select& options, Binding& binding) {
  ARROW_ASSIGN_OR_RAISE(const Input input, binding.AddInput("input", options.input()));
  if (options.columns().empty() == options.drop().empty()) {
    return Status::Invalid("give either 'columns' (those to keep) or 'drop'");
  }
  const arrow::Schema& schema = *input.schema;
  std::vector<int> sources;
  arrow::FieldVector fields;
  std::set<std::string> names;
  for (const v1::Select::Column& column : options.columns()) {
    ARROW_ASSIGN_OR_RAISE(sources.emplace_back(), FindColumn(schema, column.name()));
    const auto& field = schema.field(sources.back());
    if (column.as() == kOpColumn && field->name() != kOpColumn) {
      ARROW_RETURN_NOT_OK(CheckKeepsOp(input, kOpColumn));
    }
    fields.push_back(column.as().empty() ? field : field->WithName(column.as()));
    if (!names.insert(fields.back()->name()).second) {
      return Status::Invalid("two columns would be called ", Quote(fields.back()->name()),
                             "; rename one with 'as'");
    }
  }
  ARROW_ASSIGN_OR_RAISE(const std::vector<int> dropped, FindColumns(schema, options.drop()));
  for (const std::string& name : options.drop()) ARROW_RETURN_NOT_OK(CheckKeepsOp(input, name));
  for (int i = 0; !dropped.empty() && i < schema.num_fields(); ++i) {
    if (std::ranges::find(dropped, i) != dropped.end()) continue;
    sources.push_back(i);
    fields.push_back(schema.field(i));
  }
  Traits traits{.output = arrow::schema(fields),
                .one_for_one = true,
                .primary_key = SelectedKey(input, sources, fields),
                .latitude = {.passages = {{0, sources}}}};
  return std::make_unique<Select>(std::move(traits), std::move(sources), schema.num_fields());
}

Result<OperatorPtr> BindCompute(const v1::Compute& options, Binding& binding) {
  ARROW_ASSIGN_OR_RAISE(const Input input, binding.AddInput("input", options.input()));
  if (options.columns().empty()) {
    return Status::Invalid("there is nothing to compute; add 'columns', each with a name and expr");
  }
  Widening columns(input.schema);
  Places carried = SamePlaces(input.schema->num_fields());
  bool may_fail = false;
  std::vector<Compute::Assignment> assignments;
  for (const v1::NamedExpression& column : options.columns()) {
    if (column.name().empty()) {
      return Status::Invalid("the column for ", Quote(column.expr()), " has no name; add 'name'");
    }
    ARROW_RETURN_NOT_OK(CheckKeepsOp(input, column.name()));
    const Result<Expression> value = Expression::Bind(column.expr(), columns.For(column.expr()));
    ARROW_RETURN_NOT_OK(Prefix("column " + Quote(column.name()), value.status()));
    const int place = columns.Set(column.name(), value->type());
    carried.resize(std::max<size_t>(carried.size(), place + 1));
    carried[place] = -1;
    may_fail = may_fail || value->may_fail();
    assignments.push_back({column.name(), place, *value});
  }
  const SchemaPtr schema = columns.schema();
  arrow::FieldVector rejected = input.schema->fields();
  AppendField(rejected, "error", arrow::utf8());
  if (input.changes) {
    AppendField(rejected, "position", arrow::utf8());
    std::rotate(rejected.end() - 3, rejected.end() - 2, rejected.end());
  }
  Traits traits{
      .output = schema, .rejected = arrow::schema(std::move(rejected)), .one_for_one = true};
  KeySpec new_key;
  if (input.changes && !KeepsKey(input, assignments, schema->num_fields())) {
    traits.primary_key.emplace();
  } else if (std::ranges::any_of(input.primary_key,
                                 [&](int column) { return carried[column] < 0; })) {
    ARROW_ASSIGN_OR_RAISE(
        BoundKeys keys, BindValues({{"primary", schema, input.primary_key}}, /*nulls_equal=*/true));
    new_key = std::move(keys.sides.front());
  }
  if (!may_fail) traits.latitude.passages = {{0, std::move(carried)}};
  return std::make_unique<Compute>(std::move(traits), std::move(assignments), input,
                                   std::move(new_key));
}

Result<OperatorPtr> BindFilter(const v1::Filter& options, Binding& binding) {
  ARROW_ASSIGN_OR_RAISE(const Input input, binding.AddInput("input", options.input()));
  if (options.where().empty()) return Status::Invalid("it has no condition; add 'where'");
  ARROW_ASSIGN_OR_RAISE(Expression condition,
                        Expression::BindCondition(options.where(), *input.schema));
  // A condition on __op picks among the changes themselves, not among rows.
  ColumnSet read(input.schema->num_fields());
  condition.MarkColumns(read);
  const Drops drops = input.changes && read.back() ? Drops::kNever : Drops::kAlways;
  Latitude latitude{.filters = true};
  if (!condition.may_fail()) latitude.passages = {{0, SamePlaces(input.schema->num_fields())}};
  if (!binding.streaming()) {
    ARROW_ASSIGN_OR_RAISE(latitude.condition, Condition::Bind(options.where(), *input.schema));
  }
  return std::make_unique<Filter>(input.schema, drops, std::move(latitude), std::move(condition));
}

}  // namespace tenon
