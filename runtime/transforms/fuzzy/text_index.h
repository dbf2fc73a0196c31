#pragma once

#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "runtime/batch/gather.h"
#include "runtime/values/similarity.h"

namespace tenon {

/// The best of the rows that a search has tried: the highest score, then the first row.
struct BestMatch {
  /// An edit distance is negated. At first, the lowest that will do.
  double score = 0;
  RowId row = kNoRow;

  void Offer(double other, RowId id) {
    if (other > score || (other == score && (row == kNoRow || id < row))) *this = {other, id};
  }
};

/// Finds the text that is most like another. None can miss a match. Immutable.
class TextIndex {
 public:
  /// A distinct text of one group of rows, with the first row that has it.
  struct Entry {
    std::string_view text;
    uint32_t group;
    RowId row;
  };

  /// One task's working space.
  struct Scratch {
    EditTable edits;
    std::vector<uint32_t> counts;
    std::vector<uint32_t> touched;
  };

  /// The most memory that an index takes for each row, with texts as long as names.
  static constexpr int64_t kBytesPerRow = 160;

  virtual ~TextIndex() = default;

  /// Offers `best` the entries from `first` to before `end` that could beat it. They are one group.
  virtual void Search(std::string_view text, uint32_t first, uint32_t end, Scratch& scratch,
                      BestMatch& best) const = 0;

  virtual int64_t bytes() const = 0;
};

/// These take entries that are sorted by group and text, and keep no reference to them.
std::unique_ptr<TextIndex> IndexForEdits(std::span<const TextIndex::Entry> entries, bool swaps);
std::unique_ptr<TextIndex> IndexForJaroWinkler(std::span<const TextIndex::Entry> entries);
std::unique_ptr<TextIndex> IndexForTrigrams(std::span<const TextIndex::Entry> entries);

}  // namespace tenon
