#include "runtime/transforms/join/range_routing.h"

#include <numeric>
#include <utility>

#include "runtime/batch/gather.h"
#include "runtime/transforms/lookup/moment_ranges.h"

namespace tenon {
namespace {

constexpr int kSummaryPort = 1;

/// Sums up each range's bounds as it goes.
class StreamedRouter final : public Transform {
 public:
  StreamedRouter(const Inequalities& inequalities, Step step, MomentRanges ranges)
      : inequalities_(inequalities), step_(std::move(step)), ranges_(std::move(ranges)) {}

  Status Push(Batch batch, Output& out) override {
    ARROW_ASSIGN_OR_RAISE(Batch bounds, inequalities_.BoundsOf(step_.streamed_port, batch));
    ARROW_ASSIGN_OR_RAISE(std::vector<int32_t> ranges, ranges_.Find(bounds.columns[0]));
    std::vector<int32_t> groups = ranges;
    if (loosest_.rows > 0) {
      ARROW_ASSIGN_OR_RAISE(bounds, Concatenate({bounds, loosest_}));
      groups.resize(bounds.rows);
      std::iota(groups.begin() + batch.rows, groups.end(), 0);
    }
    ARROW_ASSIGN_OR_RAISE(loosest_,
                          inequalities_.Loosest(step_.streamed_port, bounds, groups, step_.ranges));
    return EmitRouted(std::move(batch), std::move(ranges), out);
  }

  Status Finish(Output& out) override { return out.Emit(kSummaryPort, std::move(loosest_)); }

 private:
  const Inequalities& inequalities_;
  const Step step_;
  const MomentRanges ranges_;
  Batch loosest_;
};

class HeldRouter final : public Transform {
 public:
  HeldRouter(const Inequalities& inequalities, int side, PartBounds ranges)
      : inequalities_(inequalities), side_(side), ranges_(std::move(ranges)) {}

  Status Push(Batch batch, Output& out) override {
    ARROW_ASSIGN_OR_RAISE(const Batch bounds, inequalities_.BoundsOf(side_, batch));
    std::vector<uint32_t> rows;
    std::vector<int32_t> ranges;
    const auto flush = [&]() -> Status {
      ARROW_ASSIGN_OR_RAISE(Batch copies, Take(batch, std::exchange(rows, {})));
      return EmitRouted(std::move(copies), std::exchange(ranges, {}), out);
    };
    ARROW_RETURN_NOT_OK(ranges_.ForEach(bounds, [&](uint32_t row, int range) {
      rows.push_back(row);
      ranges.push_back(range);
      return std::ssize(rows) < batch.rows ? Status::OK() : flush();
    }));
    return flush();
  }

 private:
  const Inequalities& inequalities_;
  const int side_;
  const PartBounds ranges_;
};

}  // namespace

Result<PartBounds> PartBounds::Of(const Inequalities& inequalities, int side,
                                  const std::vector<Batch>& loosest, int parts) {
  std::vector<Batch> bounds;
  if (!loosest.empty()) {
    ARROW_ASSIGN_OR_RAISE(const Batch all, Concatenate(loosest));
    std::vector<int32_t> groups(all.rows);
    for (int32_t row = 0; row < all.rows; ++row) groups[row] = row % parts;
    ARROW_ASSIGN_OR_RAISE(bounds.emplace_back(), inequalities.Loosest(side, all, groups, parts));
  }
  PartBounds made;
  const std::vector<uint32_t> one_group(bounds.empty() ? 0 : parts);
  ARROW_ASSIGN_OR_RAISE(made.index_, RangeIndex::Build(inequalities, side, bounds, one_group, 1));
  return made;
}

Status PartBounds::ForEach(const Batch& bounds,
                           const std::function<Status(uint32_t, int)>& meet) const {
  std::vector<RangeIndex::Search> searches;
  ARROW_RETURN_NOT_OK(index_->Start(bounds, std::vector<uint32_t>(bounds.rows), searches));
  for (uint32_t row = 0; row < bounds.rows; ++row) {
    for (RowId id = index_->Next(searches[row]); id != kNoRow; id = index_->Next(searches[row])) {
      ARROW_RETURN_NOT_OK(meet(row, static_cast<int>(id - MakeRowId(0, 0))));
    }
  }
  return Status::OK();
}

Result<std::unique_ptr<Transform>> StartRouting(const Inequalities& inequalities,
                                                const Step& step) {
  const int side = step.streamed_port;
  const TypePtr& type = inequalities.chosen.front().type;
  if (step.phase == Phase::kSample) {
    return MomentRanges::Sample(type, [&inequalities, side](const Batch& rows) {
      return inequalities.BoundsOf(side, rows).Map([](Batch bounds) { return bounds.columns[0]; });
    });
  }
  if (std::ssize(step.caches) <= kSummaries) {
    ARROW_ASSIGN_OR_RAISE(MomentRanges ranges, MomentRanges::Of(step, type));
    return std::make_unique<StreamedRouter>(inequalities, step, std::move(ranges));
  }
  const auto& summaries = static_cast<const PlainCache&>(*step.caches[kSummaries]);
  ARROW_ASSIGN_OR_RAISE(PartBounds ranges,
                        PartBounds::Of(inequalities, 1 - side, summaries.batches, step.ranges));
  return std::make_unique<HeldRouter>(inequalities, side, std::move(ranges));
}

}  // namespace tenon
