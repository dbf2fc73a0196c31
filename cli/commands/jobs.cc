#include <chrono>
#include <utility>

#include "cli/client/downloads.h"
#include "cli/client/follower.h"
#include "cli/client/remote_desk.h"
#include "cli/client/report.h"
#include "cli/client/request.h"
#include "cli/client/uploads.h"
#include "cli/commands/commands.h"
#include "cli/commands/workflow.h"
#include "cli/process/console.h"

namespace tenon {
namespace {

/// How long `tenon cancel` waits to see the job end.
constexpr std::chrono::seconds kCancelPatience{10};

/// A job, and the files that go to it and come from it.
struct Submission {
  v1::SubmitRequest request;
  Uploads uploads;
  Downloads downloads;
};

Result<Submission> Prepare(const Options& options) {
  Submission job;
  ARROW_ASSIGN_OR_RAISE(v1::Pipeline pipeline, LoadPipeline(options));
  ARROW_ASSIGN_OR_RAISE(job.uploads, Uploads::Of(pipeline, options.pipeline));
  ARROW_ASSIGN_OR_RAISE(job.downloads, Downloads::Of(pipeline));
  if (options.detach && job.downloads.has_captures()) {
    return Status::Invalid("--capture needs this command to wait for the rows; drop --detach");
  }
  ARROW_ASSIGN_OR_RAISE(job.request, RequestFrom(std::move(pipeline), options));
  job.request.set_replace(options.replace);
  job.request.set_job_key(options.job_key.empty() ? FreshKey() : options.job_key);
  return job;
}

/// Runs a command that follows a job. `ready` says whether it is worth connecting.
Exit Follow(const Options& options, const Status& ready,
            const std::function<void(Follower&, RemoteJobApi&)>& follow) {
  if (const Status status = CheckReportPath(options.report); !status.ok()) return Fail(status);
  Follower follower(options, Follower::Reach::kRemote);
  const auto jobs = ready.ok() ? ConnectAsClient(options.coordinator, options) : ready;
  if (jobs.ok()) {
    follow(follower, **jobs);
  } else {
    follower.Lose(jobs.status());
  }
  return Leave(follower.Conclude());
}

/// Runs a command that asks the coordinator something.
Exit Ask(const Options& options, const std::function<Result<Exit>(JobApi&)>& ask) {
  const auto jobs = ConnectAsClient(options.coordinator, options);
  const Result<Exit> answer = jobs.ok() ? ask(**jobs) : jobs.status();
  if (answer.ok()) return Leave(*answer);
  Fail(answer.status());
  return Leave(answer.status().IsIOError() ? Exit::kLost : Exit::kInvalid);
}

template <class Messages>
std::string ToJsonArray(const Messages& messages) {
  std::string json;
  for (const auto& message : messages) {
    json.append(json.empty() ? "" : ",\n").append(ToJson(message));
    if (json.ends_with('\n')) json.pop_back();
  }
  return "[" + json + "]\n";
}

}  // namespace

Exit SubmitCommand(const Options& options) {
  if (IsWorkflowFile(options.pipeline.file)) {
    return RunWorkflowFile(options, Follower::Reach::kRemote);
  }
  Result<Submission> job = Prepare(options);
  return Follow(options, job.status(), [&](Follower& follower, RemoteJobApi& jobs) {
    const Status sent = job->uploads.Send(jobs).Value(job->request.mutable_upload_id());
    if (!sent.ok()) return follower.Lose(sent);
    follower.Submit(jobs, job->request);
    if (options.detach) return;
    // A repeat with the same key is to get the same rows.
    job->downloads.Fetch(follower, jobs, options.reconnect_ms, /*keep=*/!options.job_key.empty());
  });
}

Exit WaitCommand(const Options& options) {
  return Follow(options, Status::OK(), [&](Follower& follower, RemoteJobApi& jobs) {
    follower.Wait(jobs, options.job_id);
    Downloads().Fetch(follower, jobs, options.reconnect_ms, /*keep=*/true);
  });
}

Exit CancelCommand(const Options& options) {
  return Ask(options, [&](JobApi& jobs) -> Result<Exit> {
    ARROW_RETURN_NOT_OK(jobs.Cancel(options.job_id));
    const auto deadline = std::chrono::steady_clock::now() + kCancelPatience;
    auto in_time = [&](const v1::JobStatus&) {
      return std::chrono::steady_clock::now() < deadline;
    };
    ARROW_ASSIGN_OR_RAISE(const v1::JobStatus job, jobs.Watch(options.job_id, in_time));
    if (job.state() == v1::JOB_STATE_COMMITTING || job.state() == v1::JOB_STATE_SUCCEEDED) {
      return Fail(Status::IOError("too late to cancel job ", job.job_id(), ": its state is ",
                                  StateName(job.state())));
    }
    if (options.json) return Print(ToJson(job));
    Say("job " + job.job_id() + ": " +
        (HasEnded(job.state()) ? StateName(job.state()) : "stopping"));
    return Exit::kDone;
  });
}

Exit StatusCommand(const Options& options) {
  return Ask(options, [&](JobApi& jobs) -> Result<Exit> {
    ARROW_ASSIGN_OR_RAISE(const v1::JobStatus job, jobs.Get(options.job_id));
    return Print(options.json ? ToJson(job) : DescribeJob(job));
  });
}

Exit JobsCommand(const Options& options) {
  return Ask(options, [&](JobApi& jobs) -> Result<Exit> {
    v1::ListRequest request;
    request.set_limit(options.limit);
    ARROW_ASSIGN_OR_RAISE(const v1::ListResponse list, jobs.List(request));
    return Print(options.json ? ToJsonArray(list.jobs()) : DescribeJobs(list));
  });
}

Exit WorkersCommand(const Options& options) {
  return Ask(options, [&](JobApi& jobs) -> Result<Exit> {
    ARROW_ASSIGN_OR_RAISE(const v1::ListWorkersResponse list, jobs.ListWorkers());
    return Print(options.json ? ToJsonArray(list.workers()) : DescribeWorkers(list));
  });
}

}  // namespace tenon
