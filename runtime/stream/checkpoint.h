#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "runtime/stream/change.h"
#include "runtime/stream/checkpoint_folder.h"

namespace tenon {

/// A checkpoint as its owner has it: the manifest that is being built, until Save publishes it.
class Checkpoint {
 public:
  /// `folder` has been taken over.
  Checkpoint(CheckpointFolder folder, uint64_t generation, v1::Manifest manifest);

  const CheckpointFolder& folder() const { return folder_; }
  uint64_t generation() const { return generation_; }
  const v1::Manifest& manifest() const { return manifest_; }

  /// Whether it holds anything that is not saved.
  bool changed() const { return changed_; }

  /// Whether the writes have so outgrown the state that it should be written whole.
  bool WantsWhole() const;

  void SetPosition(const std::string& log, const std::string& position);

  /// Adds what an epoch wrote. `is_kept` says which sinks are written at the job's end.
  /// An epoch that `only_added` rows, as in a snapshot, outdates little, so it counts as whole.
  Status AddEpoch(const v1::EpochTask& commit, const v1::Segment& tables, bool only_added,
                  const std::function<bool(const std::string& sink)>& is_kept);

  /// Forgets the changes that are pending, once the sinks have them.
  void Delivered();

  Status Save();

  /// Removes what earlier owners left. Requires Save.
  Status Sweep() const;

  /// Reads a sink's changes in order.
  Status ReadChanges(const v1::Segments& list,
                     const std::function<Status(const ChangeReader::Run&)>& use) const;

 private:
  enum class Content { kWrites, kChanges };

  Status MergeSmall(v1::Segments& list, Content content);
  void Retire(v1::Segments& list);
  uint64_t StateBytes() const;

  CheckpointFolder folder_;
  const uint64_t generation_;
  v1::Manifest manifest_;
  bool changed_ = true;
  uint64_t merges_ = 0;

  /// Those that only the saved manifest needs.
  std::vector<v1::Segment> retired_;
};

}  // namespace tenon
