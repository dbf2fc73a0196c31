#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "runtime/keys/key_spec.h"
#include "runtime/operator/transform.h"

namespace tenon {

/// Gives the columns of some rows that a key refers to.
using KeysOf = std::function<Result<Batch>(const Batch& rows)>;

/// Gives a Phase::kSample. It takes the distinct keys with the lowest hashes, whatever the order or
/// batching of the rows.
std::unique_ptr<Transform> MakeSampler(KeySpec key, KeysOf keys_of);

/// Ends a Phase::kRoute for some rows.
Status EmitRouted(Batch batch, std::vector<int32_t> ranges, Output& out);

}  // namespace tenon
