#pragma once

#include <functional>

#include "runtime/base/status.h"

namespace tenon {

/// Runs `work(0)` to `work(count - 1)` on up to `threads` threads, the caller's among them, and
/// gives the first error. For work that other tasks wait on, such as a cache or a survey.
Status ParallelFor(int count, int threads, const std::function<Status(int)>& work);

}  // namespace tenon
