#include "runtime/expression/condition.h"

#include <arrow/array/array_base.h>
#include <arrow/array/concatenate.h>
#include <arrow/type.h>

#include <algorithm>
#include <numeric>
#include <set>

#include "runtime/base/names.h"
#include "runtime/expression/syntax.h"
#include "runtime/values/cast.h"

namespace tenon {

struct Condition::Test {
  Expression expression;
  std::string text;
  int width = 0;

  /// Those that it reads, in the schema that it was bound to.
  std::vector<int> columns;

  std::optional<Bounds> bounds;
  Extent extent;
};

namespace {

using expression::Syntax;
using Form = Syntax::Form;

/// A longer list after IN is not worth its bounds.
constexpr size_t kMostConstants = 256;

/// Gives a literal in a column's type, or null unless the two are then equal.
Column Exactly(const Syntax& column, const Syntax& literal, const arrow::Schema& alone) {
  const Syntax& spelt = IsOperator(literal, "cast") ? literal.operands[0] : literal;
  if (spelt.form != Form::kNumber && spelt.form != Form::kText) return nullptr;
  const Result<Column> value = ParseValue(spelt.word, alone.field(0)->type());
  const Result<Expression> equal =
      Expression::BindCondition({.word = "=", .operands = {column, literal}}, "", alone);
  if (!value.ok() || !equal.ok()) return nullptr;
  const auto passed = equal->Select({1, {*value}});
  return passed.ok() && !passed->empty() ? *value : nullptr;
}

/// `alone` has the one column that the node reads.
std::optional<Condition::Bounds> BoundsOf(Syntax node, const arrow::Schema& alone) {
  constexpr auto kWords =
      std::to_array<std::string_view>({"<", "<=", ">", ">=", "=", "in", "between"});
  if (node.form != Form::kOperator || std::ranges::count(kWords, node.word) == 0 ||
      node.operands.size() > kMostConstants || !Extent::Covers(alone.field(0)->type())) {
    return std::nullopt;
  }
  bool below = node.word[0] == '<';
  bool above = node.word[0] == '>';
  if (node.operands[0].form != Form::kColumn && node.operands.size() == 2) {
    std::swap(node.operands[0], node.operands[1]);
    std::swap(below, above);
  }
  if (node.operands[0].form != Form::kColumn) return std::nullopt;
  arrow::ArrayVector values;
  for (const Syntax& literal : std::span(node.operands).subspan(1)) {
    if (!values.emplace_back(Exactly(node.operands[0], literal, alone))) return std::nullopt;
  }
  if (node.word == "=" || node.word == "in") {
    return Condition::Bounds{.values = arrow::Concatenate(values).ValueOr(nullptr)};
  }
  return Condition::Bounds{.low = below ? nullptr : values.front(),
                           .high = above ? nullptr : values.back()};
}

Extent ExtentOf(const Condition::Bounds& bounds, bool strict) {
  const auto of = [](const Column& values) {
    return values ? Extent::Of(*values).value_or(Extent()) : Extent();
  };
  if (bounds.values) return of(bounds.values);
  Extent extent{of(bounds.low).low, of(bounds.high).high};
  if (strict && (bounds.low ? bounds.low : bounds.high)->type_id() != arrow::Type::STRING) {
    if (extent.low) ++extent.low->number;
    if (extent.high) --extent.high->number;
  }
  return extent;
}

}  // namespace

Places SamePlaces(int columns) {
  Places places(columns);
  std::iota(places.begin(), places.end(), 0);
  return places;
}

Result<Condition> Condition::Bind(std::string_view sql, const arrow::Schema& schema) {
  ARROW_ASSIGN_OR_RAISE(const Syntax root, expression::Parse(sql));
  Condition leading;
  for (const Syntax& part : Conjuncts(root)) {
    ARROW_ASSIGN_OR_RAISE(const Expression bound, Expression::BindCondition(part, sql, schema));
    if (bound.may_fail()) break;
    ARROW_ASSIGN_OR_RAISE(leading.parts_.emplace_back(), Bind(part, sql, schema));
  }
  return leading.parts_.size() == 1 ? leading.parts_[0] : leading;
}

Result<Condition> Condition::Bind(const Syntax& node, std::string_view sql,
                                  const arrow::Schema& schema) {
  Condition condition;
  condition.any_ = IsOperator(node, "or");
  if (condition.any_ || IsOperator(node, "and")) {
    for (const Syntax& operand : node.operands) {
      ARROW_ASSIGN_OR_RAISE(condition.parts_.emplace_back(), Bind(operand, sql, schema));
    }
    return condition;
  }
  ARROW_ASSIGN_OR_RAISE(Expression bound, Expression::BindCondition(node, sql, schema));
  Test test{std::move(bound), expression::Spell(node), schema.num_fields()};
  ColumnSet read(test.width);
  test.expression.MarkColumns(read);
  for (int column = 0; column < test.width; ++column) {
    if (read[column]) test.columns.push_back(column);
  }
  if (test.columns.size() == 1) {
    test.bounds = BoundsOf(node, arrow::Schema({schema.field(test.columns[0])}));
  }
  if (test.bounds) test.extent = ExtentOf(*test.bounds, node.word == "<" || node.word == ">");
  condition.places_ = test.columns;
  condition.test_ = std::make_shared<const Test>(std::move(test));
  return condition;
}

Condition Condition::On(const Places& places) const {
  Condition implied;
  for (const int column : places_) {
    if (implied.places_.emplace_back(places[column]) < 0) return {};
  }
  implied.test_ = test_;
  implied.any_ = any_;
  for (const Condition& part : parts_) {
    Condition own = part.On(places);
    if (own.always() && any_) return {};
    if (!own.always()) implied.parts_.push_back(std::move(own));
  }
  return implied.parts_.size() == 1 ? implied.parts_[0] : implied;
}

std::vector<Condition> Condition::Split() const {
  if (test_ || any_) return {*this};
  std::vector<Condition> all;
  for (const Condition& part : parts_) std::ranges::move(part.Split(), std::back_inserter(all));
  return all;
}

std::vector<int> Condition::columns() const {
  std::set<int> all(places_.begin(), places_.end());
  for (const Condition& part : parts_) {
    for (const int column : part.columns()) all.insert(column);
  }
  return {all.begin(), all.end()};
}

Result<std::vector<uint32_t>> Condition::Select(const Batch& batch) const {
  if (test_) {
    Batch as_bound{batch.rows, std::vector<Column>(test_->width)};
    for (size_t i = 0; i < places_.size(); ++i) {
      as_bound.columns[test_->columns[i]] = batch.columns[places_[i]];
    }
    return test_->expression.Select(as_bound);
  }
  std::vector<uint32_t> passed(batch.rows);
  for (const Condition& part : parts_) {
    ARROW_ASSIGN_OR_RAISE(const std::vector<uint32_t> rows, part.Select(batch));
    for (const uint32_t row : rows) ++passed[row];
  }
  const size_t needed = any_ ? 1 : parts_.size();
  size_t count = 0;
  for (uint32_t row = 0; row < batch.rows; ++row) {
    const bool holds = passed[row] >= needed;
    passed[count] = row;
    count += static_cast<size_t>(holds);
  }
  passed.resize(count);
  return passed;
}

bool Condition::MayHold(const Extents& extents) const {
  if (test_) return !test_->bounds || test_->extent.Overlaps(extents(places_[0]));
  const auto may_hold = [&](const Condition& part) { return part.MayHold(extents); };
  return any_ ? std::ranges::any_of(parts_, may_hold) : std::ranges::all_of(parts_, may_hold);
}

std::optional<Condition::Bounds> Condition::bounds() const {
  std::optional<Bounds> bounds = test_ ? test_->bounds : std::nullopt;
  if (bounds) bounds->column = places_[0];
  return bounds;
}

std::string Condition::text() const {
  if (test_) return test_->text;
  std::string text;
  for (const Condition& part : parts_) {
    if (!text.empty()) text += any_ ? " or " : " and ";
    text += part.test_ ? part.text() : "(" + part.text() + ")";
  }
  return text;
}

}  // namespace tenon
