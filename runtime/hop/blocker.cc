#include "runtime/hop/blocker.h"

#include <re2/re2.h>

namespace tenon::hop {

std::optional<Blocker> Blocker::Of(const std::string& type, std::string_view cause,
                                   std::string message) {
  static const RE2 lack("(?s) (is|are) not supported.*");
  static const RE2 connection("^connection '.*?': ");
  static const RE2 particulars("(?s)^field '.*?': | for '.*'$|;.*");
  std::string label(cause);
  const bool unsupported = RE2::Replace(&label, lack, "");
  const bool of_connection = RE2::Replace(&label, connection, "");
  if (label.find("${") != std::string::npos || (of_connection && !unsupported)) return std::nullopt;
  RE2::GlobalReplace(&label, particulars, "");
  if (of_connection) {
    label.insert(0, "connections: ");
  } else if (label.starts_with("this type of ")) {
    label = "the " + label.substr(label.rfind(' ') + 1) + " " + type;
  } else if (!type.empty()) {
    label.insert(0, type + ": ");
  }
  return Blocker{std::move(label), std::move(message), unsupported};
}

}  // namespace tenon::hop
