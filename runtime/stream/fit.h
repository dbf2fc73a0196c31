#pragma once

#include <optional>
#include <string>

#include "runtime/plan/plan.h"
#include "tenon/v1/epochs.pb.h"

namespace tenon {

namespace v1 {
class Discovery;
class JobPlan;
class Pipeline;
class Transform;
}  // namespace v1

/// Notes in a new manifest what the transforms that work on changes are like.
void NoteShapes(const v1::JobPlan& job, const Plan& plan, v1::Manifest& manifest);

/// Gives the columns that a topic or an endpoint has had since the checkpoint began, unless the
/// source's options have changed. A new sample could differ, or be empty.
std::optional<v1::Discovery> RecallDiscovery(const v1::Pipeline& pipeline,
                                             const v1::Transform& spec, const JobContext& job);

/// The first way in which a checkpoint does not fit a pipeline.
struct Misfit {
  /// Empty if it fits.
  std::string what;

  /// The node whose columns differ, if only columns do; else -1.
  int retyped = -1;
};

Misfit FindMisfit(const v1::Pipeline& pipeline, const Plan& plan, const v1::Manifest& manifest);

/// Takes out of a source's schema the columns that follow those that the manifest has for it.
Status DropAddedColumns(const v1::Manifest& manifest, const std::string& source,
                        v1::Discovery& discovery);

}  // namespace tenon
