#pragma once

#include "runtime/operator/binding.h"

namespace tenon {

namespace v1 {
class FuzzyLookup;
}

Result<OperatorPtr> BindFuzzyLookup(const v1::FuzzyLookup& options, Binding& binding);

}  // namespace tenon
