#pragma once

#include <string>
#include <vector>

#include "runtime/hop/scope.h"

namespace tenon::hop {

struct Action {
  /// An enabled hop.
  struct Way {
    enum class When { kAlways, kOnSuccess, kOnFailure };

    int to = 0;
    When when = When::kAlways;
  };

  const Element* xml = nullptr;
  std::string name;

  /// In upper case. That of Start is START.
  std::string type;

  /// In hop order.
  std::vector<Way> ways;

  bool calls() const { return type == "PIPELINE" || type == "WORKFLOW"; }
};

/// The actions and hops of a workflow, whose scope must outlive it.
struct Chart {
  static Result<Chart> Read(const Scope& scope);

  std::vector<Action> actions;
  int start = 0;
};

/// How messages about an action start, such as "main.hwf:12: SQL 'make tables'".
std::string LabelOf(const Scope& scope, const Action& action);

/// Fails if its type, or one of its options, is not supported.
Status CheckSupported(const Action& action);

/// Opens the file that an action calls. Parameters may take the texts of `row`, by their fields.
Result<std::unique_ptr<Scope>> OpenCalled(const Scope& scope, const Action& action,
                                          const std::map<std::string, std::string>* row);

}  // namespace tenon::hop
