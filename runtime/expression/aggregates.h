#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "runtime/expression/expression.h"

namespace tenon {

enum class AggregateFunction { kCount, kSum, kMin, kMax, kAvg };

/// One call of an aggregate function in an expression.
struct AggregateCall {
  AggregateFunction function;
  bool distinct = false;

  /// Bound to the input's schema; nothing for count(*).
  std::optional<Expression> argument;

  /// The call as written. Calls with equal texts have equal results.
  std::string text;
};

/// Where a call's results will be, in the batches that the whole expression is evaluated over.
struct AggregateResult {
  int column;
  TypePtr type;
};

using AggregatePlanner = std::function<Result<AggregateResult>(const AggregateCall&)>;

/// Binds SQL such as `round(sum(a * b) / count(*), 2)`, to be evaluated over batches of groups.
///
/// Those batches start with the columns of `groups`, the only ones that may be named outside a
/// call. `plan` is asked about each call, left to right; an error from it gets the call's place.
Result<Expression> BindOverGroups(std::string_view sql, const arrow::Schema& input,
                                  const arrow::Schema& groups, const AggregatePlanner& plan);

}  // namespace tenon
