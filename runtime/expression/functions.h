#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "runtime/expression/term.h"

namespace tenon::expression {

constexpr size_t kAnyNumber = SIZE_MAX;

/// A function, or an operator by the word that the parser gives it.
struct Function {
  std::string_view name;
  size_t fewest_operands;
  size_t most_operands;

  /// Checks the operands' types and gives the term. It may change `operands`.
  Result<TermPtr> (*bind)(Terms& operands);
};

/// What one source file offers.
struct Family {
  std::span<const Function> operators;
  std::span<const Function> functions;
};

Family ArithmeticFamily();
Family ByteFamily();
Family ComparisonFamily();
Family LogicFamily();
Family PatternFamily();
Family SearchFamily();
Family SimilarityFamily();
Family TextFamily();
Family TimeFamily();

/// Parts that one family takes from another.

Status RequireText(Terms& operands);

/// Gives the text of an operand that must be a literal, such as a pattern.
Result<std::string> ConstantText(const TermPtr& operand);

Result<TermPtr> BindAnd(Terms& operands);
Result<TermPtr> BindOr(Terms& operands);

/// Takes pairs of condition and result, then the default.
Result<TermPtr> BindCase(Terms& operands);

/// Adds or subtracts, where an operand is a date or a timestamp.
Result<TermPtr> BindDateArithmetic(Terms& operands, bool subtract);

}  // namespace tenon::expression
