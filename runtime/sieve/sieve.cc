#include "runtime/sieve/sieve.h"

#include <arrow/array/array_base.h>

#include <algorithm>

#include "runtime/batch/gather.h"
#include "runtime/sieve/rows_that.h"

namespace tenon {
namespace {

using Selection = std::vector<uint32_t>;

/// A key filter that passes a larger share rests for some batches.
constexpr double kUsefulShare = 0.5;
constexpr int kRestBatches = 8;

/// Whether one dictionary is the start of another.
bool Extends(const Column& whole, const Column& start) {
  return whole && whole->length() >= start->length() &&
         whole->data()->buffers.back() == start->data()->buffers.back();
}

}  // namespace

/// The rows of a batch that are left. A column is decoded when it is first used, and copied only
/// for those rows.
class Sieve::Rows {
 public:
  Rows(int64_t rows, size_t width, const Decoder& decode)
      : all_(rows), left_(rows), decode_(decode), columns_(width) {}

  int64_t left() const { return left_; }
  size_t width() const { return columns_.size(); }

  Result<const Coded*> Decoded(int column) {
    Coded& coded = columns_[column];
    if (!coded.values) {
      ARROW_ASSIGN_OR_RAISE(coded, decode_(column));
    }
    return &coded;
  }

  /// Requires a dictionary. The codes hold until the next call.
  std::span<const uint32_t> Codes(const Coded& coded) {
    if (left_ == all_) return coded.codes;
    codes_.resize(left_);
    for (int64_t i = 0; i < left_; ++i) codes_[i] = coded.codes[kept_[i]];
    return codes_;
  }

  Result<Column> Values(int column) {
    ARROW_ASSIGN_OR_RAISE(const Coded* coded, Decoded(column));
    if (coded->codes.empty() && left_ == all_) return coded->values;
    ARROW_ASSIGN_OR_RAISE(const Batch taken, Take({coded->values->length(), {coded->values}},
                                                  coded->codes.empty() ? kept_ : Codes(*coded)));
    return taken.columns[0];
  }

  /// `passed` counts among the rows that are left.
  void Keep(Selection passed) {
    if (left_ < all_) {
      for (uint32_t& row : passed) row = kept_[row];
    }
    kept_ = std::move(passed);
    left_ = std::ssize(kept_);
  }

 private:
  const int64_t all_;
  int64_t left_;
  const Decoder& decode_;
  std::vector<Coded> columns_;
  Selection kept_;
  Selection codes_;
};

Result<Selection> Sieve::Test::Select(const Batch& batch) const {
  return keys ? keys->Select(batch.columns[columns[0]]) : condition.Select(batch);
}

void Sieve::Add(const Condition& condition) {
  for (const Condition& part : condition.Split()) tests_.push_back({part.columns(), part});
}

void Sieve::Add(std::shared_ptr<const KeyFilter> keys, int column, bool shows_misses) {
  tests_.push_back({.columns = {column}, .keys = std::move(keys), .rest = shows_misses ? 1 : 0});
}

ColumnSet Sieve::needed() const {
  ColumnSet needed = passed_;
  for (const Test& test : tests_) {
    for (const int column : test.columns) needed[column] = true;
  }
  return needed;
}

Sieve Sieve::Extract(const Places& places) {
  Sieve early;
  std::erase_if(tests_, [&](const Test& test) {
    if (std::ranges::any_of(test.columns, [&](int column) { return places[column] < 0; })) {
      return false;
    }
    Test& moved = early.tests_.emplace_back(test);
    for (int& column : moved.columns) column = places[column];
    moved.condition = test.condition.On(places);
    return true;
  });
  return early;
}

bool Sieve::MayPass(const Extents& extents) const {
  return std::ranges::all_of(tests_, [&](const Test& test) {
    return test.keys ? test.keys->MayBeIn(extents(test.columns[0]))
                     : test.condition.MayHold(extents);
  });
}

Result<bool> Sieve::MayPass(const Batch& row) const {
  Places known;
  for (const Column& column : row.columns) {
    known.push_back(column ? static_cast<int>(known.size()) : -1);
  }
  for (const Test& test : tests_) {
    if (test.keys && known[test.columns[0]] < 0) continue;
    ARROW_ASSIGN_OR_RAISE(const Selection passed,
                          test.keys ? test.Select(row) : test.condition.On(known).Select(row));
    if (passed.empty()) return false;
  }
  return true;
}

std::vector<Condition::Bounds> Sieve::bounds() const {
  std::vector<Condition::Bounds> all;
  for (const Test& test : tests_) {
    if (test.keys && test.keys->listed()) {
      all.push_back({.column = test.columns[0], .values = test.keys->listed()});
    } else if (const auto own = test.condition.bounds()) {
      all.push_back(*own);
    }
  }
  return all;
}

Status Sieve::Apply(Test& test, Rows& rows) {
  Batch batch{rows.left(), std::vector<Column>(rows.width())};
  const Coded* only = nullptr;
  if (test.columns.size() == 1) {
    ARROW_ASSIGN_OR_RAISE(only, rows.Decoded(test.columns[0]));
  }
  Selection passed;
  if (only == nullptr || only->codes.empty()) {
    for (const int column : test.columns) {
      ARROW_ASSIGN_OR_RAISE(batch.columns[column], rows.Values(column));
    }
    ARROW_ASSIGN_OR_RAISE(passed, test.Select(batch));
  } else {
    if (!Extends(test.dictionary, only->values)) {
      batch.columns[test.columns[0]] = test.dictionary = only->values;
      batch.rows = only->values->length();
      ARROW_ASSIGN_OR_RAISE(const Selection entries, test.Select(batch));
      test.passes.assign(batch.rows, 0);
      for (const uint32_t entry : entries) test.passes[entry] = 1;
    }
    const std::span<const uint32_t> codes = rows.Codes(*only);
    passed = RowsThat(std::ssize(codes), [codes, passes = test.passes.data()](uint32_t row) {
      return passes[codes[row]];
    });
  }
  test.share = static_cast<double>(passed.size()) / static_cast<double>(rows.left());
  if (test.keys && test.share > kUsefulShare) {
    test.rest = kRestBatches;
  } else {
    rows.Keep(std::move(passed));
  }
  return Status::OK();
}

Result<Batch> Sieve::Sift(int64_t rows, const Decoder& decode) {
  Rows left(rows, passed_.size(), decode);
  for (Test& test : tests_) {
    if (left.left() == 0) break;
    if (test.rest > 0) {
      --test.rest;
    } else {
      ARROW_RETURN_NOT_OK(Apply(test, left));
    }
  }
  if (!std::ranges::is_sorted(tests_, {}, &Test::share)) {
    std::ranges::stable_sort(tests_, {}, &Test::share);
  }
  Batch batch{left.left(), std::vector<Column>(passed_.size())};
  for (int column = 0; batch.rows > 0 && column < std::ssize(passed_); ++column) {
    if (!passed_[column]) continue;
    ARROW_ASSIGN_OR_RAISE(batch.columns[column], left.Values(column));
  }
  return batch;
}

Result<Batch> Sieve::Sift(const Batch& batch) {
  if (tests_.empty()) return batch.Keep(passed_);
  passed_.resize(batch.columns.size(), true);
  return Sift(batch.rows, [&](int column) { return Coded{batch.columns[column]}; });
}

}  // namespace tenon
