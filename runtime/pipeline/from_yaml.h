#pragma once

#include "runtime/pipeline/parameters.h"
#include "runtime/pipeline/yaml_tree.h"
#include "tenon/v1/jobs.pb.h"

namespace tenon {

/// Reads the Pipeline message that a YAML document spells, with the request's origin and its
/// values for the parameters. These are declared in `parameters`, and filled in.
Result<v1::Pipeline> PipelineFromYaml(const YamlNode& root, const v1::SubmitRequest& request,
                                      Parameters& parameters);

}  // namespace tenon
