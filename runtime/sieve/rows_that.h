#pragma once

#include <bit>
#include <cstdint>
#include <vector>

namespace tenon {

/// Gives the rows for which `passes` gives 1 and not 0, in order, with no branch for each row.
template <class Passes>
std::vector<uint32_t> RowsThat(int64_t rows, Passes passes) {
  std::vector<uint32_t> kept(rows);
  uint32_t* out = kept.data();
  uint32_t row = 0;
  for (; row + 64 <= rows; row += 64) {
    uint64_t bits = 0;
#pragma GCC unroll 64
    for (uint32_t i = 0; i < 64; ++i) bits |= static_cast<uint64_t>(passes(row + i)) << i;
    for (; bits != 0; bits &= bits - 1) *out++ = row + std::countr_zero(bits);
  }
  for (; row < rows; ++row) {
    *out = row;
    out += static_cast<uint64_t>(passes(row));
  }
  kept.resize(out - kept.data());
  return kept;
}

}  // namespace tenon
