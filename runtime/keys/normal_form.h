#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "runtime/keys/key_spec.h"

namespace tenon {

/// One key column in its KeyForm: a word for each row, or else some bytes. A NULL's is arbitrary.
struct NormalColumn {
  const uint64_t* words = nullptr;
  const int32_t* offsets = nullptr;
  const char* bytes = nullptr;

  /// What the pointers refer to, and how much of that is not the column's own memory.
  std::shared_ptr<const void> owner;
  int64_t extra_bytes = 0;
};

/// Requires at least one row.
Result<NormalColumn> Normalize(Column column, const KeyColumn& key);

/// The most that PackWord writes.
constexpr int kMaxPackedWord = 9;

/// Writes a word in as few bytes as its magnitude needs, the first of them 1 to 9. Gives the end.
inline char* PackWord(uint64_t word, char* out) {
  const uint64_t zigzag = word << 1 ^ static_cast<uint64_t>(static_cast<int64_t>(word) >> 63);
  const int size = 8 - __builtin_clzll(zigzag | 1) / 8;
  *out = static_cast<char>(size + 1);
  __builtin_memcpy(out + 1, &zigzag, 8);
  return out + 1 + size;
}

/// Storage for a NormalColumn of bytes.
struct PackedBytes {
  std::vector<int32_t> offsets{0};
  std::vector<char> bytes;

  static NormalColumn Share(PackedBytes packed);
};

}  // namespace tenon
