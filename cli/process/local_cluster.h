#pragma once

#include <memory>
#include <vector>

#include "cli/options.h"
#include "cli/process/exit.h"
#include "coordinator/server.h"
#include "worker/worker.h"

namespace tenon {

/// The cluster of `tenon run`: a coordinator in this process, and workers that end with it.
class LocalCluster {
 public:
  LocalCluster();
  ~LocalCluster();

  using WorkerMain = Exit (*)(const Options&);

  /// Makes the processes that `options.workers` asks for, which wait for Start. They are copies of
  /// this one, and so spared loading the libraries: call it before there are other threads.
  Status Fork(Options options, const Limits& limits, WorkerMain work);

  /// With no processes, the one worker is in this process and nothing listens. Otherwise it
  /// returns once they have all joined, and a random token, unless one is given, keeps the
  /// machine's other users out.
  Status Start(const Limits& limits);

  JobApi& jobs() { return *coordinator_; }

  /// Fails, once, when the last worker process has died. A worker in this process then stands in,
  /// so that the job can be cancelled cleanly.
  Status CheckWorkers();

  /// Ends the worker processes and waits for them.
  void StopProcesses();

 private:
  class Child;

  Status StartProcesses();

  Limits limits_;
  Options::Security security_;

  /// An eventfd that counts the workers that have joined.
  int joined_ = -1;

  std::unique_ptr<Coordinator> coordinator_;
  std::unique_ptr<CoordinatorServer> server_;
  std::unique_ptr<WorkerHost> worker_;
  std::vector<std::unique_ptr<Child>> children_;
};

}  // namespace tenon
