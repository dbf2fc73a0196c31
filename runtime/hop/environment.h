#pragma once

#include <string>
#include <utility>
#include <vector>

#include "runtime/base/access.h"

namespace tenon::hop {

/// Names of variables and their values, in order.
using Assignments = std::vector<std::pair<std::string, std::string>>;

/// Reads Hop's JSON, or a file whose name ends in .properties, as Kettle's does.
Result<Assignments> ReadEnvironment(const Access& access, const std::string& path);

/// Reads a file in the format of Java's Properties.
Result<Assignments> ReadProperties(const Access& access, const std::string& path);

}  // namespace tenon::hop
