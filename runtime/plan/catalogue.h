#pragma once

#include <span>
#include <string>

#include "runtime/transform/binding.h"

namespace tenon {

namespace v1 {
class Pipeline;
class Transform;
}  // namespace v1

/// Checks what needs no schema: that there are transforms, each with a type and a name of its own.
Status CheckPipeline(const v1::Pipeline& pipeline);

/// Such as "join"; empty if none is set.
std::string TypeName(const v1::Transform& transform);

/// How messages about a transform start, such as "sales.yaml:7: join 'enriched'".
std::string Label(const v1::Pipeline& pipeline, const v1::Transform& transform);

/// These call the functions that binding.h describes. They require CheckPipeline to have passed.
bool NeedsDiscovery(const v1::Transform& transform);
Result<v1::Discovery> Discover(const v1::Pipeline& pipeline, const v1::Transform& transform,
                               bool survey, Context& context);
Result<OperatorPtr> Bind(const v1::Transform& transform, Binding& binding);

/// Settles every transform that writes: databases first, then files. A discard goes on past an
/// error. Errors start with the transform's label, and name what was already published.
Status Settle(const v1::Pipeline& pipeline, bool publish,
              const std::map<std::string, std::vector<std::string>>& staged, Context& context);

}  // namespace tenon
