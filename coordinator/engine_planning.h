#pragma once

#include "coordinator/scheduler/planning.h"

namespace tenon {

/// Plans with the engine's catalogue, Plan and Planner.
class EnginePlanning final : public Planning {
 public:
  Result<std::vector<TransformOutline>> Outline(const v1::Pipeline& pipeline) override;
  Result<std::unique_ptr<StageSource>> Bind(v1::JobPlan job) override;
};

}  // namespace tenon
