#include "worker/pause_point.h"

#include <atomic>
#include <csignal>
#include <cstdlib>

#include "net/log.h"

namespace tenon {

void PausePoint(std::string_view point) {
  static const char* const wanted = std::getenv("TENON_PAUSE_AT");
  static std::atomic<bool> paused = false;
  if (wanted == nullptr || point != wanted || paused.exchange(true)) return;
  LogWarning("pausing at ", point, " until SIGCONT, as TENON_PAUSE_AT asks");
  std::raise(SIGSTOP);
}

}  // namespace tenon
