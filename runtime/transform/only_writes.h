#pragma once

#include <atomic>
#include <memory>

#include "runtime/transform/context.h"

namespace tenon {

/// Set once it is known that the job reads no database but in its own transactions. A writer may
/// then lock readers out.
inline std::atomic<bool>& OnlyWrites(JobContext& job) {
  return *job.Shared<std::atomic<bool>>("only writes",
                                        [] { return std::make_shared<std::atomic<bool>>(false); });
}

}  // namespace tenon
