#pragma once

#include <memory>
#include <utility>
#include <vector>

#include "runtime/keys/join_table.h"
#include "runtime/operator/operator.h"
#include "runtime/transforms/join/range_index.h"

namespace tenon {

/// The held side of a join of two.
struct HeldSide final : Cache {
  explicit HeldSide(JoinTable built) : table(std::move(built)) {}

  static Result<std::shared_ptr<const HeldSide>> Build(std::vector<Batch> rows, int side,
                                                       const KeySpec& key,
                                                       const Inequalities& inequalities,
                                                       int threads);

  int64_t index_bytes() const override {
    return table.index_bytes() + (ranges ? ranges->bytes() : 0);
  }

  JoinTable table;

  /// Null if there are no inequalities, or each key has too few rows for them to be worth it.
  std::unique_ptr<const RangeIndex> ranges;
};

/// The held rows that each row of one streamed batch may match.
class PartnerSearch {
 public:
  PartnerSearch(const HeldSide& held, int streamed, const Inequalities& inequalities)
      : held_(held), streamed_(streamed), inequalities_(inequalities) {}

  /// Starts on a batch. Gives how many rows have a held row with their key.
  int64_t FindKeys(const Keys& keys) {
    kind_ = Kind::kChains;
    return held_.table.Find(keys, found_);
  }

  /// For each row: the next held row with its key, or kNoRow.
  std::vector<RowId>& found() { return found_; }

  /// Leaves only the rows that the inequalities admit, in no order.
  Status Narrow(const Batch& batch);

  /// Leaves only the rows that are now in found().
  void Fix() { kind_ = Kind::kFixed; }

  bool follows_chains() const { return kind_ == Kind::kChains; }

  /// Gives kNoRow once the row has no other.
  RowId Next(size_t row) {
    if (kind_ == Kind::kRanges) return held_.ranges->Next(searches_[row]);
    const RowId id = found_[row];
    found_[row] = id == kNoRow || kind_ == Kind::kFixed ? kNoRow : held_.table.Next(id);
    return id;
  }

 private:
  enum class Kind { kChains, kRanges, kFixed };

  const HeldSide& held_;
  const int streamed_;
  const Inequalities& inequalities_;
  Kind kind_ = Kind::kChains;
  std::vector<RowId> found_;
  std::vector<RangeIndex::Search> searches_;
};

}  // namespace tenon
