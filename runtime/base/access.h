#pragma once

#include <string>
#include <string_view>

#include "runtime/base/status.h"

namespace tenon {

/// The one door through which a job's connectors reach paths and secrets. Immutable.
class Access {
 public:
  /// Relative paths start at `folder`. Secrets come from the environment, then `secrets_dir`.
  Access(std::string folder, std::string secrets_dir);

  const std::string& folder() const { return folder_; }

  /// Gives the absolute form of a local path, or a URL unchanged.
  Result<std::string> Path(std::string_view path) const;

  enum class Escape { kNone, kUrl };

  /// Fills in each ${secret:NAME}, and turns $${secret: into ${secret:. Never show the result.
  Result<std::string> Reveal(std::string_view text, Escape escape) const;

  /// Blanks every secret that this process has revealed, in case a library's message holds one.
  static std::string Redact(std::string message);

 private:
  std::string folder_;
  std::string secrets_dir_;
};

}  // namespace tenon
