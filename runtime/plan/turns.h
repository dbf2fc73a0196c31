#pragma once

#include <map>
#include <string>
#include <vector>

#include "runtime/operator/context.h"
#include "tenon/v1/tasks.pb.h"

namespace tenon {

/// When a transform runs, beyond what its inputs say.
struct Turn {
  /// The transforms that must have ended: those of its `after`, and those that safety asks for.
  std::vector<std::string> after;

  /// If its table is absent, the transform that creates it first, if any.
  std::string creator;

  DatabaseTurn database;
};

/// Puts the transforms that use one database in an order, so that no result depends on a race.
/// Fails where only the user can choose it. Gives the turns by transform name.
Result<std::map<std::string, Turn>> TakeTurns(const v1::JobPlan& job);

}  // namespace tenon
