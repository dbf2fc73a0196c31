#pragma once

#include <functional>
#include <string>
#include <vector>

#include "runtime/base/status.h"
#include "runtime/hop/field.h"
#include "tenon/v1/pipeline.pb.h"

namespace tenon {

/// Has `run` run a pipeline, and gives the rows of some of its outputs. They pass through `folder`.
Result<std::vector<hop::Lines>> RunForRows(v1::Pipeline pipeline,
                                           const std::vector<std::string>& outputs,
                                           const std::string& folder,
                                           const std::function<Status(v1::Pipeline)>& run);

}  // namespace tenon
