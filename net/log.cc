#include "net/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <atomic>
#include <memory>

namespace tenon {
namespace {

std::atomic<LogLevel> threshold = LogLevel::kOff;

spdlog::logger& Logger() {
  // Never destroyed, since other threads may log while the process exits.
  static auto* logger = [] {
    auto* made = new spdlog::logger("tenon", std::make_shared<spdlog::sinks::stderr_sink_mt>());
    made->set_pattern("%Y-%m-%dT%H:%M:%S.%eZ %l %v", spdlog::pattern_time_type::utc);
    return made;
  }();
  return *logger;
}

std::string EscapeControls(const std::string& text) {
  std::string escaped;
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    if (byte < 0x20 || byte == 0x7f) {
      escaped += fmt::format("\\x{:02x}", byte);
    } else {
      escaped += c;
    }
  }
  return escaped;
}

}  // namespace

void SetLogLevel(LogLevel level) { threshold = level; }

void WriteLog(LogLevel level, const std::string& message) {
  if (level < threshold) return;
  Logger().log(level == LogLevel::kInfo ? spdlog::level::info : spdlog::level::warn,
               spdlog::string_view_t(EscapeControls(message)));
}

}  // namespace tenon
