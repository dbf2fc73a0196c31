#pragma once

#include <string_view>
#include <vector>

#include "runtime/hop/blocker.h"
#include "runtime/hop/settings.h"

namespace tenon::hop {

/// Lists what keeps a pipeline, or a workflow and the files that it calls, from running. It looks
/// at no database and no input, and passes over calls whose names are only known in a run.
std::vector<Blocker> Survey(std::string_view xml, Settings settings);

}  // namespace tenon::hop
