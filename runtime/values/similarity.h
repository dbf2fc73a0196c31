#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace tenon {

/// The edit distances between a pattern and a text that grows and shrinks at its end, as far as
/// they are at most a limit. Any greater one is given as the limit plus one.
class EditTable {
 public:
  /// With `swaps`, exchanging two neighbours is one edit too. The pattern must outlive its use.
  void Reset(std::u32string_view pattern, int limit, bool swaps);

  /// Cuts the text to `length` - 1 characters, and adds one. Gives the least distance that a text
  /// which starts so can have.
  int Extend(int length, char32_t character);

  /// Between the whole pattern and the text's first `length` characters.
  int Distance(int length) const { return At(length, static_cast<int>(pattern_.size())); }

 private:
  int At(int row, int column) const;
  int WithSwap(int row, int column) const;

  std::u32string_view pattern_;
  int limit_ = 0;
  bool swaps_ = false;
  int width_ = 0;
  std::u32string text_;

  /// For each length of the text, the cells within `limit_` of the diagonal and one either side.
  std::vector<int16_t> cells_;
};

/// The most characters of a text that the next two take, since their time grows as its square.
constexpr size_t kMostCompared = 1000;

/// Says that a text has more.
std::string TooLongToCompare();

/// Levenshtein's distance, or with `swaps` Damerau's.
int EditDistance(std::u32string_view a, std::u32string_view b, bool swaps);

/// From 0 to 1.
double JaroWinkler(std::u32string_view a, std::u32string_view b);

/// What that is for texts of these sizes, with so many characters in common, of which `in_order`
/// count as in order, and a common start of `prefix`.
double JaroWinkler(size_t a, size_t b, size_t common, size_t in_order, size_t prefix);

/// The distinct trigrams of a text's words in lower case, sorted, as PostgreSQL's pg_trgm has them.
std::vector<uint64_t> TrigramsOf(std::string_view text);

/// From 0 to 1, for texts with `a` and `b` trigrams.
inline double TrigramScore(size_t a, size_t b, size_t shared) {
  return shared == 0 ? 0 : static_cast<double>(shared) / static_cast<double>(a + b - shared);
}

}  // namespace tenon
