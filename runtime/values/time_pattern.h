#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/base/status.h"

namespace tenon {

/// Reads and writes times by a pattern of Java's SimpleDateFormat, such as dd/MM/yyyy HH:mm.
/// Times are microseconds since 1970 in UTC, and names are English. Immutable.
class TimePattern {
 public:
  /// If `lenient`, 32 January is read as 1 February, and so on.
  static Result<TimePattern> Compile(std::string_view pattern, bool lenient);

  void Append(int64_t micros, std::string& out) const;

  /// Ignores what follows the pattern's last part.
  std::optional<int64_t> Read(std::string_view text) const;

  /// A run of one letter, or with no letter some text.
  struct Part {
    char letter = 0;
    int count = 0;
    std::string text;

    bool is_number() const;
  };

 private:
  std::vector<Part> parts_;
  bool lenient_ = false;

  /// Two digits stand for one of the hundred years from this one on.
  int first_short_year_ = 0;
};

}  // namespace tenon
