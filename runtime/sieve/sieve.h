#pragma once

#include <span>

#include "runtime/expression/condition.h"
#include "runtime/sieve/key_filter.h"

namespace tenon {

/// A column's values in some rows: as they are, or as places in a dictionary.
struct Coded {
  Column values;

  /// For each row; empty if there is no dictionary.
  std::vector<uint32_t> codes;
};

/// Drops rows early that would be dropped later anyway. It is one task's own, since it learns which
/// of its tests drop most and runs those first. The same batches always give the same rows.
class Sieve {
 public:
  /// Gives a column of the rows in hand. It is asked at most once for each.
  using Decoder = std::function<Result<Coded>(int column)>;

  /// Passes all rows, with the columns that are `passed` and any beyond those.
  explicit Sieve(ColumnSet passed = {}) : passed_(std::move(passed)) {}

  void Add(const Condition& condition);

  /// The filter is tried now and then, and rests while it drops little. If it `shows_misses`, it
  /// lets the first batch through, for the join to find out why keys do not match.
  void Add(std::shared_ptr<const KeyFilter> keys, int column, bool shows_misses);

  bool empty() const { return tests_.empty(); }

  /// The columns that it passes or tests.
  ColumnSet needed() const;

  /// Moves out the tests whose columns all have a place, to a sieve over those places.
  Sieve Extract(const Places& places);

  void set_passed(ColumnSet passed) { passed_ = std::move(passed); }

  /// False only if no row can pass.
  bool MayPass(const Extents& extents) const;

  /// False only if no row can pass that has the values of `row`, in the columns that it has.
  Result<bool> MayPass(const Batch& row) const;

  /// What rows must meet to pass, as far as a database could search by it. Values may be of any
  /// type that is a key for the column's.
  std::vector<Condition::Bounds> bounds() const;

  /// Gives the rows that pass. If there are none, some columns may not have been asked for.
  Result<Batch> Sift(int64_t rows, const Decoder& decode);
  Result<Batch> Sift(const Batch& batch);

 private:
  struct Test {
    Result<std::vector<uint32_t>> Select(const Batch& batch) const;

    std::vector<int> columns;
    Condition condition;
    std::shared_ptr<const KeyFilter> keys;

    /// The share of rows that passed when it last ran, and the batches until it runs again.
    double share = 0;
    int rest = 0;

    /// The dictionary that it last saw, and which of its entries pass.
    Column dictionary;
    std::vector<uint8_t> passes;
  };

  class Rows;

  static Status Apply(Test& test, Rows& rows);

  ColumnSet passed_;
  std::vector<Test> tests_;
};

}  // namespace tenon
