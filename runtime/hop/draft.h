#pragma once

#include <map>
#include <set>
#include <string>

#include "runtime/hop/step.h"
#include "tenon/v1/pipeline.pb.h"

namespace tenon::hop {

/// The native pipeline that an import builds. Transforms come after their inputs, and stay where
/// they are in memory.
class Draft {
 public:
  v1::Pipeline& pipeline() { return pipeline_; }
  int size() const { return pipeline_.transforms_size(); }

  /// Keeps Add from using a name.
  void Reserve(const std::string& name) { taken_.insert(name); }

  /// Adds a transform called `name`, with a number after it if that is taken.
  v1::Transform& Add(const std::string& name, int line);

  /// Renames a transform that only those from `first` on read.
  void Rename(const std::string& from, const std::string& to, int first);

  /// Removes the transforms from `first` on.
  void Truncate(int first);

  /// Lets Finish remove those from `first` on that only sort or pass rows, if nothing reads them.
  void MayDrop(int first);

  /// Has Finish put a transform before all others that use a database.
  void RunFirst(const std::string& name) { first_.push_back(name); }

  /// Gives a pipeline that makes the columns of `output`, with empty tables for the `known` ones.
  v1::Pipeline Excerpt(const std::string& output, const std::map<std::string, Fields>& known) const;

  v1::Pipeline Finish() &&;

 private:
  v1::Pipeline pipeline_;
  std::set<std::string> taken_;
  std::set<std::string> droppable_;
  std::vector<std::string> first_;
};

/// Has `output` follow a transform that is renamed.
void FollowRename(std::string& output, const std::string& from, const std::string& to);

}  // namespace tenon::hop
