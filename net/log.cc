#include "net/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <atomic>
#include <memory>

#include "runtime/base/access.h"
#include "runtime/base/utf8.h"

namespace tenon {
namespace {

std::atomic<LogLevel> threshold = LogLevel::kOff;
std::atomic<LogFormat> format = LogFormat::kText;

spdlog::logger& Logger() {
  // Never destroyed, since other threads may log while the process exits.
  static auto* logger = [] {
    auto* made = new spdlog::logger("tenon", std::make_shared<spdlog::sinks::stderr_sink_mt>());
    made->set_pattern(format == LogFormat::kJson
                          ? R"({"time":"%Y-%m-%dT%H:%M:%S.%eZ","level":"%l","message":"%v"})"
                          : "%Y-%m-%dT%H:%M:%S.%eZ %l %v",
                      spdlog::pattern_time_type::utc);
    return made;
  }();
  return *logger;
}

std::string Escape(const std::string& text) {
  const bool json = format == LogFormat::kJson;
  const bool is_text = !json || IsUtf8(text);
  std::string escaped;
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    if (byte < 0x20 || byte == 0x7f || (byte > 0x7f && !is_text)) {
      escaped += json ? fmt::format("\\u{:04x}", byte) : fmt::format("\\x{:02x}", byte);
      continue;
    }
    if (json && (c == '"' || c == '\\')) escaped += '\\';
    escaped += c;
  }
  return escaped;
}

}  // namespace

void SetLogLevel(LogLevel level) { threshold = level; }

void SetLogFormat(LogFormat chosen) { format = chosen; }

void WriteLog(LogLevel level, const std::string& message) {
  if (level < threshold) return;
  Logger().log(level == LogLevel::kInfo      ? spdlog::level::info
               : level == LogLevel::kWarning ? spdlog::level::warn
                                             : spdlog::level::err,
               spdlog::string_view_t(Escape(Access::Redact(message))));
}

}  // namespace tenon
