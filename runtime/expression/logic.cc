#include <arrow/type.h>
#include <arrow/util/bitmap_ops.h>

#include "runtime/expression/functions.h"
#include "runtime/expression/typing.h"

// Three-valued logic, and the terms that choose among values.

namespace tenon::expression {
namespace {

/// Tells whether a row of an evaluated boolean column is `wanted`, which NULL is not.
class Is {
 public:
  Is(const arrow::Array& column, bool wanted)
      : column_(column), values_(column), nulls_(column.null_count() > 0), wanted_(wanted) {}

  bool operator()(int64_t row) const {
    return values_[row] == wanted_ && (!nulls_ || column_.IsValid(PlaceOf(column_, row)));
  }

 private:
  const arrow::Array& column_;
  Operand<bool> values_;
  bool nulls_;
  bool wanted_;
};

/// `decisive` is the value that settles the result alone: false for AND, true for OR.
Result<Column> Connect(const Column& left, const Column& right, bool decisive) {
  const Arguments both{{left, right}};
  if (left->length() == right->length() && left->null_count() + right->null_count() == 0) {
    using Combine =
        void (*)(const uint8_t*, int64_t, const uint8_t*, int64_t, int64_t, int64_t, uint8_t*);
    const auto combine =
        decisive ? Combine{arrow::internal::BitmapOr} : Combine{arrow::internal::BitmapAnd};
    const auto bits = [](const Column& column) { return column->data()->GetValues<uint8_t>(1, 0); };
    ARROW_ASSIGN_OR_RAISE(const BufferPtr result, arrow::AllocateEmptyBitmap(left->length()));
    combine(bits(left), left->offset(), bits(right), right->offset(), left->length(), 0,
            result->mutable_data());
    return Validity(left->length()).Finish(arrow::boolean(), {result});
  }
  const Is left_decides(*left, decisive);
  const Is right_decides(*right, decisive);
  const Validity known = both.validity();
  return MakeColumn<bool>(arrow::boolean(), Validity(both.rows()), [&](int64_t row) {
    const bool decided = left_decides(row) || right_decides(row);
    return known[row] || decided ? std::optional(decided == decisive) : std::nullopt;
  });
}

Result<TermPtr> BindConnective(Terms& operands, bool decisive) {
  for (TermPtr& operand : operands) {
    ARROW_ASSIGN_OR_RAISE(operand, Require(operand, arrow::boolean()));
  }
  return Control(arrow::boolean(), operands,
                 [decisive](const Terms& terms, const Scope& scope) -> Result<Column> {
                   ARROW_ASSIGN_OR_RAISE(Column so_far, terms[0]->Evaluate(scope));
                   for (const TermPtr& term : std::span(terms).subspan(1)) {
                     const Scope open = scope.Narrow(std::not_fn(Is(*so_far, decisive)));
                     ARROW_ASSIGN_OR_RAISE(const Column next, term->Evaluate(open));
                     ARROW_ASSIGN_OR_RAISE(so_far, Connect(so_far, next, decisive));
                   }
                   return so_far;
                 });
}

Result<TermPtr> BindNot(Terms& operands) {
  ARROW_ASSIGN_OR_RAISE(const TermPtr operand, Require(operands[0], arrow::boolean()));
  return Map<bool, bool>(arrow::boolean(), {operand}, std::logical_not());
}

Result<TermPtr> BindIsNull(Terms& operands) {
  return Call(arrow::boolean(), operands, [](const Arguments& arguments) {
    const arrow::Array& column = *arguments.columns[0];
    return MakeColumn<bool>(arrow::boolean(), Validity(column.length()),
                            [&](int64_t row) { return column.IsNull(row); });
  });
}

template <bool kWanted>
Result<TermPtr> BindIs(Terms& operands) {
  ARROW_ASSIGN_OR_RAISE(const TermPtr operand, Require(operands[0], arrow::boolean()));
  return Call(arrow::boolean(), {operand}, [](const Arguments& arguments) {
    return MakeColumn<bool>(arrow::boolean(), Validity(arguments.rows()),
                            Is(*arguments.columns[0], kWanted));
  });
}

/// Gives each row the value of the first of several columns that takes it.
class Choice {
 public:
  explicit Choice(const Scope& scope)
      : picks_(scope.batch.rows),
        open_(scope.Narrow([this](int64_t row) { return IsOpen(row); })) {}

  /// Reaches the rows that no column has taken.
  const Scope& open() const { return open_; }

  template <class Takes>
  void Offer(const Column& column, Takes takes) {
    const auto index = static_cast<uint32_t>(columns_.size());
    columns_.push_back(column);
    for (int64_t row = 0; row < std::ssize(picks_); ++row) {
      if (!IsOpen(row) || !takes(row)) continue;
      picks_[row] = {index, static_cast<uint32_t>(PlaceOf(*column, row))};
    }
  }

  Result<Column> Finish() const { return PickValues(columns_.front()->type(), columns_, picks_); }

 private:
  bool IsOpen(int64_t row) const { return picks_[row].column == Pick::kNull; }

  std::vector<Column> columns_;
  std::vector<Pick> picks_;
  Scope open_;
};

Result<Column> EvaluateCase(const Terms& terms, const Scope& scope) {
  Choice choice(scope);
  for (size_t i = 0; i + 1 < terms.size(); i += 2) {
    ARROW_ASSIGN_OR_RAISE(const Column condition, terms[i]->Evaluate(choice.open()));
    const Is holds(*condition, true);
    ARROW_ASSIGN_OR_RAISE(const Column value, terms[i + 1]->Evaluate(choice.open().Narrow(holds)));
    choice.Offer(value, holds);
  }
  ARROW_ASSIGN_OR_RAISE(const Column otherwise, terms.back()->Evaluate(choice.open()));
  choice.Offer(otherwise, [](int64_t) { return true; });
  return choice.Finish();
}

Result<Column> EvaluateCoalesce(const Terms& terms, const Scope& scope) {
  Choice choice(scope);
  for (const TermPtr& term : terms) {
    ARROW_ASSIGN_OR_RAISE(Column value, term->Evaluate(choice.open()));
    if (&term == &terms.front() && value->ComputeLogicalNullCount() == 0) return value;
    choice.Offer(value, [&](int64_t row) { return value->IsValid(PlaceOf(*value, row)); });
  }
  return choice.Finish();
}

Result<TermPtr> BindCoalesce(Terms& operands) {
  ARROW_RETURN_NOT_OK(Unify(operands));
  return Control(operands[0]->type(), operands, EvaluateCoalesce);
}

/// Only a row that has failed is asked whether it is reached. It then goes on as a NULL, which a
/// term further out, such as a coalesce, may have turned into a value.
Result<Column> EvaluateTry(const Terms& terms, const Scope& scope) {
  std::vector<int64_t> failed;
  const Scope forgiving = scope.Narrow([&](int64_t row) {
    failed.push_back(row);
    return false;
  });
  ARROW_ASSIGN_OR_RAISE(Column value, terms[0]->Evaluate(forgiving));
  std::erase_if(failed, [&](int64_t row) { return value->IsNull(PlaceOf(*value, row)); });
  if (failed.empty()) return value;
  std::vector<Pick> picks(scope.batch.rows);
  for (int64_t row = 0; row < scope.batch.rows; ++row) {
    picks[row] = {0, static_cast<uint32_t>(PlaceOf(*value, row))};
  }
  for (const int64_t row : failed) picks[row] = {};
  return PickValues(value->type(), {value}, picks);
}

Result<TermPtr> BindTry(Terms& operands) {
  return Control(operands[0]->type(), operands, EvaluateTry);
}

template <OnBadValue kOnBad>
Result<TermPtr> BindCast(Terms& operands) {
  const std::string_view name = Values<std::string_view>(*operands[1]->constant())[0];
  ARROW_ASSIGN_OR_RAISE(const TypePtr type, ParseType(name));
  return Convert(operands[0], type, kOnBad);
}

constexpr Function kOperators[] = {
    {"null", 0, 0, [](Terms&) { return NullOf(arrow::null()); }},
    {"true", 0, 0, [](Terms&) { return ParseValue("true", arrow::boolean()).Map(Constant); }},
    {"false", 0, 0, [](Terms&) { return ParseValue("false", arrow::boolean()).Map(Constant); }},
    {"and", 2, kAnyNumber, BindAnd},
    {"or", 2, kAnyNumber, BindOr},
    {"not", 1, 1, BindNot},
    {"is null", 1, 1, BindIsNull},
    {"is true", 1, 1, BindIs<true>},
    {"is false", 1, 1, BindIs<false>},
    {"case", 3, kAnyNumber, BindCase},
    {"cast", 2, 2, BindCast<OnBadValue::kFail>},
    {"try_cast", 2, 2, BindCast<OnBadValue::kNull>},
};

constexpr Function kFunctions[] = {{"coalesce", 1, kAnyNumber, BindCoalesce},
                                   {"try", 1, 1, BindTry}};

}  // namespace

Family LogicFamily() { return {kOperators, kFunctions}; }

Result<TermPtr> BindAnd(Terms& operands) { return BindConnective(operands, false); }
Result<TermPtr> BindOr(Terms& operands) { return BindConnective(operands, true); }

Result<TermPtr> BindCase(Terms& operands) {
  Terms results;
  for (size_t i = 0; i + 1 < operands.size(); i += 2) {
    ARROW_ASSIGN_OR_RAISE(operands[i], Require(operands[i], arrow::boolean()));
    results.push_back(operands[i + 1]);
  }
  results.push_back(operands.back());
  ARROW_RETURN_NOT_OK(Unify(results));
  for (size_t i = 1; i < operands.size(); i += 2) operands[i] = results[i / 2];
  operands.back() = results.back();
  return Control(results[0]->type(), operands, EvaluateCase);
}

}  // namespace tenon::expression
