#include "cli/client/inspection.h"

#include <algorithm>
#include <utility>

#include "cli/client/explanation.h"
#include "cli/client/hop_file.h"
#include "runtime/base/names.h"
#include "runtime/connectors/files/client_files.h"
#include "runtime/connectors/sql/watermark_store.h"
#include "runtime/epoch/compatibility.h"
#include "runtime/epoch/presence.h"
#include "runtime/epoch/reset.h"
#include "runtime/hop/project.h"
#include "runtime/pipeline/load.h"
#include "runtime/pipeline/taps.h"
#include "runtime/plan/catalogue.h"

namespace tenon {
namespace {

using Request = v1::InspectRequest;
using Response = v1::InspectResponse;

constexpr uint32_t kMostWorkers = 10'000;

Result<v1::Pipeline> Load(const v1::Errand& errand, const Limits& limits, Response& response) {
  const v1::SubmitRequest& job = errand.request().job();
  if (!job.has_yaml() || !IsHopFile(job.origin().file(), job.yaml())) return ResolveJob(job);
  const std::string folder = job.origin().folder().empty() ? "/" : job.origin().folder();
  v1::JobPlan reach;
  reach.mutable_pipeline()->mutable_origin()->set_folder(folder);
  *reach.mutable_upload() = errand.upload();
  hop::Settings settings{.file = job.origin().file(),
                         .folder = folder,
                         .project = hop::NativePath(job.project(), folder),
                         .access = AccessOf("import", reach, limits),
                         .variables = {job.params().begin(), job.params().end()},
                         .connections = {job.connections().begin(), job.connections().end()}};
  for (const std::string& name : job.capture()) settings.captures.emplace_back(name, "-");
  for (const auto& [name, path] : job.inject()) settings.injections.emplace_back(name, path);
  ARROW_ASSIGN_OR_RAISE(hop::Imported imported,
                        ImportHopFile(job.yaml(), std::move(settings), limits, errand.upload()));
  response.mutable_warnings()->Add(imported.warnings.begin(), imported.warnings.end());
  v1::SubmitRequest native = RequestFor(std::move(imported.pipeline));
  native.set_encode_results(job.encode_results());
  return ResolveJob(native);
}

/// Says whether a stream would go on from its checkpoint, and fails if it could not.
Status CheckCheckpoint(LocalJob job, std::shared_ptr<const Plan> plan, Response& response) {
  if (!plan->flow || job.plan.resnapshot()) return Status::OK();
  const JobContext context = job.MakeContext();
  const CheckpointFolder folder(job.plan.pipeline(), context);
  ARROW_ASSIGN_OR_RAISE(const std::optional<v1::Manifest> manifest, folder.ReadManifest());
  if (!manifest || manifest->epoch() == 0) return Status::OK();
  if (FitOf(job.plan.pipeline(), *plan, *manifest).retyped >= 0) {
    // A run would survey its files before it gave up.
    for (const Node& node : plan->nodes) {
      const ChangeSource* source = node.traits().change_source;
      if (source != nullptr && source->table().finite) job.surveyed.push_back(node.name);
    }
    ARROW_ASSIGN_OR_RAISE(plan, job.DiscoverAndBind());
  }
  ARROW_RETURN_NOT_OK(FitOf(job.plan.pipeline(), *plan, *manifest).Check(folder));
  response.add_notes("the checkpoint " + QuotePath(folder.path()) + " fits the pipeline");
  return Status::OK();
}

Status Explain(LocalJob job, const Request& request, Response& response) {
  const bool checks = request.action() == Request::ACTION_CHECK;
  const std::string format = request.format().empty() && !checks ? "text" : request.format();
  if (!format.empty() && format != "text" && format != "json" && format != "dot") {
    return Status::Invalid("'format' cannot be ", Quote(format), "; give text, json or dot");
  }
  ARROW_ASSIGN_OR_RAISE(const auto plan, job.DiscoverAndBind());
  if (checks) ARROW_RETURN_NOT_OK(CheckCheckpoint(job, plan, response));
  response.mutable_warnings()->Add(job.warnings.begin(), job.warnings.end());
  Explanation explanation{
      .job = std::move(job.plan), .plan = plan, .warnings = std::move(job.warnings)};

  const int workers = static_cast<int>(std::clamp(request.workers(), 1U, kMostWorkers));
  const int threads = job.resources.limits.threads;
  const int64_t budget = job.resources.memory.limit();
  Planner planner(plan, explanation.job);
  explanation.stages = planner.Forecast({.workers = workers,
                                         .threads = workers * threads,
                                         .worker_budget = budget,
                                         .thread_budget = budget / threads});
  for (size_t node = 0; node < plan->nodes.size(); ++node) {
    explanation.strategies.push_back(planner.strategy(static_cast<int>(node)));
  }
  response.set_stages(explanation.stages.size());
  if (format.empty()) return Status::OK();
  const auto spell = format == "json"  ? ExplainAsJson
                     : format == "dot" ? ExplainAsDot
                                       : ExplainAsText;
  response.set_plan(spell(explanation));
  return Status::OK();
}

Status Reset(const v1::Pipeline& pipeline, JobContext& job, Response& response) {
  const std::atomic<bool> cancelled = false;
  Context context{.job = job, .cancelled = cancelled};
  std::vector<std::string> dropped;
  if (!IsStreaming(pipeline)) {
    const Status reset = sql::ResetWatermarks(pipeline, context, dropped);
    for (const std::string& thing : dropped) response.add_notes("dropped " + thing);
    ARROW_RETURN_NOT_OK(reset);
    response.add_notes(dropped.empty() ? "nothing was dropped: the pipeline has no watermark"
                                       : "the next run reads every row");
    return Status::OK();
  }
  const Result<std::string> path = ResetStream(pipeline, context, dropped);
  for (const std::string& thing : dropped) response.add_notes("dropped " + thing);
  ARROW_RETURN_NOT_OK(path);
  response.add_notes(path->empty()     ? "the pipeline keeps no checkpoint: each run starts afresh"
                     : dropped.empty() ? "nothing was dropped: there is no checkpoint in " + *path
                                       : "the next run starts afresh");
  return Status::OK();
}

Status ReadCheckpoint(const CheckpointFolder& folder, Response::CheckpointState& state) {
  ARROW_ASSIGN_OR_RAISE(const bool in_use, Presence::IsInUse(folder));
  state.set_in_use(in_use);
  const Result<std::optional<v1::Manifest>> read = folder.ReadManifest();
  state.set_error(read.status().message());
  if (const std::optional<v1::Manifest> manifest = read.ValueOr(std::nullopt)) {
    state.set_stream_id(manifest->stream_id());
    state.set_delivered(manifest->epoch() > 0 && manifest->awaiting().empty());
  }
  return Status::OK();
}

Status Do(const v1::Errand& errand, const Limits& limits, Findings findings, Response& response) {
  const Request& request = errand.request();
  Resources resources(limits);
  LocalJob job{.resources = resources, .id = "inspect"};
  ARROW_ASSIGN_OR_RAISE(*job.plan.mutable_pipeline(), Load(errand, limits, response));
  const v1::Pipeline& pipeline = job.plan.pipeline();
  if (findings.empty()) ARROW_RETURN_NOT_OK(CheckPipeline(pipeline));
  *job.plan.mutable_upload() = errand.upload();
  *job.plan.mutable_tuning() = request.job().tuning();
  job.plan.set_until_caught_up(request.job().until_caught_up());
  job.plan.set_resnapshot(request.job().resnapshot());
  JobContext context = job.MakeContext();
  switch (request.action()) {
    case Request::ACTION_CHECK:
    case Request::ACTION_EXPLAIN:
      job.findings = std::move(findings);
      return Explain(std::move(job), request, response);
    case Request::ACTION_RESET:
      return Reset(pipeline, context, response);
    case Request::ACTION_LOAD:
      *response.mutable_pipeline() = pipeline;
      return Status::OK();
    case Request::ACTION_READ_CHECKPOINT:
      return ReadCheckpoint(CheckpointFolder(pipeline, context), *response.mutable_checkpoint());
    case Request::ACTION_REBUILD:
      return Presence::AskForRebuild(CheckpointFolder(pipeline, context));
    default:
      return Status::Invalid("the request has no 'action' that this tenon knows; set one");
  }
}

}  // namespace

Response RunErrand(const v1::Errand& errand, const Limits& limits, Findings findings) {
  Response response;
  const Status outcome = Do(errand, limits, std::move(findings), response);
  response.set_error(Access::Redact(outcome.message()));
  response.set_invalid(outcome.IsInvalid());
  // A worker's secrets stay with it.
  if (limits.depot) response.set_plan(Access::Redact(response.plan()));
  for (auto* lines : {response.mutable_notes(), response.mutable_warnings()}) {
    for (std::string& line : *lines) line = Access::Redact(line);
  }
  return response;
}

Status OutcomeOf(const Response& response) {
  if (response.invalid()) return Status::Invalid(response.error());
  return response.error().empty() ? Status::OK() : Status::IOError(response.error());
}

}  // namespace tenon
