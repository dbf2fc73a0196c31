#pragma once

#include <memory>
#include <vector>

#include "runtime/operator/operator.h"
#include "runtime/transforms/lookup/moments.h"
#include "runtime/transforms/sort/sampler.h"

namespace tenon {

/// The ranges of an operator that has Traits::by_range. Each but the first starts at a value of the
/// held side.
class MomentRanges {
 public:
  using ValuesOf = std::function<Result<Column>(const Batch& rows)>;

  /// Gives the Phase::kSample, for values of `type`.
  static Result<std::unique_ptr<Transform>> Sample(const TypePtr& type, ValuesOf values_of);

  /// `step` is a Phase::kRoute.
  static Result<MomentRanges> Of(const Step& step, const TypePtr& type);

  /// Gives each value's range, or with `just_below` that of a value a little lower. NULL has 0.
  Result<std::vector<int32_t>> Find(const Column& values, bool just_below = false) const;

 private:
  TypePtr type_;
  std::vector<Moments> samples_;
  std::vector<OrderedValue> starts_;
};

}  // namespace tenon
