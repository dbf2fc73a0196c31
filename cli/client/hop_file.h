#pragma once

#include <string_view>

#include "cli/client/local_job.h"
#include "runtime/hop/import.h"

namespace tenon {

/// Finds the project if `settings` has none. It also lets an import ask databases for their columns
/// and run what names files, from this process, within `limits` and with the files of `upload`.
void CompleteSettings(hop::Settings& settings, const Result<Limits>& limits,
                      const v1::Upload& upload = {});

/// Imports and checks a Hop pipeline, having completed its settings.
Result<hop::Imported> ImportHopFile(std::string_view text, hop::Settings settings,
                                    const Result<Limits>& limits, const v1::Upload& upload = {});

}  // namespace tenon
