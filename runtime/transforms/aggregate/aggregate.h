#pragma once

#include "runtime/transform/binding.h"

namespace tenon {

namespace v1 {
class Aggregate;
}

Result<OperatorPtr> BindAggregate(const v1::Aggregate& options, Binding& binding);

}  // namespace tenon
