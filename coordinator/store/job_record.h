#pragma once

#include <cstdint>

#include "tenon/v1/jobs.pb.h"
#include "tenon/v1/tasks.pb.h"

namespace tenon {

/// All that a coordinator needs to take a job up again after a crash.
struct JobRecord {
  v1::JobStatus status;

  /// Without discoveries. Its secrets are still ${secret:NAME}.
  v1::JobPlan plan;

  /// No worker has heard of a later run.
  uint32_t run = 1;

  /// How many coordinators have died while it was unfinished.
  uint32_t recoveries = 0;

  /// How it will end, once that is decided.
  v1::JobState verdict = v1::JOB_STATE_UNSPECIFIED;

  /// What the run has to publish, once it has got that far.
  v1::Settle commit;

  /// Whether nothing is left to do. A job can end before that, if no worker is there to clean up.
  bool finished = false;
};

}  // namespace tenon
