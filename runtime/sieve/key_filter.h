#pragma once

#include <optional>

#include "runtime/keys/keys.h"
#include "runtime/values/extent.h"

namespace tenon {

/// The values that one key column has on one side of a join, in little memory: a bitmap if they are
/// integers that lie close together, else a Bloom filter. Immutable, so threads may share it.
class KeyFilter {
 public:
  /// Up to this many values are also kept as they are, for a database to search by.
  static constexpr int64_t kMostListed = 16'000;

  /// `own` says how the `values` are encoded, and `other` how those that are tested are, which are
  /// of `type`.
  static Result<KeyFilter> Build(const std::vector<Column>& values, KeyColumn own, KeyColumn other,
                                 const TypePtr& type);

  /// Gives the rows whose value may be one of them, in order.
  Result<std::vector<uint32_t>> Select(const Column& column) const;

  /// False only if none of them is in the extent.
  bool MayBeIn(const Extent& extent) const { return !empty_ && extent_.Overlaps(extent); }

  /// All the values that match, or null.
  const Column& listed() const { return listed_; }

  bool compares_text() const { return key_[0].form == KeyForm::kBytes; }

  int64_t bytes() const;

 private:
  void Fill(const std::vector<Keys>& keys, int64_t rows);

  KeySpec key_;
  bool empty_ = false;
  Extent extent_;
  Column listed_;

  /// In a bitmap, bit `span_` is clear and stands for all other values. It is 0 in a Bloom filter.
  uint64_t lowest_ = 0;
  uint64_t span_ = 0;
  std::vector<uint64_t> words_;
};

}  // namespace tenon
