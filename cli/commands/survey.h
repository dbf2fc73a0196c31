#pragma once

#include "cli/options.h"
#include "cli/process/exit.h"

namespace tenon {

/// `tenon check` for a Hop workflow, or for a folder of pipelines and workflows.
Exit SurveyCommand(const Options& options);

}  // namespace tenon
