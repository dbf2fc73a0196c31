#pragma once

#include "coordinator/scheduler/admission.h"
#include "coordinator/scheduler/host.h"
#include "coordinator/scheduler/members.h"
#include "coordinator/scheduler/planning.h"

namespace tenon {

/// What a scheduler's jobs share.
struct Cluster {
  Host& host;
  Planning& planning;
  SchedulerOptions options;
  Members members{host};
  Admission admission;

  /// How long the scheduler has been awake.
  Millis now{0};

  /// Set when a draining worker may have become free to go, to spare a look after every event.
  bool check_drains = false;
};

}  // namespace tenon
