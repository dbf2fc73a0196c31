#pragma once

#include <string_view>

namespace tenon {

/// Lets a test strike at an exact moment. If TENON_PAUSE_AT names `point`, the first thread to get
/// here logs that and stops the whole process, as SIGSTOP does. docs/cluster.md lists the points.
void PausePoint(std::string_view point);

}  // namespace tenon
