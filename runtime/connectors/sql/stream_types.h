#pragma once

#include <string>

#include "runtime/base/status.h"

namespace tenon::sql {

/// Gives the table in a Discovery's `detail` types that hold whatever values come later, or else
/// those that a checkpoint from before exact values has.
Status TypeForStream(bool before_exact_values, std::string& detail);

}  // namespace tenon::sql
