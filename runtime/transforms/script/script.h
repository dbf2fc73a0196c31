#pragma once

#include "runtime/operator/binding.h"

namespace tenon {

namespace v1 {
class Script;
}

Result<OperatorPtr> BindScript(const v1::Script& options, Binding& binding);

/// Fails if its code is not JavaScript. It runs none.
Status CheckScriptSyntax(const v1::Script& options);

}  // namespace tenon
