#include "runtime/pipeline/load.h"

#include <functional>
#include <utility>
#include <vector>

#include "runtime/base/names.h"
#include "runtime/pipeline/from_yaml.h"
#include "runtime/pipeline/parameters.h"
#include "runtime/pipeline/yaml_tree.h"

namespace tenon {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

using Rewrite = std::function<Result<std::string>(const std::string&, Secrets)>;

/// Replaces every text in a message. Refuses what only a newer client could have put there.
Status RewriteTexts(Message& message, const Rewrite& rewrite, Secrets secrets = Secrets::kUnused) {
  const auto& reflection = *message.GetReflection();
  if (!reflection.GetUnknownFields(message).empty()) {
    return Status::Invalid(message.GetDescriptor()->name(),
                           " has a field that this tenon does not know; upgrade tenon");
  }
  std::vector<const FieldDescriptor*> fields;
  reflection.ListFields(message, &fields);
  for (const FieldDescriptor* field : fields) {
    const Secrets within = secrets == Secrets::kRevealed ? secrets : SecretsOf(*field);
    const int count = field->is_repeated() ? reflection.FieldSize(message, field) : 0;
    if (field->message_type() != nullptr) {
      if (!field->is_repeated()) {
        ARROW_RETURN_NOT_OK(
            RewriteTexts(*reflection.MutableMessage(&message, field), rewrite, within));
      }
      for (int i = 0; i < count; ++i) {
        ARROW_RETURN_NOT_OK(
            RewriteTexts(*reflection.MutableRepeatedMessage(&message, field, i), rewrite, within));
      }
    } else if (field->cpp_type() == FieldDescriptor::CPPTYPE_STRING) {
      if (!field->is_repeated()) {
        ARROW_ASSIGN_OR_RAISE(auto text, rewrite(reflection.GetString(message, field), within));
        reflection.SetString(&message, field, std::move(text));
      }
      for (int i = 0; i < count; ++i) {
        ARROW_ASSIGN_OR_RAISE(auto text,
                              rewrite(reflection.GetRepeatedString(message, field, i), within));
        reflection.SetRepeatedString(&message, field, i, std::move(text));
      }
    } else if (field->enum_type() != nullptr && !field->is_repeated()) {
      const int number = reflection.GetEnumValue(message, field);
      if (field->enum_type()->FindValueByNumber(number) == nullptr) {
        return Status::Invalid(Quote(field->name()), " has the unknown value ", number);
      }
    }
  }
  return Status::OK();
}

/// Rewrites all but the origin, which is no part of what the user wrote.
Status RewritePipeline(v1::Pipeline& pipeline, const Rewrite& rewrite) {
  v1::Pipeline kept;
  kept.mutable_origin()->Swap(pipeline.mutable_origin());
  kept.mutable_transforms()->Swap(pipeline.mutable_transforms());
  Status status = RewriteTexts(pipeline, rewrite);
  for (v1::Transform& transform : *kept.mutable_transforms()) {
    const std::string label = "transform " + Quote(transform.name());
    status &= Prefix(label, RewriteTexts(transform, rewrite));
  }
  kept.mutable_origin()->Swap(pipeline.mutable_origin());
  kept.mutable_transforms()->Swap(pipeline.mutable_transforms());
  return status;
}

Result<v1::Pipeline> FromMessage(const v1::SubmitRequest& request, Parameters& parameters) {
  v1::Pipeline pipeline = request.pipeline();
  if (!pipeline.has_origin()) *pipeline.mutable_origin() = request.origin();
  for (const auto& [name, parameter] : pipeline.params()) {
    ARROW_RETURN_NOT_OK(parameters.Declare(name, parameter, ""));
  }
  ARROW_RETURN_NOT_OK(parameters.Give(request.params()));
  pipeline.clear_params();
  ARROW_RETURN_NOT_OK(RewritePipeline(pipeline, [&](const std::string& text, Secrets secrets) {
    return parameters.Fill(text, secrets);
  }));
  return pipeline;
}

Result<v1::Pipeline> FromText(const v1::SubmitRequest& request, Parameters& parameters) {
  const std::string& file = request.origin().file();
  if (file.ends_with(".hpl")) {
    return Status::Invalid(file,
                           ": a Hop pipeline needs its project; send it with tenon submit, or send "
                           "what tenon convert prints");
  }
  ARROW_ASSIGN_OR_RAISE(const YamlPtr root, ParseYaml(request.yaml(), file));
  return PipelineFromYaml(*root, request, parameters);
}

}  // namespace

Result<v1::Pipeline> ResolvePipeline(const v1::SubmitRequest& request) {
  if (request.source_case() == v1::SubmitRequest::SOURCE_NOT_SET) {
    return Status::Invalid("the request has no pipeline; set 'pipeline' or 'yaml'");
  }
  Parameters parameters;
  ARROW_ASSIGN_OR_RAISE(v1::Pipeline pipeline, request.has_pipeline()
                                                   ? FromMessage(request, parameters)
                                                   : FromText(request, parameters));
  for (const auto& [name, url] : request.connections()) {
    const Result<std::string> filled = parameters.Fill(url, Secrets::kRevealed);
    ARROW_RETURN_NOT_OK(Prefix("connection " + Quote(name), filled.status()));
    (*pipeline.mutable_connections())[name] = *filled;
  }
  return pipeline;
}

v1::SubmitRequest RequestFor(v1::Pipeline resolved) {
  // What this would refuse, resolving the request refuses again.
  std::ignore = RewritePipeline(resolved, EscapeParameters);
  v1::SubmitRequest request;
  *request.mutable_pipeline() = std::move(resolved);
  return request;
}

}  // namespace tenon
