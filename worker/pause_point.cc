#include "worker/pause_point.h"

#include <atomic>
#include <csignal>
#include <cstdint>
#include <cstdlib>
#include <string>

#include "net/log.h"

namespace tenon {

void PausePoint(std::string_view point) {
  static const char* const setting = std::getenv("TENON_PAUSE_AT");
  if (setting == nullptr) return;
  const std::string_view wanted = setting;
  const size_t colon = wanted.find(':');
  if (wanted.substr(0, colon) != point) return;

  static std::atomic<int64_t> visits = 0;
  const std::string_view visit = colon == std::string_view::npos ? "1" : wanted.substr(colon + 1);
  if (std::to_string(++visits) != visit) return;
  LogWarning("pausing at ", point, " until SIGCONT, as TENON_PAUSE_AT asks");
  std::raise(SIGSTOP);
}

}  // namespace tenon
