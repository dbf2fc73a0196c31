#include "runtime/values/similarity.h"

#include <algorithm>
#include <cstdlib>

#include "runtime/values/unicode.h"

namespace tenon {

void EditTable::Reset(std::u32string_view pattern, int limit, bool swaps) {
  pattern_ = pattern;
  limit_ = limit;
  swaps_ = swaps;
  width_ = 2 * limit + 3;
  text_.resize(pattern.size() + limit + 2);
  cells_.assign(text_.size() * width_, static_cast<int16_t>(limit + 1));
  for (int column = 0; column <= std::min<int64_t>(limit, std::ssize(pattern)); ++column) {
    cells_[limit + 1 + column] = static_cast<int16_t>(column);
  }
}

int EditTable::At(int row, int column) const {
  if (std::abs(column - row) > limit_) return limit_ + 1;
  return cells_[static_cast<size_t>(row) * width_ + column - row + limit_ + 1];
}

/// The cost of ending in a swap, with what lies between its two characters removed or inserted.
int EditTable::WithSwap(int row, int column) const {
  int up = 1;
  while (up < row && up <= limit_ && text_[row - up] != pattern_[column - 1]) ++up;
  if (up == row || up > limit_) return limit_ + 1;
  int back = 1;
  while (back < column && back <= limit_ && pattern_[column - 1 - back] != text_[row]) ++back;
  if (back == column || back > limit_) return limit_ + 1;
  return At(row - up - 1, column - back - 1) + up + back - 1;
}

int EditTable::Extend(int length, char32_t character) {
  text_[length] = character;
  // Both are indexed by column.
  int16_t* const row = cells_.data() + static_cast<size_t>(length) * (width_ - 1) + limit_ + 1;
  const int16_t* const above = row - (width_ - 1);
  int least = std::min(length, limit_ + 1);
  if (length <= limit_) row[0] = static_cast<int16_t>(length);
  const int last = std::min(length + limit_, static_cast<int>(pattern_.size()));
  for (int column = std::max(length - limit_, 1); column <= last; ++column) {
    int cost = above[column - 1] + static_cast<int>(pattern_[column - 1] != character);
    cost = std::min({cost, above[column] + 1, row[column - 1] + 1, limit_ + 1});
    if (swaps_) cost = std::min(cost, WithSwap(length, column));
    row[column] = static_cast<int16_t>(cost);
    least = std::min(least, cost);
  }
  return least;
}

std::string TooLongToCompare() {
  return "a text is longer than the limit of " + std::to_string(kMostCompared) +
         " characters for this measure; cut it with substr";
}

int EditDistance(std::u32string_view a, std::u32string_view b, bool swaps) {
  thread_local EditTable table;
  const int length = static_cast<int>(b.size());
  const auto longest = static_cast<int>(std::max(a.size(), b.size()));
  for (int limit = std::min(longest, 16);; limit = std::min(4 * limit, longest)) {
    table.Reset(a, limit, swaps);
    int done = 0;
    while (done < length && table.Extend(done + 1, b[done]) <= limit) ++done;
    if (done == length && table.Distance(length) <= limit) return table.Distance(length);
  }
}

double JaroWinkler(size_t a, size_t b, size_t common, size_t in_order, size_t prefix) {
  constexpr double kBoostAbove = 0.7;
  constexpr size_t kLongestPrefix = 4;
  if (common == 0) return 0;
  const auto share = [](size_t part, size_t whole) {
    return static_cast<double>(part) / static_cast<double>(whole);
  };
  const double jaro = (share(common, a) + share(common, b) + share(in_order, common)) / 3;
  if (jaro <= kBoostAbove) return jaro;
  return jaro + static_cast<double>(std::min(prefix, kLongestPrefix)) * 0.1 * (1 - jaro);
}

double JaroWinkler(std::u32string_view a, std::u32string_view b) {
  const size_t reach = std::max<size_t>(std::max(a.size(), b.size()) / 2, 1) - 1;
  thread_local std::vector<uint8_t> taken;
  thread_local std::u32string common;
  taken.assign(a.size(), 0);
  common.clear();
  for (size_t j = 0; j < b.size(); ++j) {
    for (size_t i = j - std::min(j, reach); i < std::min(j + reach + 1, a.size()); ++i) {
      if (a[i] != b[j] || taken[i] != 0) continue;
      taken[i] = 1;
      common += b[j];
      break;
    }
  }
  size_t misplaced = 0;
  for (size_t i = 0, next = 0; i < a.size(); ++i) {
    if (taken[i] != 0) misplaced += static_cast<size_t>(a[i] != common[next++]);
  }
  return JaroWinkler(a.size(), b.size(), common.size(), common.size() - misplaced / 2,
                     std::ranges::mismatch(a, b).in1 - a.begin());
}

std::vector<uint64_t> TrigramsOf(std::string_view text) {
  constexpr int kBits = 21;
  constexpr uint64_t kWordStart = uint64_t{' '} << kBits | ' ';
  std::string lower;
  AppendLower(lower, text);
  std::vector<uint64_t> trigrams;
  uint64_t recent = kWordStart;
  for (const char32_t character : CharactersOf(lower + ' ')) {
    const bool in_word = IsLetterOrDigit(character);
    if (!in_word && recent == kWordStart) continue;
    trigrams.push_back(recent << kBits | (in_word ? character : ' '));
    recent = in_word ? trigrams.back() & ((uint64_t{1} << 2 * kBits) - 1) : kWordStart;
  }
  std::ranges::sort(trigrams);
  trigrams.erase(std::ranges::unique(trigrams).begin(), trigrams.end());
  return trigrams;
}

}  // namespace tenon
