#pragma once

#include <arrow/util/string_util.h>

#include <string>

namespace tenon {

/// Why a process ends is logged even with the log off.
enum class LogLevel { kInfo, kWarning, kOff, kFatal };

/// A line of JSON has the members time, level and message.
enum class LogFormat { kText, kJson };

/// Logs go to standard error, a line each. The level starts at kOff; servers turn it on.
void SetLogLevel(LogLevel level);

/// Call it before anything is logged.
void SetLogFormat(LogFormat format);

/// Secrets are blanked. Control characters are escaped, so that a user's text cannot pass for a
/// line of its own.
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
