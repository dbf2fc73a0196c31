#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "runtime/base/status.h"

namespace tenon {

/// What --allow-path and --allow-host let pipelines reach. An empty list allows all of its kind.
/// A refusal is Invalid, and names the flag.
struct AllowList {
  /// Takes the flags' values, each of which may be a comma-separated list.
  static Result<AllowList> Parse(const std::vector<std::string>& paths,
                                 const std::vector<std::string>& hosts);

  /// Allows a local file or folder too, if paths are confined at all.
  void AlsoAllow(const std::string& path);

  /// `path` is absolute, or a URL. It is judged by where its links lead, and need not exist.
  Status CheckPath(std::string_view path) const;

  /// `host` is a name, an address or a socket's folder. It is judged as written, not resolved.
  Status CheckHost(std::string_view host, int port) const;

  /// Absolute and free of links, or s3://BUCKET[/PREFIX].
  std::vector<std::string> paths;

  /// HOST or HOST:PORT, where HOST may start with "*.".
  std::vector<std::string> hosts;
};

}  // namespace tenon
