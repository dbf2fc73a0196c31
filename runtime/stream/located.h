#pragma once

#include "runtime/stream/flow.h"

namespace tenon {

/// Gives each change the position in its log of the event that caused it, as a text column that
/// replaces `column` or follows the last. So a delete no longer equals the row that it deletes, and
/// the stream must be Paired next.
ChangeStream Located(Flow& flow, const ChangeStream& changes, int column);

/// Whether any step wants the positions of the events that enter at this one.
bool IsLocated(const Flow& flow, int entry);

}  // namespace tenon
