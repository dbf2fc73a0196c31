#pragma once

#include <string>
#include <string_view>

#include "cli/options.h"
#include "runtime/hop/import.h"

namespace tenon {

/// Whether a pipeline is Hop's: by its name, or else because it is XML.
bool IsHopFile(const std::string& name, std::string_view text);

/// Imports a Hop pipeline, and prints its warnings. It finds the project if `settings` has none,
/// and asks databases for their columns from this process.
Result<v1::Pipeline> ImportHopFile(std::string_view text, hop::Settings settings,
                                   const Options::Process& process);

}  // namespace tenon
