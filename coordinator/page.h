#pragma once

#include "coordinator/coordinator.h"
#include "net/http.h"

namespace tenon {

/// Gives the coordinator's probes, its metrics, and the status page with what that asks for.
HttpRoutes CoordinatorRoutes(Coordinator& coordinator);

}  // namespace tenon
