#pragma once

#include "runtime/transform/context.h"

namespace tenon {

/// Whether every task of the job runs in this process, and so runs just once.
inline bool& RunsAlone(JobContext& job) {
  return *job.Shared<bool>("runs alone", [] { return std::make_shared<bool>(); });
}

}  // namespace tenon
