#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "runtime/values/inferred.h"
#include "tenon/v1/tasks.pb.h"

namespace tenon {

/// The discoveries that a plan is bound with. When inferred columns of different types meet in a
/// transform, they are typed together here, and the plan is bound again.
class Typing {
 public:
  explicit Typing(const v1::JobPlan& job) : job_(job) {}

  const v1::Discovery& DiscoveryOf(const std::string& transform) const;

  /// Notes the inferred columns of a source that has just been bound.
  void AddSource(const std::string& name, const arrow::Schema& output);

  /// Acts on the meetings of the binding that has just failed. Gives whether another may succeed.
  Result<bool> Retype();

  /// For the columns that have become text, by source.
  const std::multimap<std::string, std::string>& warnings() const { return warnings_; }

 private:
  struct Member {
    std::shared_ptr<InferredColumn> column;
    int place;
    bool text;
  };

  Result<bool> Retype(const std::vector<Member>& group);

  const v1::JobPlan& job_;
  std::map<std::string, v1::Discovery> retyped_;
  std::vector<Member> members_;
  std::multimap<std::string, std::string> warnings_;
};

}  // namespace tenon
