#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "runtime/batch/batch.h"

namespace tenon {

/// Says where each row of some batches goes.
struct Destinations {
  /// By batch, then by row: the row's piece.
  std::vector<std::vector<uint16_t>> pieces;

  /// By piece: how many rows it gets. At most kMaxBatchRows.
  std::vector<int64_t> rows;
};

/// Deals a column's values to their pieces, in order. It reads them once from first to last, which
/// is several times as fast as gathering each piece. Requires that every batch holds the column.
Result<std::vector<Column>> Scatter(std::span<const Batch> batches, int column,
                                    const Destinations& to);

}  // namespace tenon
