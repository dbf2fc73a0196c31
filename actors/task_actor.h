#pragma once

#include <caf/actor.hpp>
#include <caf/fwd.hpp>
#include <memory>

#include "actors/work.h"

namespace tenon {

/// Starts a detached actor that reads for one task after another, under credit.
caf::actor SpawnIoActor(caf::actor_system& system);

/// Starts an actor that drives `work` and then quits; with an error, whose context is the reason,
/// if the work threw. `io` reads for it, unless null.
caf::actor SpawnTaskActor(caf::actor_system& system, std::shared_ptr<Work> work,
                          caf::actor supervisor, caf::actor io);

}  // namespace tenon
