#pragma once

#include <memory>
#include <string>

#include "runtime/base/status.h"

namespace tenon {

/// A private folder that goes with this object. If its process is killed, it goes when the same
/// user next makes one beside it.
class ScratchFolder {
 public:
  /// An error's message is the system's reason alone.
  static Result<std::unique_ptr<ScratchFolder>> Make(const std::string& parent);

  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder();

  /// Whether a path is inside any such folder, and so need not outlast its process.
  static bool Holds(std::string_view path);

  const std::string& path() const { return path_; }

 private:
  explicit ScratchFolder(std::string path);

  const std::string path_;
  int lock_ = -1;
};

}  // namespace tenon
