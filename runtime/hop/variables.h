#pragma once

#include <map>
#include <string>
#include <string_view>

namespace tenon::hop {

/// Hop's variables. Names are case-sensitive.
class Variables {
 public:
  /// `outer` has those that are not set here, and must outlive this.
  explicit Variables(const Variables* outer = nullptr) : outer_(outer) {}

  void Set(const std::string& name, std::string value) { values_[name] = std::move(value); }

  /// The value as it was set, or null.
  const std::string* Find(std::string_view name) const;

  /// All that are set, here or further out.
  std::map<std::string, std::string> All() const;

  /// Replaces %%NAME%%, ${NAME} and hex bytes such as $[41,0A], also within values. A variable
  /// that is unknown, or that stands in its own value, stays as it is.
  std::string Expand(std::string_view text) const;

 private:
  class Expansion;

  const Variables* outer_;
  std::map<std::string, std::string, std::less<>> values_;
};

constexpr int kAllLevels = 1000;

/// How many workflows get a variable of a scope such as PARENT_WORKFLOW, from the nearest one out.
int LevelsOf(std::string_view scope, bool in_workflow);

}  // namespace tenon::hop
