#pragma once

#include <string>

#include "cli/client/follower.h"
#include "cli/options.h"
#include "cli/process/exit.h"

namespace tenon {

/// Whether the name ends in .hwf or .kjb.
bool IsWorkflowFile(const std::string& name);

/// Runs a Hop workflow from this process, with each of its pipelines as a job.
Exit RunWorkflowFile(const Options& options, Follower::Reach reach);

}  // namespace tenon
