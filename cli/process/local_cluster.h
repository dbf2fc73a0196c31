#pragma once

#include <memory>
#include <vector>

#include "cli/options.h"
#include "coordinator/server.h"
#include "worker/worker.h"

namespace tenon {

/// The cluster of `tenon run`: a coordinator in this process, and workers that end with it.
class LocalCluster {
 public:
  LocalCluster();
  ~LocalCluster();

  /// With no `processes`, the one worker is in this process and nothing listens. Otherwise it
  /// returns once they have all joined, and a random token, unless one is given, keeps the
  /// machine's other users out. Call it once, on the main thread.
  Status Start(int processes, const Limits& limits, const Options::Security& files);

  JobApi& jobs() { return *coordinator_; }

  /// Fails, once, when the last worker process has died. A worker in this process then stands in,
  /// so that the job can be cancelled cleanly.
  Status CheckWorkers();

  /// Ends the worker processes and waits for them.
  void StopProcesses();

 private:
  class Child;

  Status StartProcesses(int count, Options::Security files);

  Limits limits_;

  /// An eventfd that counts the workers that have joined.
  int joined_ = -1;

  std::unique_ptr<Coordinator> coordinator_;
  std::unique_ptr<CoordinatorServer> server_;
  std::unique_ptr<WorkerHost> worker_;
  std::vector<std::unique_ptr<Child>> children_;
};

}  // namespace tenon
