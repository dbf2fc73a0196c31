#include "cli/commands/schema.h"

#include <google/protobuf/descriptor.pb.h>

#include <string_view>

#include "cli/process/console.h"
#include "runtime/pipeline/json_schema.h"

namespace tenon {

/// A FileDescriptorSet of pipeline.proto with the comments, which generated code leaves out.
std::string_view CommentedProtos();

Exit PrintSchema() {
  google::protobuf::FileDescriptorSet protos;
  google::protobuf::DescriptorPool pool;
  if (protos.ParseFromString(CommentedProtos())) {
    for (const auto& file : protos.file()) pool.BuildFile(file);
  }
  const auto* pipeline = pool.FindMessageTypeByName("tenon.v1.Pipeline");
  if (pipeline == nullptr) return Fail(Status::UnknownError("this build is damaged; rebuild it"));
  return Print(PipelineJsonSchema(*pipeline));
}

}  // namespace tenon
