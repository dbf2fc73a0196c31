#pragma once

#include <map>
#include <string>
#include <string_view>

#include "runtime/base/access.h"
#include "runtime/hop/element.h"
#include "runtime/hop/variables.h"

namespace tenon::hop {

/// A Hop project's folder: its variables and its metadata.
class Project {
 public:
  /// Gives the nearest folder, from `folder` up, that has a project-config.json or a metadata
  /// folder; else `folder`.
  static std::string Around(const Access& access, const std::string& folder);

  /// Sets PROJECT_HOME and the project's own variables. With no `home`, no file is ever read.
  /// `access` must outlive it.
  static Result<Project> Open(const Access& access, const std::string& home, Variables& variables);

  /// Reads metadata of a kind, such as "rdbms".
  Result<Element> Metadata(std::string_view kind, const std::string& name,
                           const Variables& variables) const;

  /// Adds metadata that a pipeline holds itself. It comes before the folder's.
  void Define(const std::string& kind, const std::string& name, Element metadata) {
    defined_[kind + "/" + name] = std::move(metadata);
  }

 private:
  const Access* access_ = nullptr;
  std::map<std::string, Element> defined_;
  std::string home_;
  std::string metadata_folder_;
};

/// Gives the whole of a file that is local or uploaded.
Result<std::string> ReadSmallFile(const Access& access, const std::string& path);

/// As ReadSmallFile, for text in a form of Unicode. Gives it as UTF-8.
Result<std::string> ReadSmallText(const Access& access, const std::string& path);

/// Reads a JSON object. A key is a tag, and a list repeats its key.
Result<Element> ReadJson(const Access& access, const std::string& path);

/// Gives a file's name or file: URI as a native path, which is absolute if it is local. As in Hop,
/// a backslash divides folders too.
std::string NativePath(std::string name, const std::string& folder);

}  // namespace tenon::hop
