#pragma once

#include <functional>
#include <memory>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "runtime/values/columns.h"

namespace tenon::expression {

/// What a term is evaluated over.
///
/// Every term computes every row, which keeps its loop plain. CASE, COALESCE, AND and OR only
/// narrow `reaches`, and a failure counts only in a row that is reached.
struct Scope {
  const Batch& batch;
  std::function<bool(int64_t row)> reaches;

  /// The value that the nearest WithSubject computed.
  Column subject;

  Scope Narrow(std::function<bool(int64_t row)> test) const;
};

class Term;
using TermPtr = std::shared_ptr<const Term>;
using Terms = std::vector<TermPtr>;

/// A node of a bound expression. Immutable.
class Term {
 public:
  Term(TypePtr type, Terms operands) : type_(std::move(type)), operands_(std::move(operands)) {}
  virtual ~Term() = default;

  const TypePtr& type() const { return type_; }
  const Terms& operands() const { return operands_; }

  /// Gives a value for each row, or just one that stands for them all.
  virtual Result<Column> Evaluate(const Scope& scope) const = 0;

  virtual void MarkColumns(ColumnSet& columns) const;

  /// Whether some values would make it fail.
  virtual bool may_fail() const;

  /// Its value, if that is known without any rows; else null.
  virtual Column constant() const { return nullptr; }

  /// Whether it is a bare literal, whose type gives way to that of the operand beside it.
  virtual bool is_literal() const { return false; }

 private:
  TypePtr type_;
  Terms operands_;
};

TermPtr ColumnTerm(int index, TypePtr type);
TermPtr Constant(Column value);
TermPtr Literal(Column value);

/// A term that evaluates its operands itself, as and when it likes.
TermPtr Control(TypePtr type, Terms operands,
                std::function<Result<Column>(const Terms&, const Scope&)> evaluate);

/// Gives the term that `build` makes from a stand-in for `subject`, which is computed only once.
Result<TermPtr> WithSubject(const TermPtr& subject,
                            const std::function<Result<TermPtr>(const TermPtr&)>& build);

/// Where an evaluated column has a row's value.
inline int64_t PlaceOf(const arrow::Array& column, int64_t row) {
  return column.length() == 1 ? 0 : row;
}

/// Reads an evaluated column's values.
template <class T>
class Operand {
 public:
  explicit Operand(const arrow::Array& column)
      : values_(column), mask_(column.length() == 1 ? 0 : -1) {}

  T operator[](int64_t row) const { return values_[row & mask_]; }

 private:
  Values<T> values_;
  int64_t mask_;
};

/// The evaluated operands of a call.
struct Arguments {
  std::vector<Column> columns;

  /// One, if every column has just one value.
  int64_t rows() const;

  /// NULL where any argument is.
  Validity validity() const;

  /// Calls `use` with an Operand for each argument.
  template <class... T, class Use>
  Result<Column> As(Use use) const {
    return [&]<size_t... I>(std::index_sequence<I...>) {
      return use(Operand<T>(*columns[I])...);
    }(std::index_sequence_for<T...>());
  }
};

using Kernel = std::function<Result<Column>(const Arguments&)>;

/// Says why a row failed, given its arguments as one-row columns.
using Explain = std::function<std::string(const std::vector<Column>&)>;

/// A call of `kernel`. With `explain`, a NULL from arguments that are not NULL is a failure.
TermPtr Call(TypePtr type, Terms operands, Kernel kernel, Explain explain = nullptr);

/// Says of a call that the types of its operands rule out a failure of its own.
TermPtr Unfailing(const TermPtr& call);

/// A call of `function` on each row's values, NULL where any is. It must be safe on any values.
template <class Out, class... In, class Function>
TermPtr Map(const TypePtr& type, Terms operands, Function function, Explain explain = nullptr) {
  const auto kernel = [type, function](const Arguments& arguments) {
    return arguments.As<In...>([&](Operand<In>... in) {
      return MakeColumn<Out>(type, arguments.validity(),
                             [&](int64_t row) { return function(in[row]...); });
    });
  };
  return Call(type, std::move(operands), kernel, std::move(explain));
}

/// As Map, for `append(text, values...)`, which is not called for NULLs.
template <class... In, class Append>
TermPtr MapToText(const TypePtr& type, Terms operands, Append append) {
  return Call(type, std::move(operands), [type, append](const Arguments& arguments) {
    return arguments.As<In...>([&](Operand<In>... in) {
      return MakeTextColumn(type, arguments.validity(),
                            [&](int64_t row, std::string& out) { append(out, in[row]...); });
    });
  });
}

}  // namespace tenon::expression
