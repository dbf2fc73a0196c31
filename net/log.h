#pragma once

#include <arrow/util/string_util.h>

#include <string>

namespace tenon {

enum class LogLevel { kInfo, kWarning, kOff };

/// Logs go to standard error, a line each. The level starts at kOff; servers turn it on.
void SetLogLevel(LogLevel level);

/// Control characters are escaped, so that a user's text cannot pass for a line of its own.
void WriteLog(LogLevel level, const std::string& message);

/// These join their arguments as a Status does.
template <class... Parts>
void LogInfo(const Parts&... parts) {
  WriteLog(LogLevel::kInfo, arrow::internal::JoinToString(parts...));
}

template <class... Parts>
void LogWarning(const Parts&... parts) {
  WriteLog(LogLevel::kWarning, arrow::internal::JoinToString(parts...));
}

}  // namespace tenon
