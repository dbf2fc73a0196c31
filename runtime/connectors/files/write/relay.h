#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <map>
#include <mutex>
#include <variant>

#include "runtime/connectors/files/write/file_builder.h"

namespace tenon {

/// Lets the tasks of one process write one file, in task order, while they run. The task whose
/// turn it is writes at once; those after it keep a backlog, and none ever waits. So the output is
/// not stored whole, and nothing is left to do at the end. Requires that no task runs twice.
class Relay {
 public:
  /// The pieces of one task that wait for its turn: some in memory, the rest on disk.
  class Backlog {
   public:
    explicit Backlog(const Context& context) : memory_(context.memory()) {}

   private:
    friend class Relay;

    std::deque<std::variant<Batch, SpillFile::Extent>> pieces_;
    Reservation memory_;
    std::unique_ptr<SpillFile> spilled_;
  };

  explicit Relay(FileBuilder file) : file_(std::move(file)) {}

  Status Add(Batch pieces, Backlog& backlog, Context& context);

  /// A task has no more pieces.
  Status EndTask(Backlog backlog, Context& context);

  /// Every task has ended.
  Status Finish(Context& context);

 private:
  Status Hold(Batch pieces, Backlog& backlog, Context& context);
  Status Write(Backlog& backlog, Context& context);

  /// Only the task whose turn it is, or the one that passed the turn to an ended task, uses this.
  FileBuilder file_;
  std::atomic<uint32_t> turn_ = 0;
  std::atomic<int64_t> held_bytes_ = 0;
  std::mutex mutex_;
  std::map<uint32_t, Backlog> ended_;
};

}  // namespace tenon
