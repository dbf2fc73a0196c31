#pragma once

#include <string_view>

namespace tenon {

/// Lets a test strike at an exact moment. If TENON_PAUSE_AT is `point`, or `point`:N, then the
/// first or Nth call logs that and stops the process with SIGSTOP. docs/cluster.md lists the
/// points.
void PausePoint(std::string_view point);

}  // namespace tenon
