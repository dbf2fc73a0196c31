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

  /// The same, with ${secret:NAME} for a password from the project.
  std::string shown_url;
  Habits habits;
  std::string preferred_schema;
  bool lower_case = false;
  bool upper_case = false;
  bool quotes_all = false;
  std::vector<std::string> warnings;

  /// Reads the project's connection `name`. A `given` URL replaces how it is reached, and then the
  /// project need not have it.
  static Result<Database> Read(const std::string& name, const std::string& given,
                               const Project& project, const Variables& variables);

  /// Gives a native `table`. Requires expanded names.
  std::string Table(std::string schema, std::string table) const;

  /// Spells a native `table` so that SQL finds what Hop's would.
  std::string TableInSql(const std::string& table) const;

  /// Quotes a name. One that Hop would leave bare gets the case that the database gives it.
  std::string InSql(std::string name) const;
};

/// Gives the name of the secret that stands for a connection's password.
std::string SecretName(std::string connection);

}  // namespace tenon::hop
