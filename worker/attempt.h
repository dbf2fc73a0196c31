#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "actors/work.h"
#include "runtime/task/task.h"
#include "worker/lease.h"

namespace tenon {

/// An assignment as work for the actors. It takes no step once its worker's lease is lost.
class Attempt final : public Work {
 public:
  using Report = std::function<void(v1::TaskResult)>;

  /// `run` must have learnt the assignment. `report` is called once, on an actor's thread.
  Attempt(std::shared_ptr<JobRun> run, v1::Assignment assignment, const std::string& worker_id,
          std::shared_ptr<const Lease> lease, Report report);

  const v1::TaskId& id() const { return id_; }

  /// Gives nothing once it has ended. Thread-safe.
  std::optional<v1::WorkerMessage::Heartbeat::Progress> Progress() const;

  Habits habits() const override { return habits_; }
  std::vector<CacheOrder> MissingCaches() override;
  Status Open() override;
  Result<bool> Read(Output& out) override;
  Output& input() override { return task_->input(); }
  void Finish(const Status& status) override;
  void Crashed(const std::string& reason) override;
  void Cancel() override;

 private:
  Status CheckWanted() const;

  std::shared_ptr<JobRun> run_;
  const v1::TaskId id_;

  /// Tells this run's caches from those of every other, an earlier membership's included.
  const std::string cache_prefix_;

  const std::shared_ptr<const Lease> lease_;
  const Report report_;
  Habits habits_;
  std::atomic<bool> cancelled_ = false;

  /// Guards the pointer against the threads that do not drive the task.
  mutable std::mutex mutex_;
  std::unique_ptr<Task> task_;
};

/// The result of an attempt that threw.
v1::TaskResult CrashResult(const v1::TaskId& id, const std::string& reason);

}  // namespace tenon
