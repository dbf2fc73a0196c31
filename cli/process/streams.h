#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "cli/process/signals.h"
#include "runtime/base/scratch_folder.h"
#include "runtime/base/status.h"
#include "runtime/memory/resources.h"
#include "tenon/v1/pipeline.pb.h"

namespace tenon {

/// Stands files in for standard input, standard output and pipes, since tasks read in parallel and
/// may be retried. The files go with this object, or with a signal that ends the process.
class Streams {
 public:
  /// The files go in a private folder in the spill folder, made on first use. `limits` then allow
  /// that folder, and must outlive this object.
  explicit Streams(Limits& limits);
  ~Streams() { Remove(); }

  /// Reads each stream that the pipeline reads, to its end, and rewrites the paths.
  Status Attach(v1::Pipeline& pipeline);

  /// Copies to standard output what the job wrote for it, once. A reader that has gone is no
  /// failure.
  Status CopyOut() const;

  /// The file that holds that, for a pipeline with one such writer.
  std::string OutputFile() const;

  /// Puts the streams' names in a message, in place of their files'.
  std::string Rename(std::string message) const;

  /// Gives that folder. `name` says what it is needed for.
  Result<std::string> Folder(const std::string& name);

  void Remove();

 private:
  struct StandIn {
    /// The pipe's path, "standard input" or "standard output".
    std::string name;
    std::string file;
  };

  Result<std::string> AddStandIn(const std::string& name, const std::string& extension);
  Result<std::string> Spool(const std::string& name);

  const std::string parent_;
  AllowList& allowed_;
  std::vector<StandIn> stand_ins_;
  std::mutex folder_mutex_;
  std::unique_ptr<ScratchFolder> folder_;
  OnSignal on_signal_;
};

}  // namespace tenon
