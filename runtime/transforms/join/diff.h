#pragma once

#include "runtime/transform/binding.h"

namespace tenon {

namespace v1 {
class Diff;
}

/// Settles whether tasks may share the old rows. A survey rules that out.
Result<v1::Discovery> DiscoverDiff(const v1::Diff& options, bool survey, Context& context);
Result<OperatorPtr> BindDiff(const v1::Diff& options, Binding& binding);

}  // namespace tenon
