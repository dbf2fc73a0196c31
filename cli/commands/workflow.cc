#include "cli/commands/workflow.h"

#include <google/protobuf/util/time_util.h>

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <utility>

#include "cli/client/downloads.h"
#include "cli/client/hop_file.h"
#include "cli/client/job_rows.h"
#include "cli/client/remote_desk.h"
#include "cli/client/report.h"
#include "cli/client/request.h"
#include "cli/client/uploads.h"
#include "cli/commands/commands.h"
#include "cli/process/console.h"
#include "cli/process/limits.h"
#include "cli/process/local_cluster.h"
#include "cli/process/streams.h"
#include "runtime/base/names.h"
#include "runtime/base/text.h"
#include "runtime/connectors/files/client_files.h"
#include "runtime/hop/workflow/survey.h"
#include "runtime/hop/workflow/workflow.h"
#include "runtime/plan/catalogue.h"

namespace tenon {
namespace {

using google::protobuf::util::TimeUtil;

Status CheckFlags(const Options& options) {
  const Options::Pipeline& pipeline = options.pipeline;
  const std::pair<bool, const char*> flags[] = {{options.detach, "--detach"},
                                                {!options.job_key.empty(), "--job-key"},
                                                {!options.replace.empty(), "--replace"},
                                                {!pipeline.captures.empty(), "--capture"},
                                                {!pipeline.injections.empty(), "--inject"},
                                                {options.dry_run, "--dry-run"},
                                                {pipeline.resnapshot, "--resnapshot"},
                                                {pipeline.until_caught_up, "--until-caught-up"}};
  for (const auto& [given, flag] : flags) {
    if (!given) continue;
    return Status::Invalid(flag, " is for one job, and a workflow has several; leave it out, or ",
                           "name one of its pipelines");
  }
  return TuningFrom(options.tuning).status();
}

/// Fails if a run in which all goes well would meet something that tenon lacks.
Status CheckAhead(const std::string& text, const hop::Settings& settings) {
  std::string problems;
  for (const hop::Blocker& blocker : hop::Survey(text, settings)) {
    if (blocker.after_failure) {
      Say("warning: after a failure, the run would stop at " + blocker.message);
    } else if (!blocker.certain) {
      Say("warning: as things stand, the run will fail at " + blocker.message);
    } else {
      problems.append(problems.empty() ? "" : "\n").append(blocker.message);
    }
  }
  return problems.empty() ? Status::OK() : Status::Invalid(problems);
}

class WorkflowRun {
 public:
  WorkflowRun(const Options& options, Follower::Reach reach) : each_(options), reach_(reach) {
    each_.report.clear();
    whole_.set_name(std::filesystem::path(options.pipeline.file).stem());
    *whole_.mutable_submitted_at() = TimeUtil::GetCurrentTime();
  }

  /// Gives the exit status, having said why if it is not kDone.
  Exit Run() {
    Status status = Start();
    if (status.ok()) {
      exit_ = Exit::kFailed;
      status = hop::RunWorkflow(*scope_, {.run = std::bind_front(&WorkflowRun::RunRows, this),
                                          .limits = limits_,
                                          .say = Say,
                                          .note = std::bind_front(&WorkflowRun::Note, this)});
    }
    cluster_.StopProcesses();
    streams_ = nullptr;
    *whole_.mutable_ended_at() = TimeUtil::GetCurrentTime();
    if (status.ok()) {
      const auto took = whole_.ended_at() - whole_.submitted_at();
      whole_.set_state(v1::JOB_STATE_SUCCEEDED);
      whole_.set_progress(1);
      Note("the workflow succeeded: " + Count(jobs_run_, "job") + " in " +
           FormatSeconds(static_cast<double>(TimeUtil::DurationToMilliseconds(took)) / 1000));
      return Exit::kDone;
    }
    const Exit failure = Fail(status);
    const Exit exit = exit_ == Exit::kDone ? failure : exit_;
    whole_.set_state(exit == Exit::kInterrupted ? v1::JOB_STATE_CANCELLED : v1::JOB_STATE_FAILED);
    whole_.set_invalid(exit == Exit::kInvalid);
    whole_.set_error(Access::Redact(status.message()));
    return exit;
  }

  /// As if it were one job, with the transforms of all.
  const v1::JobStatus& whole() const { return whole_; }

 private:
  Status Start() {
    ARROW_RETURN_NOT_OK(CheckFlags(each_));
    ARROW_ASSIGN_OR_RAISE(limits_, LimitsFrom(each_.process, std::max(each_.workers, 1)));
    ARROW_ASSIGN_OR_RAISE(const std::string text, ReadPipelineFile(each_.pipeline.file));
    ARROW_ASSIGN_OR_RAISE(hop::Settings settings, HopSettingsFrom(each_.pipeline));
    CompleteSettings(settings, limits_);
    ARROW_ASSIGN_OR_RAISE(scope_, hop::Scope::Open(text, settings));
    if (!scope_->is_workflow()) {
      return Status::Invalid(settings.file, ": it is a pipeline; end its name in .hpl or .ktr");
    }
    ARROW_RETURN_NOT_OK(CheckAhead(text, settings));
    if (reach_ == Follower::Reach::kRemote) {
      Status reached = ConnectAsClient(each_.coordinator, each_).Value(&remote_);
      // Else SQL that runs before the first job would be left done.
      if (reached.ok()) reached = remote_->ListWorkers().status();
      if (reached.IsIOError()) exit_ = Exit::kLost;
      ARROW_RETURN_NOT_OK(reached);
    } else {
      ARROW_RETURN_NOT_OK(cluster_.Fork(each_, limits_, WorkerCommand));
      TuneProcess(limits_);
      CatchSignals({SIGINT, SIGTERM, SIGHUP}, kInterruptEcho);
    }
    streams_ = std::make_unique<Streams>(limits_);
    ARROW_ASSIGN_OR_RAISE(folder_, streams_->Folder("a workflow's rows"));
    return remote_ ? Status::OK() : cluster_.Start(limits_);
  }

  void Note(const std::string& line) const {
    if (!each_.quiet) Say(line);
  }

  Result<std::vector<hop::Lines>> RunRows(v1::Pipeline pipeline,
                                          const std::vector<std::string>& outputs) {
    ARROW_RETURN_NOT_OK(CheckPipeline(pipeline));
    return RunForRows(std::move(pipeline), outputs, folder_,
                      std::bind_front(&WorkflowRun::RunJob, this));
  }

  Status RunJob(v1::Pipeline pipeline) {
    const std::string name = pipeline.name();
    Follower follower(each_, reach_);
    ARROW_RETURN_NOT_OK(remote_ ? RunThere(follower, std::move(pipeline))
                                : RunHere(follower, std::move(pipeline)));
    auto& lines = *follower.job().mutable_transforms();
    const auto is_own = [](const auto& line) { return line.name().starts_with(kCapturePrefix); };
    lines.erase(std::remove_if(lines.begin(), lines.end(), is_own), lines.end());
    const Exit exit = follower.Conclude();
    const v1::JobStatus& job = follower.job();
    ++jobs_run_;
    whole_.mutable_warnings()->MergeFrom(job.warnings());
    whole_.set_retried_tasks(whole_.retried_tasks() + job.retried_tasks());
    for (const v1::TransformReport& line : job.transforms()) {
      (*whole_.add_transforms() = line).set_name(name + ": " + line.name());
    }
    if (exit == Exit::kDone) return Status::OK();
    // A failure hop must not run beside a job that may yet commit.
    if (exit == Exit::kLost || exit == Exit::kInterrupted) exit_ = exit;
    if (exit_ != Exit::kFailed || job.state() == v1::JOB_STATE_CANCELLED) {
      return Status::Cancelled("the workflow was stopped at the pipeline ", Quote(name));
    }
    // The follower has said why.
    return Status::IOError("");
  }

  Status RunHere(Follower& follower, v1::Pipeline pipeline) {
    ARROW_RETURN_NOT_OK(streams_->Attach(pipeline));
    ARROW_ASSIGN_OR_RAISE(const auto request, RequestFrom(std::move(pipeline), each_));
    follower.check = [&] { return cluster_.CheckWorkers(); };
    follower.reword = [&](std::string text) { return streams_->Rename(std::move(text)); };
    follower.Submit(cluster_.jobs(), request);
    return follower.job().state() == v1::JOB_STATE_SUCCEEDED ? streams_->CopyOut() : Status::OK();
  }

  Status RunThere(Follower& follower, v1::Pipeline pipeline) {
    ARROW_ASSIGN_OR_RAISE(const Uploads uploads, Uploads::Of(pipeline, each_.pipeline));
    ARROW_ASSIGN_OR_RAISE(const Downloads downloads, Downloads::Of(pipeline));
    ARROW_ASSIGN_OR_RAISE(auto request, RequestFrom(std::move(pipeline), each_));
    request.set_job_key(FreshKey());
    ARROW_ASSIGN_OR_RAISE(*request.mutable_upload_id(), uploads.Send(*remote_));
    follower.Submit(*remote_, request);
    downloads.Fetch(follower, *remote_, each_.reconnect_ms, /*keep=*/false);
    return Status::OK();
  }

  Options each_;
  const Follower::Reach reach_;
  Limits limits_;
  std::unique_ptr<hop::Scope> scope_;
  std::unique_ptr<Streams> streams_;
  std::string folder_;
  LocalCluster cluster_;
  std::unique_ptr<RemoteJobApi> remote_;
  v1::JobStatus whole_;
  int jobs_run_ = 0;

  /// What a failure exits with; kDone while the error decides.
  Exit exit_ = Exit::kDone;
};

}  // namespace

bool IsWorkflowFile(const std::string& name) {
  const std::string lower = LowerAscii(name);
  return lower.ends_with(".hwf") || lower.ends_with(".kjb");
}

Exit RunWorkflowFile(const Options& options, Follower::Reach reach) {
  if (const Status status = CheckReportPath(options.report); !status.ok()) return Fail(status);
  WorkflowRun run(options, reach);
  const Exit exit = run.Run();
  const Status reported = WriteReport(options.report, run.whole());
  const Exit failure = reported.ok() ? exit : Fail(reported);
  return Leave(exit == Exit::kDone ? failure : exit);
}

}  // namespace tenon
