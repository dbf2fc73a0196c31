#include "worker/attempt.h"

#include <algorithm>
#include <utility>

#include "net/log.h"
#include "worker/pause_point.h"

namespace tenon {
namespace {

std::optional<v1::Peer> FindHolder(const v1::Assignment& assignment, const v1::CacheRef& cache) {
  for (const v1::CacheHolder& holder : assignment.cache_holders()) {
    if (holder.node() == cache.node() && holder.port() == cache.port()) return holder.peer();
  }
  return std::nullopt;
}

bool Probes(const v1::Chain& chain) {
  return chain.inputs_size() > 1 || std::ranges::any_of(chain.steps(), [](const v1::Step& step) {
           return !step.caches().empty();
         });
}

}  // namespace

Attempt::Attempt(std::shared_ptr<JobRun> run, v1::Assignment assignment,
                 const std::string& worker_id, std::shared_ptr<const Lease> lease, Report report)
    : run_(std::move(run)),
      id_(assignment.id()),
      cache_prefix_(worker_id + "/" + id_.job() + "/" + std::to_string(id_.run()) + "/"),
      lease_(std::move(lease)),
      report_(std::move(report)),
      task_(std::make_unique<Task>(run_, std::move(assignment))) {
  habits_ = {.read_waits = task_->read_waits(),
             .steps_wait = task_->steps_wait(),
             .urgent = !task_->assignment().has_chain() || task_->assignment().chain().has_epoch()};
}

std::optional<v1::WorkerMessage::Heartbeat::Progress> Attempt::Progress() const {
  const std::scoped_lock lock(mutex_);
  if (!task_) return std::nullopt;
  return task_->Progress();
}

std::vector<CacheOrder> Attempt::MissingCaches() {
  std::vector<CacheOrder> orders;
  if (!CheckWanted().ok()) return orders;
  for (const v1::CacheRef& cache : task_->caches()) {
    if (run_->HasCache(cache)) continue;
    auto build = [run = run_, cache, holder = FindHolder(task_->assignment(), cache),
                  job = id_.job()] {
      if (run->HasCache(cache)) return Status::OK();
      LogInfo("job ", job, ": building cache ", cache.node(), ".", cache.port(), " from ",
              holder ? "worker " + holder->id() : "its producers");
      return run->BuildCache(cache, holder ? &*holder : nullptr);
    };
    orders.push_back(
        {cache_prefix_ + std::to_string(cache.node()) + "." + std::to_string(cache.port()), build});
  }
  return orders;
}

Status Attempt::Open() {
  ARROW_RETURN_NOT_OK(CheckWanted());
  return task_->Open();
}

Result<bool> Attempt::Read(Output& out) {
  ARROW_RETURN_NOT_OK(CheckWanted());
  Result<bool> more = task_->Read(out);
  if (task_->assignment().chain().has_scan()) PausePoint("scan");
  return more;
}

void Attempt::Finish(const Status& status) {
  const bool publishes = task_->assignment().settle().publish();
  if (publishes) PausePoint("commit");
  if (Probes(task_->assignment().chain())) PausePoint("probe");
  const bool checkpoints = !task_->assignment().chain().epoch().applied().empty();
  if (checkpoints) PausePoint("checkpoint");
  v1::TaskResult result = task_->Finish(status & CheckWanted());
  if (checkpoints) PausePoint("checkpointed");
  if (publishes) PausePoint("committed");
  *result.mutable_usage() = run_->Usage();

  // A result tells the coordinator that the attempt holds no memory and no file any more.
  std::unique_ptr<Task> ended;
  {
    const std::scoped_lock lock(mutex_);
    ended = std::move(task_);
  }
  ended = nullptr;
  run_ = nullptr;
  report_(std::move(result));
}

void Attempt::Crashed(const std::string& reason) {
  v1::TaskResult result = CrashResult(id_, reason);
  if (run_) *result.mutable_usage() = run_->Usage();
  report_(std::move(result));
}

void Attempt::Cancel() {
  cancelled_ = true;
  const std::scoped_lock lock(mutex_);
  if (task_) task_->Cancel();
}

Status Attempt::CheckWanted() const {
  return cancelled_ || !lease_->Holds() ? Status::Cancelled("the task was cancelled")
                                        : Status::OK();
}

v1::TaskResult CrashResult(const v1::TaskId& id, const std::string& reason) {
  v1::TaskResult result;
  *result.mutable_id() = id;
  result.mutable_failure()->set_kind(v1::Failure::KIND_CRASHED);
  result.mutable_failure()->set_message("a task crashed: " + Access::Redact(reason));
  LogWarning("job ", id.job(), ": ", result.failure().message());
  return result;
}

}  // namespace tenon
