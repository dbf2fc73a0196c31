#pragma once

#include <memory>
#include <span>
#include <vector>

#include "runtime/operator/operator.h"
#include "runtime/transforms/join/range_index.h"

namespace tenon {

/// The loosest bounds of each part of one side, to find the parts that a row of the other may meet.
class PartBounds {
 public:
  /// Row i of `loosest` is of part i modulo `parts`.
  static Result<PartBounds> Of(const Inequalities& inequalities, int side,
                               const std::vector<Batch>& loosest, int parts);

  /// Calls `meet` for each row of the other side's bounds with each part that it may meet.
  Status ForEach(const Batch& bounds,
                 const std::function<Status(uint32_t row, int part)>& meet) const;

 private:
  std::shared_ptr<const RangeIndex> index_;
};

/// Gives a join's Phase::kSample or kRoute. Each streamed row goes to one range, by its first
/// bound, and each held row to all those in which it may have a partner.
Result<std::unique_ptr<Transform>> StartRouting(const Inequalities& inequalities, const Step& step);

}  // namespace tenon
