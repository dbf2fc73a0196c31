#pragma once

#include <string>
#include <vector>

#include "runtime/hop/project.h"
#include "runtime/hop/step.h"

namespace tenon::hop {

/// A database connection of a Hop project.
struct Database {
  /// As a native pipeline's `connections` has it.
  std::string url;
  Habits habits;
  std::string preferred_schema;
  bool lower_case = false;
  bool upper_case = false;
  std::vector<std::string> warnings;

  /// Reads the project's connection `name`. A `given` URL replaces how it is reached, and then the
  /// project need not have it. With `hides_password`, a password becomes ${secret:NAME}.
  static Result<Database> Read(const std::string& name, const std::string& given,
                               const Project& project, const Variables& variables,
                               bool hides_password);

  /// Gives a native `table`. Requires expanded names.
  std::string Table(std::string schema, std::string table) const;
};

}  // namespace tenon::hop
