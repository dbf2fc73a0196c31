// The commands that look at a pipeline and run no job, here or on a cluster.

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <utility>

#include "cli/client/downloads.h"
#include "cli/client/inspection.h"
#include "cli/client/remote_desk.h"
#include "cli/client/request.h"
#include "cli/client/uploads.h"
#include "cli/commands/commands.h"
#include "cli/commands/survey.h"
#include "cli/commands/workflow.h"
#include "cli/process/console.h"
#include "cli/process/limits.h"
#include "cli/process/streams.h"

namespace tenon {
namespace {

using Request = v1::InspectRequest;
using Response = v1::InspectResponse;

Result<Response> InspectHere(Request request, v1::Pipeline pipeline, const Options& options,
                             Findings findings) {
  if (!options.pipeline.uploads.empty()) {
    return Status::Invalid("--upload is for a cluster; give --coordinator too, or drop it");
  }
  ARROW_ASSIGN_OR_RAISE(Limits limits, LimitsFrom(options.process, std::max(options.workers, 1)));
  TuneProcess(limits);
  CatchSignals({SIGINT, SIGTERM, SIGHUP});
  Streams streams(limits);
  if (request.action() != Request::ACTION_RESET) ARROW_RETURN_NOT_OK(streams.Attach(pipeline));
  ARROW_ASSIGN_OR_RAISE(*request.mutable_job(), RequestFrom(std::move(pipeline), options));
  v1::Errand errand;
  *errand.mutable_request() = std::move(request);
  Response response = RunErrand(errand, limits, std::move(findings));
  response.set_error(streams.Rename(response.error()));
  response.set_plan(streams.Rename(response.plan()));
  for (std::string& warning : *response.mutable_warnings()) warning = streams.Rename(warning);
  return response;
}

Result<Response> InspectThere(Request request, v1::Pipeline pipeline, const Options& options) {
  Uploads uploads;
  if (request.action() != Request::ACTION_RESET) {
    ARROW_ASSIGN_OR_RAISE(uploads, Uploads::Of(pipeline, options.pipeline));
  }
  ARROW_RETURN_NOT_OK(Downloads::Of(pipeline));
  ARROW_ASSIGN_OR_RAISE(*request.mutable_job(), RequestFrom(std::move(pipeline), options));
  ARROW_ASSIGN_OR_RAISE(const auto jobs, ConnectAsClient(options.through, options));
  ARROW_ASSIGN_OR_RAISE(*request.mutable_job()->mutable_upload_id(), uploads.Send(*jobs));
  return CallInspect(*jobs, request);
}

Exit Inspect(const Options& options, Request::Action action) {
  Findings findings;
  Result<v1::Pipeline> pipeline = LoadPipeline(options, Passwords::kKept, &findings);
  if (!pipeline.ok()) findings.all.push_back({pipeline.status()});
  const bool remote = !options.through.empty();
  if (!pipeline.ok() || (!findings.empty() && (remote || action == Request::ACTION_RESET))) {
    return Fail(findings.Together(pipeline.ValueOr({})));
  }
  const int transforms = pipeline->transforms_size();
  Request request;
  request.set_action(action);
  request.set_format(options.format);
  request.set_workers(options.workers);
  const Result<Response> response =
      remote ? InspectThere(std::move(request), *std::move(pipeline), options)
             : InspectHere(std::move(request), *std::move(pipeline), options, std::move(findings));
  if (!response.ok()) {
    const Exit failure = Fail(response.status());
    return Leave(remote && response.status().IsIOError() ? Exit::kLost : failure);
  }
  for (const std::string& note : response->notes()) Say(note);
  if (const Status outcome = OutcomeOf(*response); !outcome.ok()) return Leave(Fail(outcome));
  for (const std::string& warning : response->warnings()) Say("warning: " + warning);
  if (action == Request::ACTION_CHECK && options.format.empty()) {
    Say(options.pipeline.file + " is valid: " + Count(transforms, "transform") + " in " +
        Count(response->stages(), "stage"));
  }
  return Leave(Print(response->plan()));
}

}  // namespace

Exit CheckCommand(const Options& options) {
  const std::string& file = options.pipeline.file;
  std::error_code error;
  const bool several = IsWorkflowFile(file) || std::filesystem::is_directory(file, error);
  return several ? SurveyCommand(options) : Inspect(options, Request::ACTION_CHECK);
}

Exit ExplainCommand(const Options& options) { return Inspect(options, Request::ACTION_EXPLAIN); }
Exit ResetCommand(const Options& options) { return Inspect(options, Request::ACTION_RESET); }

}  // namespace tenon
