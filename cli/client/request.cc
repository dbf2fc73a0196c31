#include "cli/client/request.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <memory>
#include <utility>

#include "cli/client/hop_file.h"
#include "cli/client/local_job.h"
#include "cli/client/named_source.h"
#include "cli/process/console.h"
#include "cli/process/limits.h"
#include "runtime/base/names.h"
#include "runtime/base/text.h"
#include "runtime/base/utf8.h"
#include "runtime/batch/frame.h"
#include "runtime/pipeline/load.h"
#include "runtime/pipeline/taps.h"
#include "runtime/plan/catalogue.h"
#include "runtime/values/types.h"

namespace tenon {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMostPipelineBytes = size_t{16} << 20;

using Pairs = std::vector<std::pair<std::string, std::string>>;

/// `usage` is such as "-p NAME=VALUE". The error shows no value, since it may be a password.
Result<Pairs> SplitPairs(const std::vector<std::string>& texts, std::string_view usage) {
  Pairs pairs;
  for (const std::string& text : texts) {
    const size_t equals = text.find('=');
    if (equals == 0 || equals == std::string::npos || text.find("://") < equals) {
      return Status::Invalid("a name or its = is missing; write ", usage);
    }
    pairs.emplace_back(text.substr(0, equals), text.substr(equals + 1));
  }
  return pairs;
}

/// Gives a folder's absolute path, as a message can hold it.
Result<std::string> FullFolder(const fs::path& path) {
  std::error_code error;
  std::string folder = fs::canonical(path.empty() ? "." : path, error);
  if (error) return Status::Invalid("cannot find the current folder: ", error.message());
  if (IsUtf8(folder)) return folder;
  return Status::Invalid("the name of the folder ", Quote(folder), " is not UTF-8; rename it");
}

/// A path on the command line starts at the current folder, not at the pipeline's.
Result<std::string> FromWorkingFolder(const std::string& path) {
  if (path == "-") return path;
  ARROW_ASSIGN_OR_RAISE(std::string folder, FullFolder("."));
  return Access(std::move(folder), "").Path(path);
}

/// Gives pairs of a transform and a whole path.
Result<Pairs> TapsOf(const std::vector<std::string>& texts, const std::string& flag) {
  ARROW_ASSIGN_OR_RAISE(Pairs pairs, SplitPairs(texts, flag + " TRANSFORM=FILE"));
  for (auto& [name, path] : pairs) {
    ARROW_ASSIGN_OR_RAISE(path, FromWorkingFolder(path));
  }
  return pairs;
}

/// A pipeline that comes down a pipe has no file, and so no folder, of its own.
fs::path OwnFile(const std::string& given) {
  std::error_code error;
  const bool piped = given == "-" || given == "/dev/stdin" || !fs::is_regular_file(given, error);
  return piped ? "" : given;
}

/// Gives a request that lacks only its pipeline.
Result<v1::SubmitRequest> RequestAround(const Options::Pipeline& options) {
  v1::SubmitRequest request;
  ARROW_ASSIGN_OR_RAISE(const Pairs params, SplitPairs(options.params, "-p NAME=VALUE"));
  ARROW_ASSIGN_OR_RAISE(const Pairs connections,
                        SplitPairs(options.connections, "--connection NAME=URL"));
  for (const auto& [name, value] : params) (*request.mutable_params())[name] = value;
  for (const auto& [name, url] : connections) (*request.mutable_connections())[name] = url;
  v1::Origin& origin = *request.mutable_origin();
  origin.set_file(options.file == "-" ? "" : options.file);
  ARROW_ASSIGN_OR_RAISE(*origin.mutable_folder(), FullFolder(OwnFile(options.file).parent_path()));
  return request;
}

Result<std::string> ProjectFolder(const std::string& given) {
  std::error_code error;
  if (given.empty()) return given;
  if (fs::is_directory(given, error)) return FullFolder(given);
  return Status::Invalid("--project: ", Quote(given), " is no folder; give the Hop project's");
}

/// Reads two files, passes them to `step`, and writes its rows.
Result<v1::Pipeline> AroundFiles(const Options::OneLiner& options, const std::string& first,
                                 const std::string& second, v1::Transform step) {
  v1::Pipeline pipeline;
  pipeline.set_name(TypeName(step));
  ARROW_ASSIGN_OR_RAISE(*pipeline.mutable_origin()->mutable_folder(), FullFolder("."));
  for (const auto& [name, path] : Pairs{{first, options.first}, {second, options.second}}) {
    ARROW_RETURN_NOT_OK(AddNamedSource(pipeline, name, path));
  }
  step.set_name("result");
  *pipeline.add_transforms() = std::move(step);
  v1::Transform& writer = *pipeline.add_transforms();
  writer.set_name("output");
  writer.mutable_write_file()->add_input("result");
  writer.mutable_write_file()->set_path(options.output);
  writer.mutable_write_file()->set_excel_safe(options.excel_safe);
  ARROW_RETURN_NOT_OK(CheckPipeline(pipeline));
  return pipeline;
}

/// Gives an enum's value for a choice that the parser has checked, or its zero for none.
template <class Enum>
Enum Chosen(std::string prefix, const std::string& choice) {
  for (const char c : choice) prefix += static_cast<char>(std::toupper(c));
  const auto* value = google::protobuf::GetEnumDescriptor<Enum>()->FindValueByName(prefix);
  return value != nullptr ? static_cast<Enum>(value->number()) : Enum{};
}

template <class Transform>
Status AddIgnored(const std::vector<std::string>& names, Transform& transform) {
  for (const std::string& name : names) {
    const auto ignored = Chosen<v1::Ignore>("IGNORE_", name);
    if (ignored == v1::IGNORE_UNSPECIFIED) {
      return Status::Invalid("--ignore cannot be ", Quote(name),
                             "; list any of case, blanks, accents and leading_zeros");
    }
    transform.add_ignore(ignored);
  }
  return Status::OK();
}

}  // namespace

Result<std::string> ReadPipelineFile(const std::string& path) {
  auto refuse = [&] {
    return Status::Invalid("cannot read the pipeline ", Quote(path), ": ", std::strerror(errno),
                           "; give the path of a .yaml, .json or .hpl file");
  };
  auto close = [](FILE* open) { std::fclose(open); };
  const std::unique_ptr<FILE, decltype(close)> file(path == "-" ? fdopen(dup(STDIN_FILENO), "rb")
                                                                : std::fopen(path.c_str(), "rbe"));
  if (!file) return refuse();
  std::string text;
  std::array<char, 16384> buffer{};
  while (std::feof(file.get()) == 0) {
    text.append(buffer.data(), std::fread(buffer.data(), 1, buffer.size(), file.get()));
    if (std::ferror(file.get()) != 0) return refuse();
    if (text.size() > kMostPipelineBytes) {
      return Status::Invalid("the pipeline ", Quote(path), " is larger than ",
                             FormatBytes(kMostPipelineBytes), "; keep rows in files of their own");
    }
  }
  return text;
}

Result<hop::Settings> HopSettingsFrom(const Options::Pipeline& options) {
  ARROW_ASSIGN_OR_RAISE(const v1::SubmitRequest request, RequestAround(options));
  hop::Settings settings{
      .file = options.file,
      .folder = request.origin().folder(),
      .variables = {request.params().begin(), request.params().end()},
      .connections = {request.connections().begin(), request.connections().end()}};
  ARROW_ASSIGN_OR_RAISE(settings.injections, TapsOf(options.injections, "--inject"));
  ARROW_ASSIGN_OR_RAISE(settings.captures, TapsOf(options.captures, "--capture"));
  ARROW_ASSIGN_OR_RAISE(settings.project, ProjectFolder(options.project));
  for (const std::string& path : options.environments) {
    ARROW_ASSIGN_OR_RAISE(settings.environments.emplace_back(), FromWorkingFolder(path));
  }
  return settings;
}

Result<v1::Pipeline> LoadPipeline(const Options& all, Passwords passwords, Findings* findings) {
  const Options::Pipeline& options = all.pipeline;
  ARROW_ASSIGN_OR_RAISE(v1::SubmitRequest request, RequestAround(options));
  ARROW_ASSIGN_OR_RAISE(const Pairs injections, TapsOf(options.injections, "--inject"));
  ARROW_ASSIGN_OR_RAISE(const Pairs captures, TapsOf(options.captures, "--capture"));
  ARROW_ASSIGN_OR_RAISE(*request.mutable_yaml(), ReadPipelineFile(options.file));
  if (IsHopFile(options.file, request.yaml())) {
    ARROW_ASSIGN_OR_RAISE(hop::Settings settings, HopSettingsFrom(options));
    settings.hides_passwords = passwords == Passwords::kHidden;
    ARROW_ASSIGN_OR_RAISE(hop::Imported imported, ImportHopFile(request.yaml(), std::move(settings),
                                                                LimitsFrom(all.process)));
    for (const std::string& warning : imported.warnings) Say("warning: " + warning);
    return std::move(imported.pipeline);
  }
  if (!options.project.empty() || !options.environments.empty()) {
    return Status::Invalid(options.project.empty() ? "--environment" : "--project",
                           " is for Hop's .hpl files; leave it out");
  }

  ARROW_ASSIGN_OR_RAISE(v1::Pipeline pipeline, ResolvePipeline(request, findings));
  for (const auto& [name, path] : injections) ARROW_RETURN_NOT_OK(Inject(pipeline, name, path));
  for (size_t i = 0; i < captures.size(); ++i) {
    const auto& [name, path] = captures[i];
    ARROW_RETURN_NOT_OK(Capture(pipeline, name, path, options.captures[i]));
  }
  if (!injections.empty() && !IsStreaming(pipeline)) pipeline.clear_checkpoint();
  ARROW_RETURN_NOT_OK(CheckPipeline(pipeline, findings));
  if (pipeline.name().empty()) pipeline.set_name(OwnFile(options.file).stem().string());
  return pipeline;
}

Result<v1::Pipeline> HeadPipeline(const Options& options) {
  v1::Pipeline pipeline;
  pipeline.set_name("head");
  ARROW_ASSIGN_OR_RAISE(*pipeline.mutable_origin()->mutable_folder(), FullFolder("."));
  ARROW_RETURN_NOT_OK(AddNamedSource(pipeline, "input", options.one_liner.first));
  if (options.format.empty() && options.look.sheet.empty()) return pipeline;
  v1::Transform& reader = *pipeline.mutable_transforms(0);
  if (!reader.has_read_file()) {
    return Status::Invalid("--format and --sheet are for files; leave them out");
  }
  reader.mutable_read_file()->set_format(options.format);
  reader.mutable_read_file()->set_sheet(options.look.sheet);
  return pipeline;
}

Result<v1::Pipeline> JoinPipeline(const Options::OneLiner& options) {
  v1::Transform step;
  if (options.keys.empty() && options.where.empty()) {
    return Status::Invalid("--keys is required, unless --where says which rows match");
  }
  v1::Join& join = *step.mutable_join();
  join.add_left("left");
  join.add_right("right");
  for (const std::string& key : options.keys) join.add_keys(key);
  for (const std::string& key : options.right_keys) join.add_right_keys(key);
  join.set_type(Chosen<v1::JoinType>("JOIN_TYPE_", options.type));
  join.set_expect(Chosen<v1::Join::Expect>("EXPECT_", options.expect));
  join.set_where(options.where);
  join.set_indicator(options.indicator);
  join.set_nulls_equal(options.nulls_equal);
  ARROW_RETURN_NOT_OK(AddIgnored(options.ignore, join));
  return AroundFiles(options, "left", "right", std::move(step));
}

Result<v1::Pipeline> DiffPipeline(const Options::OneLiner& options) {
  v1::Transform step;
  if (options.keys.empty()) return Status::Invalid("--keys is required");
  v1::Diff& diff = *step.mutable_diff();
  diff.add_old("old");
  diff.add_new_("new");
  for (const std::string& key : options.keys) diff.add_keys(key);
  for (const std::string& column : options.compare) diff.add_compare(column);
  ARROW_RETURN_NOT_OK(AddIgnored(options.ignore, diff));
  diff.set_only_changes(options.only_changes);
  diff.set_flag(options.flag);
  diff.set_changes(options.changes);
  diff.set_old_columns(options.old_columns);
  return AroundFiles(options, "old", "new", std::move(step));
}

Status DeclareTypes(const std::vector<std::string>& types, const Limits& limits,
                    v1::Pipeline& pipeline) {
  ARROW_ASSIGN_OR_RAISE(const Pairs pairs, SplitPairs(types, "--type-of COLUMN=TYPE"));
  if (pairs.empty()) return Status::OK();
  Resources resources(limits);
  LocalJob local{resources};
  *local.plan.mutable_pipeline() = pipeline;
  JobContext job = local.MakeContext();
  const std::atomic<bool> cancelled = false;
  Context context{.job = job, .cancelled = cancelled};

  std::vector<std::string> all;
  for (v1::Transform& transform : *pipeline.mutable_transforms()) {
    if (!transform.has_read_file()) continue;
    const Result<v1::Discovery> found = Discover(transform, /*survey=*/false, context);
    ARROW_RETURN_NOT_OK(Prefix(Label(pipeline, transform), found.status()));
    ARROW_ASSIGN_OR_RAISE(const SchemaPtr schema, DecodeSchema(found->schema()));
    const std::vector<std::string> names = schema->field_names();
    all.insert(all.end(), names.begin(), names.end());
    for (const auto& [name, type] : pairs) {
      if (FindName(names, name) < 0) continue;
      v1::ColumnType& column = *transform.mutable_read_file()->add_columns();
      const size_t colon = std::min(type.find(':'), type.size());
      column.set_name(name);
      column.set_type(type.substr(0, colon));
      column.set_format(type.substr(std::min(colon + 1, type.size())));
      ARROW_RETURN_NOT_OK(Prefix("--type-of", ParseType(column.type()).status()));
    }
  }
  for (const auto& [name, type] : pairs) {
    const auto is_named = [&](const std::string& own) { return FindName({&own, 1}, name) == 0; };
    if (std::ranges::any_of(all, is_named)) continue;
    return Status::Invalid("--type-of: no file has a column ", Quote(name), "; ",
                           Suggest(name, all));
  }
  return Status::OK();
}

Result<v1::SubmitRequest> RequestFrom(v1::Pipeline pipeline, const Options& options) {
  v1::SubmitRequest request = RequestFor(std::move(pipeline));
  ARROW_ASSIGN_OR_RAISE(*request.mutable_tuning(), TuningFrom(options.tuning));
  request.set_until_caught_up(options.pipeline.until_caught_up);
  request.set_resnapshot(options.pipeline.resnapshot);
  request.set_dry_run(options.dry_run);
  request.set_encode_results(true);
  return request;
}

Result<v1::Tuning> TuningFrom(const Options::Tuning& options) {
  v1::Tuning tuning;
  tuning.set_strategy(Chosen<v1::Strategy>("STRATEGY_", options.strategy));
  tuning.set_batch_rows(options.batch_rows);
  tuning.set_hide_keys(options.hide_keys);
  tuning.set_as_drawn(options.as_drawn);
  if (!options.split_bytes.empty()) {
    ARROW_ASSIGN_OR_RAISE(const int64_t bytes, ParseSize("--split-bytes", options.split_bytes));
    tuning.set_split_bytes(bytes);
  }
  return tuning;
}

}  // namespace tenon
