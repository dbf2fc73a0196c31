#include "runtime/transforms/lookup/moment_ranges.h"

#include <arrow/type.h>

#include <algorithm>
#include <utility>

namespace tenon {

Result<std::unique_ptr<Transform>> MomentRanges::Sample(const TypePtr& type, ValuesOf values_of) {
  const KeySide side{"", arrow::schema({arrow::field("", type)}), {0}};
  ARROW_ASSIGN_OR_RAISE(BoundKeys keys, BindValues({side}, /*nulls_equal=*/true));
  return MakeSampler(std::move(keys.sides[0]),
                     [values_of = std::move(values_of)](const Batch& rows) -> Result<Batch> {
                       ARROW_ASSIGN_OR_RAISE(Column values, values_of(rows));
                       return Batch{rows.rows, {std::move(values)}};
                     });
}

Result<MomentRanges> MomentRanges::Of(const Step& step, const TypePtr& type) {
  MomentRanges ranges;
  ranges.type_ = type;
  std::vector<OrderedValue> all;
  for (const Batch& batch : static_cast<const PlainCache&>(*step.caches[kSamples]).batches) {
    ARROW_ASSIGN_OR_RAISE(ranges.samples_.emplace_back(), Moments::Of(batch.columns[0], type));
    for (int64_t row = 0; row < batch.rows; ++row) {
      if (const auto value = ranges.samples_.back()[row]) all.push_back(*value);
    }
  }
  std::ranges::sort(all);
  for (int range = 1; range < step.ranges && !all.empty(); ++range) {
    ranges.starts_.push_back(all[all.size() * range / step.ranges]);
  }
  return ranges;
}

Result<std::vector<int32_t>> MomentRanges::Find(const Column& values, bool just_below) const {
  ARROW_ASSIGN_OR_RAISE(const Moments moments, Moments::Of(values, type_));
  std::vector<int32_t> ranges(values->length());
  for (int64_t row = 0; row < values->length(); ++row) {
    const std::optional<OrderedValue> value = moments[row];
    if (!value) continue;
    const auto end = just_below ? std::ranges::lower_bound(starts_, *value)
                                : std::ranges::upper_bound(starts_, *value);
    ranges[row] = static_cast<int32_t>(end - starts_.begin());
  }
  return ranges;
}

}  // namespace tenon
