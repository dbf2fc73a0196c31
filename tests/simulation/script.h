#pragma once

#include <map>
#include <string>
#include <vector>

#include "coordinator/scheduler/planning.h"

namespace tenon {

/// A made-up stage. Stage N is also node N and transform "sN", which needs discovery if the stage
/// reads nothing.
struct StageScript {
  uint32_t tasks = 1;
  std::vector<uint32_t> reads;
  std::vector<uint32_t> caches;
  int64_t cache_bytes = 0;
  bool repeatable = true;
  bool pinned = false;

  /// A sink stages output in place of storing it.
  bool sink = false;

  /// Planned only when all stages before it have been measured.
  bool late = false;

  /// How many buckets each task reports on.
  int buckets = 1;

  /// Of the last stage: epochs follow it.
  bool streams = false;
};

using Script = std::vector<StageScript>;

/// Stands in for the engine: a pipeline's name picks its script.
class ScriptedPlanning final : public Planning {
 public:
  /// Gives the plan to submit.
  v1::JobPlan Add(const std::string& name, Script script);
  const Script& script(const std::string& name) const { return scripts_.at(name); }

  Result<std::vector<TransformOutline>> Outline(const v1::Pipeline& pipeline) override;

  /// Fails if a discovery's detail is "unbindable".
  Result<std::unique_ptr<StageSource>> Bind(v1::JobPlan job) override;

 private:
  std::map<std::string, Script> scripts_;
};

/// The result of an assignment that went well. A chain gives one row, and a sink stages its id.
v1::TaskResult Success(const v1::Assignment& assignment, const Script& script);

v1::TaskResult Failure(const v1::TaskId& id, v1::Failure::Kind kind, const std::string& subject);

/// Such as "job/1/2.3#0": the run, stage, task and attempt.
std::string Name(const v1::TaskId& id);

}  // namespace tenon
