#pragma once

#include <functional>
#include <optional>
#include <utility>
#include <vector>

#include "runtime/batch/batch.h"

namespace tenon {

/// Gives batches, then nothing.
using BatchSource = std::function<Result<std::optional<Batch>>()>;

/// Each column of a batch costs a few allocations, however few its rows. So rows of very many
/// columns are packed while they are dealt or sorted: the columns of one type become one column
/// of lists, in the place of the first. Other rows pass as they are.
class Packer {
 public:
  /// The columns in `spared` stay readable.
  explicit Packer(std::vector<int> spared = {}) : spared_(std::move(spared)) {}

  /// Packs every batch as it did the first, so they can be joined end to end.
  Result<Batch> Pack(Batch batch);

 private:
  struct Group {
    TypePtr list;
    std::vector<int> columns;
  };

  void ChooseGroups(const Batch& batch);

  std::vector<int> spared_;
  bool chosen_ = false;
  std::vector<Group> groups_;
};

/// Undoes Packer::Pack. A packed column's type says what it holds.
Result<Batch> Unpack(Batch batch);

/// Pieces up to this size are never merged into more than kMaxBatchRows.
constexpr int64_t kMostPieceRows = kMaxBatchRows - 4096;

/// Merges the next few `pieces` into an unpacked batch of a useful size.
Result<std::optional<Batch>> Reassemble(const BatchSource& pieces);

}  // namespace tenon
