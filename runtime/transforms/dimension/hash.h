#pragma once

#include "runtime/batch/batch.h"

namespace tenon::dimension {

/// Gives, as int64, the 32-bit hash that Hop's Combination Lookup stores for each row of `keys`:
/// Java's hash of a list of its values.
Result<Column> CombinationHash(const Batch& keys);

}  // namespace tenon::dimension
