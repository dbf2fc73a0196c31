#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "runtime/hop/project.h"
#include "runtime/hop/settings.h"

namespace tenon::hop {

/// Values for the parameters and variables of a file that is called.
struct Arguments {
  std::map<std::string, std::string> values;

  /// Whether its other parameters take the caller's values, and not their defaults.
  bool inherits = true;
};

/// A pipeline or a workflow, Hop's or Kettle's, with the variables and metadata that it sees.
class Scope {
 public:
  /// For the file that a command names.
  static Result<std::unique_ptr<Scope>> Open(std::string_view xml, const Settings& settings);

  /// For a file that this one calls. This must outlive the result.
  Result<std::unique_ptr<Scope>> Call(const std::string& path, const Arguments& arguments) const;

  /// For a pipeline that does an action's work.
  std::unique_ptr<Scope> Holding(Element pipeline) const;

  Scope(const Scope&) = delete;

  bool is_workflow() const { return SameName(root.tag, "workflow"); }

  /// Whether this or one of its callers is that file.
  bool IsWithin(const std::string& path) const;

  /// Expands a file's name, and gives it as a native path.
  std::string Path(std::string_view text) const;

  Settings settings;
  Project project;
  Variables variables;
  Element root;

 private:
  explicit Scope(Settings given) : settings(std::move(given)) {}
  Scope(const Scope& caller, const std::string& path);

  Status Read(std::string_view xml);
  const Element& info() const { return is_workflow() ? root : root.At("info"); }

  /// Sets Hop's own variables, those that are given, and the parameters.
  void SetVariables(const std::map<std::string, std::string>& given);

  const Scope* caller_ = nullptr;
};

}  // namespace tenon::hop
