#pragma once

#include "runtime/operator/binding.h"

namespace tenon {

namespace v1 {
class CrossJoin;
}

Result<OperatorPtr> BindCrossJoin(const v1::CrossJoin& options, Binding& binding);

/// Whether `max_rows` is lowered, and so is meant to fail some runs.
bool IsGuarded(const v1::CrossJoin& options);

}  // namespace tenon
