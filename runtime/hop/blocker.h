#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace tenon::hop {

/// What keeps a pipeline or a workflow from running, on any machine.
struct Blocker {
  /// Gives nothing if the `cause` lies with a variable or a connection that a run may yet be given.
  /// `type` is that of the transform or action, or empty.
  static std::optional<Blocker> Of(const std::string& type, std::string_view cause,
                                   std::string message);

  /// The same for all that one change would mend, such as "Calculator: <calc_type> 'JARO'".
  std::string label;

  /// With its place and its fix.
  std::string message;

  /// Whether it is sure to be met, whatever the actions before it do.
  bool certain = false;

  /// Whether a workflow reaches it only over a failure hop.
  bool after_failure = false;
};

}  // namespace tenon::hop
