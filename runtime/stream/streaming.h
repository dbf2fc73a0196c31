#pragma once

#include <string>

#include "runtime/plan/plan.h"
#include "runtime/transform/binding.h"

namespace tenon {

namespace v1 {
class Pipeline;
class Transform;
}  // namespace v1

/// Whether it has a read_changes.
bool IsStreaming(const v1::Pipeline& pipeline);

/// Gives a transform the defaults that differ in a streaming job.
v1::Transform WithStreamingDefaults(v1::Transform spec);

/// Fails unless that input port of the transform can take a change stream.
Status CheckTakesChanges(const v1::Transform& spec, size_t port, const std::string& option);

/// Completes a node of a streaming job, whose operator has just been bound to its inputs.
Status JoinStream(const v1::JobPlan& job, const v1::Transform& spec, Node& node);

/// Removes a checkpoint that was to last only as long as its job.
Status EndStream(const v1::Pipeline& pipeline, Context& context);

/// Drops a pipeline's checkpoint and what its logs keep for it. Gives the checkpoint's path, or
/// nothing if the pipeline keeps none.
Result<std::string> ResetStream(const v1::Pipeline& pipeline, Context& context);

}  // namespace tenon
