#pragma once

#include "cli/process/exit.h"

namespace tenon {

/// Prints the pipeline format as a JSON Schema.
Exit PrintSchema();

}  // namespace tenon
