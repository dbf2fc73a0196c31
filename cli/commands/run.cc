#include "cli/commands/run.h"

#include <algorithm>
#include <csignal>
#include <fstream>
#include <utility>

#include "cli/client/follower.h"
#include "cli/client/inspection.h"
#include "cli/client/remote_desk.h"
#include "cli/client/report.h"
#include "cli/client/request.h"
#include "cli/client/verification.h"
#include "cli/commands/commands.h"
#include "cli/commands/workflow.h"
#include "cli/process/console.h"
#include "cli/process/limits.h"
#include "cli/process/local_cluster.h"
#include "cli/process/streams.h"
#include "runtime/pipeline/taps.h"

namespace tenon {
namespace {

Result<v1::SubmitRequest> Prepare(Result<v1::Pipeline> loaded, const Options& options,
                                  const Limits& limits, Streams& streams) {
  ARROW_ASSIGN_OR_RAISE(v1::Pipeline pipeline, std::move(loaded));
  ARROW_RETURN_NOT_OK(TuningFrom(options.tuning));
  ARROW_RETURN_NOT_OK(streams.Attach(pipeline));
  ARROW_RETURN_NOT_OK(DeclareTypes(options.one_liner.types, limits, pipeline));
  return RequestFrom(std::move(pipeline), options);
}

/// With --exit-code, 1 means only that rows differ.
Exit EndDiff(const Options& options, const v1::JobStatus& job, Exit exit) {
  const bool exit_code = options.one_liner.exit_code;
  if (exit != Exit::kDone) return exit_code && exit == Exit::kFailed ? Exit::kInvalid : exit;
  const auto& diff = *std::ranges::find(job.transforms(), "diff", &v1::TransformReport::type);
  if (!options.quiet) {
    Say(Count(diff.new_rows(), "") + " new, " + Count(diff.changed_rows(), "") + " changed, " +
        Count(diff.deleted_rows(), "") + " deleted, " + Count(diff.identical_rows(), "") +
        " identical");
  }
  const bool differs = diff.new_rows() + diff.changed_rows() + diff.deleted_rows() > 0;
  return exit_code && differs ? Exit::kFailed : Exit::kDone;
}

}  // namespace

Exit RunHere(Result<v1::Pipeline> pipeline, const Options& options, const RunHooks& hooks) {
  if (const Status status = CheckReportPath(options.report); !status.ok()) return Fail(status);
  Result<Limits> limits = LimitsFrom(options.process, std::max(options.workers, 1));
  LocalCluster cluster;
  Status status = limits.ok() ? cluster.Fork(options, *limits, WorkerCommand) : limits.status();
  Follower follower(options, Follower::Reach::kInProcess);
  if (!status.ok()) {
    follower.Abandon(status);
    return hooks.end(follower.job(), follower.Conclude());
  }
  TuneProcess(*limits);
  CatchSignals({SIGINT, SIGTERM, SIGHUP}, kInterruptEcho);

  Streams streams(*limits);
  follower.check = [&] { return cluster.CheckWorkers(); };
  follower.reword = [&](std::string text) { return streams.Rename(std::move(text)); };
  const Result<v1::SubmitRequest> request = Prepare(std::move(pipeline), options, *limits, streams);
  status = request.ok() ? cluster.Start(*limits) : request.status();
  if (status.ok() && hooks.verify) {
    const Inspector inspect = [&](const v1::InspectRequest& asked) {
      v1::Errand errand;
      *errand.mutable_request() = asked;
      return RunErrand(errand, *limits);
    };
    status = Verify(follower, cluster.jobs(), *request, inspect, options.repair);
  } else if (status.ok()) {
    follower.Submit(cluster.jobs(), *request);
  }
  cluster.StopProcesses();
  if (follower.job().state() == v1::JOB_STATE_SUCCEEDED) status &= hooks.show(streams);
  streams.Remove();
  if (!status.ok()) follower.Abandon(status);
  for (const v1::JobResult& result : hooks.results) *follower.job().add_results() = result;
  return Leave(hooks.end(follower.job(), follower.Conclude()));
}

namespace {

Status VerifyOnCluster(Follower& follower, const Options& options) {
  if (options.workers > 0) return Status::Invalid("a cluster has its own workers; drop --workers");
  ARROW_ASSIGN_OR_RAISE(v1::Pipeline pipeline, LoadPipeline(options));
  ARROW_ASSIGN_OR_RAISE(const v1::SubmitRequest request, RequestFrom(std::move(pipeline), options));
  const auto jobs = ConnectAsClient(options.through, options);
  if (!jobs.ok()) {
    follower.Lose(jobs.status());
    return Status::OK();
  }
  return Verify(follower, **jobs, request, std::bind_front(CallInspect, std::ref(**jobs)),
                options.repair);
}

}  // namespace

Exit RunCommand(const Options& options) {
  if (!IsWorkflowFile(options.pipeline.file)) return RunHere(LoadPipeline(options), options);
  return RunWorkflowFile(options, Follower::Reach::kInProcess);
}

Exit RunRequestCommand(const Options& options) {
  const std::string& folder = options.pipeline.file;
  v1::Errand load;
  load.mutable_request()->set_action(v1::InspectRequest::ACTION_LOAD);
  v1::SubmitRequest& request = *load.mutable_request()->mutable_job();
  std::ifstream file(folder + "/request", std::ios::binary);
  if (!file || !request.ParseFromIstream(&file)) {
    return Fail(Status::Invalid("there is no request in ", folder));
  }
  // As for any command, what defines the pipeline is not confined.
  Options own = options;
  own.process.allow_paths.clear();
  const Result<Limits> limits = LimitsFrom(own.process);
  if (!limits.ok()) return RunHere(limits.status(), options);
  v1::InspectResponse loaded = RunErrand(load, *limits);
  if (!loaded.error().empty()) return RunHere(OutcomeOf(loaded), options);
  for (const std::string& warning : loaded.warnings()) Say("warning: " + warning);

  const std::vector<v1::JobResult> results = ResultsOf(loaded.pipeline(), /*encoded=*/false);
  int index = 0;
  for (v1::Transform& transform : *loaded.mutable_pipeline()->mutable_transforms()) {
    if (transform.write_file().path() != "-") continue;
    transform.mutable_write_file()->set_path(folder + "/result-" + std::to_string(index++));
  }
  own = options;
  if (!own.process.allow_paths.empty()) own.process.allow_paths.push_back(folder);
  own.pipeline.until_caught_up = request.until_caught_up();
  return RunHere(loaded.pipeline(), own, {.results = results});
}

Exit JoinCommand(const Options& options) {
  return RunHere(JoinPipeline(options.one_liner), options);
}

Exit DiffCommand(const Options& options) {
  return RunHere(DiffPipeline(options.one_liner), options,
                 {.end = std::bind_front(EndDiff, options)});
}

Exit VerifyCommand(const Options& options) {
  Options unsummarized = options;
  unsummarized.quiet = true;
  if (options.through.empty())
    return RunHere(LoadPipeline(options), unsummarized, {.verify = true});
  if (const Status status = CheckReportPath(options.report); !status.ok()) return Fail(status);
  Follower follower(unsummarized, Follower::Reach::kRemote);
  if (const Status status = VerifyOnCluster(follower, options); !status.ok())
    follower.Abandon(status);
  return Leave(follower.Conclude());
}

}  // namespace tenon
