#pragma once

#include <memory>

#include "runtime/connectors/files/columnar/hybrid.h"

namespace tenon {

/// Undoes Snappy, whose pieces in a page of numbers are a few bytes each. For those the library
/// takes about twice as long: see bench/parquet.cc.
class SnappyDecoder {
 public:
  /// The result holds until the next call. Never reads outside `compressed`; throws if it is
  /// corrupt.
  Bytes Decode(Bytes compressed);

 private:
  std::unique_ptr<uint8_t[]> room_;
  size_t capacity_ = 0;
};

}  // namespace tenon
