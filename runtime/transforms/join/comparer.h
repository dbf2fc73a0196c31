#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "runtime/batch/gather.h"
#include "runtime/keys/key_spec.h"

namespace tenon {

/// Compares a column of held rows with a column of streamed ones, as keys compare but with NULL
/// equal to NULL. Immutable, so threads may share it.
class Comparer {
 public:
  /// A column of -1 is one that the side lacks, and counts as NULL. Adds to `warnings`.
  static Result<Comparer> Bind(const KeySide& held, const KeySide& streamed,
                               std::vector<std::string>& warnings);

  /// Sets `differs[i]` where row i of `batch` differs from row `ids[i]` of `held`, and clears none.
  /// Requires that `held` has rows, and that no id is kNoRow.
  Status Compare(const RowStore& held, std::span<const RowId> ids, const Batch& batch,
                 std::span<uint8_t> differs) const;

 private:
  Status CompareGathered(const RowStore& held, std::span<const RowId> ids, const Column& column,
                         std::span<uint8_t> differs) const;

  int held_column_ = -1;
  int streamed_column_ = -1;
  TypePtr held_type_;
  bool same_type_ = false;

  /// For each side, over a batch of that one column.
  std::vector<KeySpec> keys_;
};

}  // namespace tenon
