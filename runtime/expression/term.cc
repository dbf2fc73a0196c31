#include "runtime/expression/term.h"

#include <algorithm>

#include "runtime/values/inferred.h"

namespace tenon::expression {
namespace {

class InputColumn final : public Term {
 public:
  InputColumn(int index, TypePtr type) : Term(std::move(type), {}), index_(index) {}

  Result<Column> Evaluate(const Scope& scope) const override { return scope.batch.columns[index_]; }
  void MarkColumns(ColumnSet& columns) const override { columns[index_] = true; }

 private:
  int index_;
};

class Value final : public Term {
 public:
  Value(Column value, bool literal)
      : Term(value->type(), {}), value_(std::move(value)), literal_(literal) {}

  Result<Column> Evaluate(const Scope& /*scope*/) const override { return value_; }
  Column constant() const override { return value_; }
  bool is_literal() const override { return literal_; }

 private:
  Column value_;
  bool literal_;
};

class Controller final : public Term {
 public:
  using Evaluator = std::function<Result<Column>(const Terms&, const Scope&)>;

  Controller(TypePtr type, Terms operands, Evaluator evaluate, bool fails)
      : Term(std::move(type), std::move(operands)), evaluate_(std::move(evaluate)) {
    may_fail_ = fails || Term::may_fail();
  }

  bool may_fail() const override { return may_fail_; }

  Result<Column> Evaluate(const Scope& scope) const override {
    return evaluate_(operands(), scope);
  }

 private:
  Evaluator evaluate_;
  bool may_fail_ = false;
};

TermPtr Controlled(TypePtr type, Terms operands, Controller::Evaluator evaluate, bool fails) {
  for (const TermPtr& operand : operands) type = Derived(type, operand->type());
  return std::make_shared<Controller>(std::move(type), std::move(operands), std::move(evaluate),
                                      fails);
}

Status FindFailure(const Arguments& arguments, const arrow::Array& result, const Scope& scope,
                   const Explain& explain) {
  const auto explains_all = [&](const Column& argument) {
    return argument->length() == result.length() && argument->null_count() == result.null_count();
  };
  if (result.null_count() == 0 || std::ranges::any_of(arguments.columns, explains_all)) {
    return Status::OK();
  }
  const Validity expected = arguments.validity();
  for (int64_t row = 0; row < scope.batch.rows; ++row) {
    const int64_t place = PlaceOf(result, row);
    if (result.IsValid(place) || !expected[place] || !scope.reaches(row)) continue;
    std::vector<Column> values = arguments.columns;
    for (Column& value : values) value = value->Slice(PlaceOf(*value, row), 1);
    return Status::Invalid(explain(values));
  }
  return Status::OK();
}

}  // namespace

Scope Scope::Narrow(std::function<bool(int64_t)> test) const {
  return {batch, [this, test = std::move(test)](int64_t row) { return test(row) && reaches(row); },
          subject};
}

void Term::MarkColumns(ColumnSet& columns) const {
  for (const TermPtr& operand : operands_) operand->MarkColumns(columns);
}

bool Term::may_fail() const { return std::ranges::any_of(operands_, &Term::may_fail); }

TermPtr ColumnTerm(int index, TypePtr type) {
  return std::make_shared<InputColumn>(index, std::move(type));
}

TermPtr Constant(Column value) { return std::make_shared<Value>(std::move(value), false); }
TermPtr Literal(Column value) { return std::make_shared<Value>(std::move(value), true); }

TermPtr Control(TypePtr type, Terms operands, Controller::Evaluator evaluate) {
  return Controlled(std::move(type), std::move(operands), std::move(evaluate), false);
}

TermPtr Unfailing(const TermPtr& call) {
  return Control(call->type(), call->operands(),
                 [call](const Terms&, const Scope& scope) { return call->Evaluate(scope); });
}

Result<TermPtr> WithSubject(const TermPtr& subject,
                            const std::function<Result<TermPtr>(const TermPtr&)>& build) {
  if (subject->operands().empty()) return build(subject);
  const auto recall = [](const Terms&, const Scope& scope) { return scope.subject; };
  ARROW_ASSIGN_OR_RAISE(const TermPtr body, build(Control(subject->type(), {}, recall)));
  return Control(body->type(), {subject, body},
                 [](const Terms& operands, const Scope& scope) -> Result<Column> {
                   Scope inner = scope;
                   ARROW_ASSIGN_OR_RAISE(inner.subject, operands[0]->Evaluate(scope));
                   return operands[1]->Evaluate(inner);
                 });
}

int64_t Arguments::rows() const {
  for (const Column& column : columns) {
    if (column->length() != 1) return column->length();
  }
  return 1;
}

Validity Arguments::validity() const {
  Validity validity(rows());
  for (const Column& column : columns) {
    if (column->length() == validity.rows()) {
      validity.Intersect(*column);
    } else if (column->IsNull(0)) {
      for (int64_t row = 0; row < validity.rows(); ++row) validity.SetNull(row);
    }
  }
  return validity;
}

TermPtr Call(TypePtr type, Terms operands, Kernel kernel, Explain explain) {
  const bool fails = explain != nullptr;
  return Controlled(
      std::move(type), std::move(operands),
      [kernel = std::move(kernel), explain = std::move(explain)](
          const Terms& terms, const Scope& scope) -> Result<Column> {
        Arguments arguments;
        for (const TermPtr& term : terms) {
          ARROW_ASSIGN_OR_RAISE(arguments.columns.emplace_back(), term->Evaluate(scope));
        }
        ARROW_ASSIGN_OR_RAISE(Column result, kernel(arguments));
        if (explain) ARROW_RETURN_NOT_OK(FindFailure(arguments, *result, scope, explain));
        return result;
      },
      fails);
}

}  // namespace tenon::expression
