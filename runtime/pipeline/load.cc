#include "runtime/pipeline/load.h"

#include <functional>
#include <utility>
#include <vector>

#include "runtime/base/encoding.h"
#include "runtime/base/names.h"
#include "runtime/base/text.h"
#include "runtime/pipeline/from_yaml.h"
#include "runtime/pipeline/parameters.h"
#include "runtime/pipeline/yaml_tree.h"

namespace tenon {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

using Rewrite = std::function<Result<std::string>(const std::string&, Syntax)>;

/// Replaces every text in a message. Refuses what only a newer client could have put there.
/// Fields go by their numbers, so a `connection` comes before its SQL.
Status RewriteTexts(Message& message, const v1::Pipeline& pipeline, const Rewrite& rewrite,
                    Syntax outer = Syntax::kText) {
  const auto& reflection = *message.GetReflection();
  if (!reflection.GetUnknownFields(message).empty()) {
    return Status::Invalid(message.GetDescriptor()->name(),
                           " has a field that this tenon does not know; upgrade tenon");
  }
  std::vector<const FieldDescriptor*> fields;
  reflection.ListFields(message, &fields);
  for (const FieldDescriptor* field : fields) {
    const Syntax within = outer != Syntax::kText ? outer : SyntaxOf(*field, message, pipeline);
    const int count = field->is_repeated() ? reflection.FieldSize(message, field) : 0;
    if (field->message_type() != nullptr) {
      if (!field->is_repeated()) {
        ARROW_RETURN_NOT_OK(
            RewriteTexts(*reflection.MutableMessage(&message, field), pipeline, rewrite, within));
      }
      for (int i = 0; i < count; ++i) {
        ARROW_RETURN_NOT_OK(RewriteTexts(*reflection.MutableRepeatedMessage(&message, field, i),
                                         pipeline, rewrite, within));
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
    } else if (field->enum_type() != nullptr) {
      for (int i = 0; i < std::max(count, 1); ++i) {
        const int number = field->is_repeated() ? reflection.GetRepeatedEnumValue(message, field, i)
                                                : reflection.GetEnumValue(message, field);
        if (field->enum_type()->FindValueByNumber(number) != nullptr) continue;
        return Status::Invalid(Quote(field->name()), " has the unknown value ", number);
      }
    }
  }
  return Status::OK();
}

/// Rewrites all but the transforms, and the origin, which is no part of what the user wrote.
Status RewriteHead(v1::Pipeline& pipeline, const Rewrite& rewrite) {
  v1::Pipeline kept;
  kept.mutable_origin()->Swap(pipeline.mutable_origin());
  kept.mutable_transforms()->Swap(pipeline.mutable_transforms());
  Status status = RewriteTexts(pipeline, pipeline, rewrite);
  kept.mutable_origin()->Swap(pipeline.mutable_origin());
  kept.mutable_transforms()->Swap(pipeline.mutable_transforms());
  return status;
}

Status RewriteTransforms(v1::Pipeline& pipeline, const Rewrite& rewrite) {
  Status status;
  for (v1::Transform& transform : *pipeline.mutable_transforms()) {
    const std::string label = "transform " + Quote(transform.name());
    status &= Prefix(label, RewriteTexts(transform, pipeline, rewrite));
  }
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
  const Rewrite fill = std::bind_front(&Parameters::Fill, &parameters);
  ARROW_RETURN_NOT_OK(RewriteHead(pipeline, fill));
  ARROW_RETURN_NOT_OK(parameters.Connect(request.connections(), pipeline));
  ARROW_RETURN_NOT_OK(RewriteTransforms(pipeline, fill));
  return pipeline;
}

Result<v1::Pipeline> FromText(const v1::SubmitRequest& request, Parameters& parameters,
                              Findings* findings) {
  const std::string& file = request.origin().file();
  ARROW_ASSIGN_OR_RAISE(const YamlPtr root, ParseYaml(request.yaml(), file));
  return PipelineFromYaml(*root, request, parameters, findings);
}

}  // namespace

Result<v1::Pipeline> ResolvePipeline(const v1::SubmitRequest& request, Findings* findings) {
  if (request.source_case() == v1::SubmitRequest::SOURCE_NOT_SET) {
    return Status::Invalid("the request has no pipeline; set 'pipeline' or 'yaml'");
  }
  Parameters parameters;
  return request.has_pipeline() ? FromMessage(request, parameters)
                                : FromText(request, parameters, findings);
}

bool IsHopFile(const std::string& name, std::string_view text) {
  text = TrimBlanks(WithoutByteOrderMark(text));
  const std::string lower = LowerAscii(name);
  return lower.ends_with(".hpl") || lower.ends_with(".ktr") || text.starts_with('<');
}

v1::SubmitRequest RequestFor(v1::Pipeline resolved) {
  // What this would refuse, resolving the request refuses again.
  std::ignore = RewriteHead(resolved, EscapeParameters);
  std::ignore = RewriteTransforms(resolved, EscapeParameters);
  v1::SubmitRequest request;
  *request.mutable_pipeline() = std::move(resolved);
  return request;
}

}  // namespace tenon
