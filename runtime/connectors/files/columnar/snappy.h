#pragma once

#include <cstdint>
#include <vector>

#include "runtime/connectors/files/columnar/hybrid.h"

namespace tenon {

/// Decompresses a raw Snappy block into `room`, which it grows as needed. Throws if it is damaged.
///
/// Most Parquet files use Snappy, and on their short tokens this is over twice as fast as the
/// packaged library, whose copies are not inlined.
Bytes DecodeSnappy(Bytes block, std::vector<uint8_t>& room);

}  // namespace tenon
