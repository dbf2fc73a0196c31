#pragma once

#include <memory>
#include <string>

#include "net/address.h"
#include "runtime/control/control_plane.h"

namespace tenon {

/// Gives a gRPC client of the coordinator at `address`. Each membership connects anew.
std::unique_ptr<ControlPlane> MakeControlClient(Address address, NetOptions options);

}  // namespace tenon
