#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "tenon/v1/pipeline.pb.h"

namespace tenon {

constexpr std::string_view kRejectedSuffix = ".rejected";

/// Gives the transform that an output, such as "a.rejected", belongs to.
std::string TransformOf(const std::string& output);

/// Calls `visit` with each output that a transform reads, which it may change, and the option that
/// names it. It needs no binding.
using InputVisitor = std::function<void(std::string& output, std::string_view option)>;
void ForEachInput(v1::Transform& transform, const InputVisitor& visit);

}  // namespace tenon
