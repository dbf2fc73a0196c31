#pragma once

#include <functional>
#include <string>

#include "runtime/hop/scope.h"
#include "runtime/memory/resources.h"

namespace tenon::hop {

/// What a workflow needs of the command that runs it.
struct WorkflowHost {
  /// Cancelled ends the workflow. Any other error fails just the action.
  RunJob run;

  /// What this process may reach, for the SQL that it runs itself.
  Limits limits;

  /// Take a line for the user: a warning, an error or a workflow's own; and one of progress.
  std::function<void(const std::string&)> say;
  std::function<void(const std::string&)> note;
};

/// Runs the actions, one at a time. The error of a workflow that fails names the action.
Status RunWorkflow(Scope& scope, const WorkflowHost& host);

}  // namespace tenon::hop
