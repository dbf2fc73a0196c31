#pragma once

#include <span>
#include <vector>

#include "runtime/stream/change.h"
#include "runtime/stream/state/state_store.h"

namespace tenon {

/// Merges the members of a union by place, with their columns as `layouts` say, and their rows
/// apart. Within one place, the rows that end deleted go first: a later step may know a row by its
/// columns alone, and must not lose one that has moved to another member.
Status Unite(std::span<HeldBlocks* const> members, std::span<const std::vector<int>> layouts,
             StateStore& state, Resources& resources, BlockSink sink);

}  // namespace tenon
