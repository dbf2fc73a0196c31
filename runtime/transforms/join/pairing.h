#pragma once

#include <memory>
#include <span>

#include "runtime/transforms/join/join_probe.h"

namespace tenon {

/// A join that uses each row at most once. It lists the matches, sorts them by `prefer` and the
/// rows' order, and takes each whose rows are both free. The left side streams, and must have all
/// rows of its keys.
std::unique_ptr<Transform> StartPairing(const JoinSpec& spec, Step step, Context& context);

/// The same, as Operator::RunOversized.
Status PairInChunks(const JoinSpec& spec, const Step& step, std::span<const SpilledRows> ports,
                    Context& context, Output& out);

}  // namespace tenon
