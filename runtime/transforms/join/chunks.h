#pragma once

#include <functional>
#include <span>

#include "runtime/transforms/join/join_probe.h"

namespace tenon {

/// Hands `take` the rows in order, as many at a time as memory holds with `bytes_per_row` more for
/// each, and says which are the last. It is called at least once.
Status ForEachChunk(const SpilledRows& rows, int64_t bytes_per_row, Context& context,
                    const std::function<Status(std::vector<Batch>, bool last)>& take);

/// Does Operator::RunOversized for a join: holds as much as fits, streams the other side past it,
/// and so on. With inequalities both sides are sorted first, so that each chunk meets few rows.
Status JoinInChunks(const JoinSpec& spec, const Step& step, std::span<const SpilledRows> ports,
                    Context& context, Output& out);

}  // namespace tenon
