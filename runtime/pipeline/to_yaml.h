#pragma once

#include <string>

#include "tenon/v1/pipeline.pb.h"

namespace tenon {

/// Spells a resolved pipeline as a file that loads to the same, but for its origin.
std::string PipelineToYaml(v1::Pipeline resolved);

}  // namespace tenon
