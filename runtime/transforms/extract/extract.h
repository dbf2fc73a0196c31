#pragma once

#include "runtime/operator/binding.h"

namespace tenon {

namespace v1 {
class Extract;
}

Result<OperatorPtr> BindExtract(const v1::Extract& options, Binding& binding);

/// Fails if it has no format, or a path that the format does not take.
Status CheckExtractPaths(const v1::Extract& options);

}  // namespace tenon
