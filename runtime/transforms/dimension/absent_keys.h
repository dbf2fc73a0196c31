#pragma once

#include "runtime/memory/spill.h"
#include "runtime/transforms/dimension/locked_table.h"

namespace tenon::dimension {

/// Ends, at the job's start, each current key of the table that is not among `given`. It leaves
/// placeholders and the unknown row. Fails if there are no keys, or more are absent than
/// max_closed.
Status CloseAbsentKeys(LockedTable& table, const SpilledRows& given, Context& context);

}  // namespace tenon::dimension
