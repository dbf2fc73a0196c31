#pragma once

#include <cstdint>

namespace tenon::s3 {

/// The size of an upload's next part, after so many. An upload has at most 10,000 of at most 5 GiB,
/// so parts grow to reach S3's largest object, while a small output takes little memory.
constexpr int64_t PartBytes(int64_t parts_before) {
  return int64_t{8} << 20 << parts_before / 1000;
}

}  // namespace tenon::s3
