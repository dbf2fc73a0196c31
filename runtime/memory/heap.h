#pragma once

#include <cstdint>

namespace tenon {

/// The allocators keep freed memory for reuse, which is fast but counts against the process's
/// limit. These functions hand it back when it would matter.

/// Call it before any work.
void SetUpHeap(int64_t memory_limit);

/// Gives all free memory back to the system.
void TrimHeap();

/// Trims if the process is near its limit. Cheap to call often.
void KeepHeapWithinLimit();

}  // namespace tenon
