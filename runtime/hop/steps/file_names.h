#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "runtime/hop/step.h"

namespace tenon::hop {

using Paths = std::vector<std::string>;

/// Gives the files that a field of the input names. Unless the pipeline spells its rows out, it
/// calls Unsupported for `option`.
Result<Paths> PathsInField(Step& step, std::string_view option, const std::string& field);

/// Gives the files of a Text File Input, as they are now.
Result<Paths> ListFiles(Step& step);

}  // namespace tenon::hop
