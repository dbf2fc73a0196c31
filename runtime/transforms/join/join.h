#pragma once

#include "runtime/expression/expression.h"
#include "runtime/operator/binding.h"

namespace tenon {

namespace v1 {
class Join;
}

Result<OperatorPtr> BindJoin(const v1::Join& options, Binding& binding);

/// Gives an inner join of two sides with no keys, or null if it would have to try every pair.
/// `bound` is `where`, over the columns of both.
/// `limit` has its Traits::most_rows; if that is `guarded`, no rows are dropped ahead of it.
Result<OperatorPtr> JoinByCondition(const std::vector<KeySide>& sides, const std::string& where,
                                    const Expression& bound, const Traits& limit, bool guarded);

}  // namespace tenon
