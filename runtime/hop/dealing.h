#pragma once

#include "runtime/hop/instance.h"

namespace tenon::hop {

/// Puts the rows that an instance gave on its hops, as Hop would deal them to the targets' copies.
Status Deal(Instance& instance);

}  // namespace tenon::hop
