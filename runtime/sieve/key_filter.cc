#include "runtime/sieve/key_filter.h"

#include <arrow/array/array_base.h>
#include <arrow/array/concatenate.h>
#include <arrow/type.h>

#include <algorithm>
#include <bit>

#include "runtime/sieve/rows_that.h"

namespace tenon {
namespace {

/// A bitmap may take this many bits, or 64 for each value.
constexpr uint64_t kSmallBitmap = 1 << 25;

/// A Bloom filter sets four bits of one word. At 16 bits or more for each value, under 1% of all
/// others pass.
uint64_t BitsOf(uint64_t hash) {
  const auto bit = [hash](int nth) { return uint64_t{1} << (hash >> (40 + 6 * nth) & 63); };
  return bit(0) | bit(1) | bit(2) | bit(3);
}

/// Whether the limits of one type's values hold for equal values of the other.
bool ShareLimits(const TypePtr& a, const TypePtr& b, KeyForm form) {
  if (!Extent::Covers(b)) return false;
  if (b->id() == arrow::Type::STRING) return a->Equals(*b) && form == KeyForm::kBytes;
  return Extent::Covers(a) &&
         (a->Equals(*b) || (arrow::is_integer(a->id()) && arrow::is_integer(b->id())));
}

}  // namespace

Result<KeyFilter> KeyFilter::Build(const std::vector<Column>& values, KeyColumn own,
                                   KeyColumn other, const TypePtr& type) {
  KeyFilter filter;
  own.column = other.column = 0;
  filter.key_ = {other};
  std::vector<Keys> keys;
  std::optional<Extent> extent;
  int64_t rows = 0;
  bool as_stored = own.exact() && other.exact();
  for (const Column& column : values) {
    ARROW_ASSIGN_OR_RAISE(keys.emplace_back(), Keys::Encode({own}, {column->length(), {column}}));
    rows += column->length();
    as_stored = as_stored && (!own.nulls_equal || column->null_count() == 0);
    if (!ShareLimits(column->type(), type, own.form)) continue;
    if (const std::optional<Extent> part = Extent::Of(*column)) {
      if (!extent) extent = part;
      extent->Widen(*part);
    }
  }
  filter.empty_ = rows == 0;
  if (as_stored && extent) filter.extent_ = *extent;
  if (as_stored && rows > 0 && rows <= kMostListed) {
    ARROW_ASSIGN_OR_RAISE(filter.listed_, arrow::Concatenate(values));
  }
  filter.Fill(keys, rows);
  return filter;
}

void KeyFilter::Fill(const std::vector<Keys>& keys, int64_t rows) {
  const auto for_each = [&](auto visit) {
    for (const Keys& some : keys) {
      for (int64_t row = 0; row < some.size(); ++row) {
        if (some[row].tag != Key::kNoMatch) visit(some[row]);
      }
    }
  };
  int64_t low = INT64_MAX;
  int64_t high = INT64_MIN;
  bool words = true;
  for_each([&](Key key) {
    low = std::min(low, static_cast<int64_t>(key.word));
    high = std::max(high, static_cast<int64_t>(key.word));
    words &= key.tag == Key::kWord;
  });
  lowest_ = low;
  const uint64_t distance = static_cast<uint64_t>(high) - lowest_;
  if (words && distance < std::max<uint64_t>(kSmallBitmap, 64 * rows)) {
    span_ = distance + 1;
    words_.resize(span_ / 64 + 1);
    for_each([&](Key key) {
      const uint64_t bit = key.word - lowest_;
      words_[bit / 64] |= uint64_t{1} << bit % 64;
    });
    return;
  }
  words_.resize(std::bit_ceil<uint64_t>(rows / 4 + 1));
  for_each([&](Key key) { words_[key.Hash() & (words_.size() - 1)] |= BitsOf(key.Hash()); });
}

Result<std::vector<uint32_t>> KeyFilter::Select(const Column& column) const {
  ARROW_ASSIGN_OR_RAISE(const Keys keys, Keys::Encode(key_, {column->length(), {column}}));
  const uint64_t* words = words_.data();
  if (span_ == 0) {
    return RowsThat(keys.size(), [&keys, words, mask = words_.size() - 1](uint32_t row) {
      const uint64_t hash = keys[row].Hash();
      return (BitsOf(hash) & ~words[hash & mask]) == 0;
    });
  }
  return RowsThat(keys.size(),
                  [values = keys.words(), words, lowest = lowest_, span = span_](uint32_t row) {
                    const uint64_t bit = std::min(values[row] - lowest, span);
                    return words[bit / 64] >> bit % 64 & 1;
                  });
}

int64_t KeyFilter::bytes() const {
  return std::ssize(words_) * 8 + (listed_ ? Batch{listed_->length(), {listed_}}.Bytes() : 0);
}

}  // namespace tenon
