#pragma once

#include <google/protobuf/descriptor.h>

#include <string>

namespace tenon {

/// Gives a JSON Schema (draft 7) of the files that PipelineFromYaml reads, with its shorthands.
/// `pipeline` describes tenon.v1.Pipeline; any comments that it has kept become descriptions.
std::string PipelineJsonSchema(const google::protobuf::Descriptor& pipeline);

}  // namespace tenon
