#pragma once

#include <memory>
#include <vector>

#include "runtime/task/job_run.h"

namespace tenon {

/// One attempt at an assignment, as synchronous calls for an actor to drive:
///
///   have the JobRun build each of caches();  Open();  while (Read(input())) {}  Finish(status)
///
/// Discover and Settle do all their work in Finish. Read may run on a thread of its own and hand
/// its batches over to input(), provided that it has returned before Finish is called.
class Task {
 public:
  /// Requires that `run` has learnt the assignment. Quick.
  Task(std::shared_ptr<JobRun> run, v1::Assignment assignment);
  ~Task();

  const v1::Assignment& assignment() const;

  /// The shipped caches that its steps use.
  std::vector<v1::CacheRef> caches() const;

  /// Whether Read, or else the other calls, may wait on the network.
  bool read_waits() const;
  bool steps_wait() const;

  Status Open();

  /// Emits about one batch of the task's input. Gives false once there is no more.
  Result<bool> Read(Output& out);

  /// Runs a batch through the chain.
  Output& input();

  /// Ends the attempt, whether `status` says that all went well so far or not.
  v1::TaskResult Finish(const Status& status);

  /// These two may be called from any thread.
  void Cancel();
  v1::WorkerMessage::Heartbeat::Progress Progress() const;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace tenon
