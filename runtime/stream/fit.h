#pragma once

#include <string>

#include "runtime/plan/plan.h"
#include "tenon/v1/epochs.pb.h"

namespace tenon {

namespace v1 {
class Pipeline;
}

/// Notes in a new manifest what the transforms that work on changes are like.
void NoteShapes(const v1::Pipeline& pipeline, const Plan& plan, v1::Manifest& manifest);

/// The first way in which a checkpoint does not fit a pipeline.
struct Misfit {
  /// Empty if it fits.
  std::string what;

  /// The node whose columns differ, if only columns do; else -1.
  int retyped = -1;
};

Misfit FindMisfit(const v1::Pipeline& pipeline, const Plan& plan, const v1::Manifest& manifest);

}  // namespace tenon
