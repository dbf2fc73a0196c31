#include "runtime/pipeline/taps.h"

#include <algorithm>
#include <filesystem>
#include <map>
#include <utility>

#include "runtime/base/names.h"
#include "runtime/base/text.h"
#include "runtime/connectors/files/client_files.h"
#include "runtime/connectors/files/file_options.h"
#include "runtime/pipeline/load.h"
#include "runtime/plan/inputs.h"

namespace tenon {
namespace {

Result<v1::Transform*> FindTransform(v1::Pipeline& pipeline, const std::string& name,
                                     std::string_view flag) {
  std::vector<std::string> names;
  for (v1::Transform& transform : *pipeline.mutable_transforms()) {
    if (transform.name() == name) return &transform;
    names.push_back(transform.name());
  }
  return Status::Invalid(flag, ": no transform ", Quote(name), "; ", Suggest(name, names));
}

/// Empty unless it is a sink.
const auto& SinkInput(const v1::Transform& transform) {
  if (transform.has_write_sql()) return transform.write_sql().input();
  if (transform.has_write_kafka()) return transform.write_kafka().input();
  return transform.write_file().input();
}

bool IsOnlyRead(v1::Pipeline& pipeline, const std::string& name) {
  bool read = false;
  for (v1::Transform& transform : *pipeline.mutable_transforms()) {
    if (transform.name() == name) return false;
    ForEachInput(transform, [&](const std::string& output, std::string_view /*option*/) {
      read = read || output == name;
    });
  }
  return read;
}

/// A result is always new, and always there.
void MakeResult(v1::WriteFile& write, bool encoded) {
  if (!encoded) {
    v1::WriteFile batches;
    *batches.mutable_input() = write.input();
    batches.set_format("arrows");
    write = std::move(batches);
  }
  write.set_path("-");
  write.clear_append();
  write.clear_by_position();
  write.clear_keep_if_empty();
}

}  // namespace

Status Inject(v1::Pipeline& pipeline, const std::string& name, const std::string& path) {
  if (IsOnlyRead(pipeline, name)) pipeline.add_transforms()->set_name(name);
  ARROW_ASSIGN_OR_RAISE(v1::Transform * transform, FindTransform(pipeline, name, "--inject"));
  if (!SinkInput(*transform).empty()) {
    return Status::Invalid("--inject: ", Quote(name), " gives no rows; name its input");
  }
  v1::ReadFile read;
  read.add_path(path);
  const v1::ReadFile& original = transform->read_file();
  *read.mutable_columns() = transform->has_rows()           ? transform->rows().columns()
                            : transform->has_read_changes() ? transform->read_changes().columns()
                            : transform->has_read_http()    ? transform->read_http().columns()
                                                            : original.columns();
  // The file may be a sample of the original, or a capture, whose dates are ISO 8601.
  for (v1::ColumnType& column : *read.mutable_columns()) {
    const std::string type = LowerAscii(column.type());
    const bool dated = type == "date" || type.starts_with("time");
    if (dated && !column.format().empty() && !column.format().ends_with("%|")) {
      column.mutable_format()->append("%|");
    }
  }
  if (original.has_max_rejected()) read.set_max_rejected(original.max_rejected());
  const FormatFamily family = FamilyOf(FormatOf(path, read).ValueOr(v1::FILE_FORMAT_JSON));
  if (family != FormatFamily::kJson && family != FormatFamily::kTable) {
    *read.mutable_null_values() = original.null_values();
  }
  *transform->mutable_read_file() = std::move(read);
  return Status::OK();
}

Status Capture(v1::Pipeline& pipeline, const std::string& output, const std::string& path,
               const std::string& result) {
  const std::string name = TransformOf(output);
  ARROW_ASSIGN_OR_RAISE(const v1::Transform* transform, FindTransform(pipeline, name, "--capture"));
  v1::WriteFile write;
  write.set_path(path);
  *write.mutable_input() = SinkInput(*transform);
  if (write.input().empty() || name != output) {
    write.clear_input();
    write.add_input(output);
  }
  v1::Transform& writer = *pipeline.add_transforms();
  writer.set_name(std::string(kCapturePrefix) + result);
  *writer.mutable_write_file() = std::move(write);
  return Status::OK();
}

bool IsStandardInput(const std::string& path) { return path == "-" || path == "/dev/stdin"; }
bool IsStandardOutput(const std::string& path) { return path == "-" || path == "/dev/stdout"; }

Result<v1::Pipeline> ResolveJob(const v1::SubmitRequest& request) {
  if (!request.project().empty()) {
    return Status::Invalid("'project' is for Hop's files; leave it out");
  }
  ARROW_ASSIGN_OR_RAISE(v1::Pipeline pipeline, ResolvePipeline(request));
  if (pipeline.name().empty() && request.has_yaml()) {
    pipeline.set_name(std::filesystem::path(request.origin().file()).stem().string());
  }
  for (const auto& [name, path] :
       std::map<std::string, std::string>(request.inject().begin(), request.inject().end())) {
    ARROW_RETURN_NOT_OK(Inject(pipeline, name, path));
  }
  for (const std::string& output : request.capture()) {
    const auto is_result = [&](const v1::Transform& each) {
      return IsStandardOutput(each.write_file().path()) && ResultNameOf(each.name()) == output;
    };
    if (std::ranges::any_of(pipeline.transforms(), is_result)) continue;
    ARROW_RETURN_NOT_OK(Capture(pipeline, output, "-", output));
  }
  for (v1::Transform& transform : *pipeline.mutable_transforms()) {
    if (IsStandardOutput(transform.write_file().path())) {
      MakeResult(*transform.mutable_write_file(), request.encode_results());
    }
    if (!transform.has_read_file()) continue;
    for (std::string& path : *transform.mutable_read_file()->mutable_path()) {
      if (IsStandardInput(path)) path = "-";
    }
  }
  return pipeline;
}

std::vector<v1::JobResult> ResultsOf(const v1::Pipeline& pipeline, bool encoded) {
  std::vector<v1::JobResult> results;
  for (const v1::Transform& transform : pipeline.transforms()) {
    if (transform.write_file().path() != "-") continue;
    results.emplace_back().set_name(ResultNameOf(transform.name()));
    results.back().set_encoded(encoded);
  }
  return results;
}

}  // namespace tenon
