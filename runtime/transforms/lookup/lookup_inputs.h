#pragma once

#include <vector>

#include "runtime/base/names.h"
#include "runtime/operator/binding.h"

namespace tenon {

struct LookupInputs {
  /// The input and the lookup, with their keys.
  std::vector<KeySide> sides;

  /// Whether the lookup's rows come in a promised order.
  bool ordered = true;
};

/// Binds the options `input`, `lookup`, `keys` and `lookup_keys`.
template <class Options>
Result<LookupInputs> BindLookupInputs(const Options& options, Binding& binding) {
  ARROW_ASSIGN_OR_RAISE(const Input input, binding.AddInput("input", options.input()));
  ARROW_ASSIGN_OR_RAISE(const Input lookup, binding.AddInput("lookup", options.lookup()));
  if (lookup.changes) {
    return Status::Invalid("'lookup' is a change stream, which never ends; use change_join");
  }
  std::vector<KeySide> sides = {{"input", input.schema}, {"lookup", lookup.schema}};
  ARROW_RETURN_NOT_OK(Prefix("'keys' in the input",
                             FindColumns(*input.schema, options.keys()).Value(&sides[0].columns)));
  const bool own = !options.lookup_keys().empty();
  ARROW_RETURN_NOT_OK(
      Prefix(own ? "'lookup_keys'" : "'keys' in the lookup (use 'lookup_keys' if its names differ)",
             FindColumns(*lookup.schema, own ? options.lookup_keys() : options.keys())
                 .Value(&sides[1].columns)));
  return LookupInputs{std::move(sides), lookup.ordered};
}

}  // namespace tenon
