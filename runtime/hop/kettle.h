#pragma once

#include "runtime/hop/project.h"

namespace tenon::hop {

/// Turns a Kettle <transformation> or <job> into a Hop <pipeline> or <workflow>, and gives its
/// connections to `project`.
void UpgradeKettle(Element& root, Project& project);

}  // namespace tenon::hop
