#pragma once

#include <memory>
#include <span>
#include <vector>

#include "runtime/transforms/join/inequalities.h"

namespace tenon {

/// Finds the held rows whose bounds admit a streamed row's: the first in O(log n), and each further
/// one mostly at once, however the ranges nest. Immutable, so threads may share it.
///
/// Both inequalities are brought to the form held <= streamed, over 64-bit codes. A group's rows
/// are sorted by the first code, and each links to the nearest earlier row with a lower second one.
class RangeIndex {
 public:
  /// Where one streamed row's search stands. By default it has ended.
  struct Search {
    uint32_t at = 0;
    int64_t limit = INT64_MIN;
  };

  static constexpr uint32_t kNoGroup = UINT32_MAX;

  /// About the most memory that building it takes for each row.
  static constexpr int64_t kBytesPerRow = 64;

  /// `bounds` are those of `side`, batch by batch, and name the rows. `groups` gives each row a
  /// number below the count of rows, or kNoGroup. `inequalities` must outlive the index.
  static Result<std::unique_ptr<RangeIndex>> Build(const Inequalities& inequalities, int side,
                                                   const std::vector<Batch>& bounds,
                                                   std::span<const uint32_t> groups, int threads);

  /// Starts a search for each row of the other side's bounds, among the rows of its group.
  Status Start(const Batch& bounds, std::span<const uint32_t> groups,
               std::vector<Search>& searches) const;

  /// Gives kNoRow once there is no other.
  RowId Next(Search& search) const {
    uint32_t at = search.at;
    while (nodes_[at].second > search.limit) {
      const Link& node = nodes_[at];
      at = nodes_[node.jump].second > search.limit ? node.jump : node.lower;
    }
    search.at = at - static_cast<uint32_t>(nodes_[at].row != kNoRow);
    return nodes_[at].row;
  }

  int64_t bytes() const;

 private:
  /// A row, or the head that comes before each group's and ends every search.
  struct Link {
    int64_t second = INT64_MIN;
    RowId row = kNoRow;
    uint32_t lower = 0;

    /// A row further along the `lower` links, so that they take O(log n) steps to search.
    uint32_t jump = 0;
    uint32_t depth = 0;
  };

  /// Where values do not fit 64 bits: the distinct held ones in order, whose places are the codes.
  struct Ranks {
    std::vector<OrderedValue> values;
    std::vector<Moments> owners;
  };

  RangeIndex(const Inequalities& inequalities, int side)
      : inequalities_(inequalities), side_(side) {}

  Status Rank(size_t which, const std::vector<Batch>& bounds);

  /// Gives the codes of one inequality, and sets the group of a row that has none to kNoGroup.
  Result<std::vector<int64_t>> Encode(size_t which, const Batch& bounds, bool held,
                                      std::span<uint32_t> groups) const;
  void LinkGroup(uint32_t head);

  const Inequalities& inequalities_;
  const int side_;
  std::array<std::optional<Ranks>, 2> ranks_;

  /// By group: the place of its head. Place 0 is the head of all that are empty.
  std::vector<uint32_t> heads_;

  /// Side by side. A head's first code is the size of its group.
  std::vector<int64_t> firsts_;
  std::vector<Link> nodes_;
};

}  // namespace tenon
