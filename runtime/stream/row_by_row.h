#pragma once

#include "runtime/transform/binding.h"

namespace tenon {

namespace v1 {
class Transform;
}

/// Has a select, compute, filter or lookup work on changes. `op` is bound to `input` as to any
/// rows, and so takes __op for a column like the others.
Result<OperatorPtr> RunOnChanges(const v1::Transform& spec, OperatorPtr op, const Input& input);

}  // namespace tenon
