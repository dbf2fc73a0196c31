#include "runtime/hop/scope.h"

#include <cstdlib>
#include <filesystem>

#include "runtime/base/names.h"
#include "runtime/connectors/files/filesystem.h"
#include "runtime/hop/environment.h"
#include "runtime/hop/kettle.h"

namespace tenon::hop {

namespace fs = std::filesystem;

Result<std::unique_ptr<Scope>> Scope::Open(std::string_view xml, const Settings& settings) {
  std::unique_ptr<Scope> scope(new Scope(settings));
  Variables& variables = scope->variables;
  variables.Set("java.io.tmpdir", "/tmp");
  if (const char* home = std::getenv("HOME")) variables.Set("user.home", home);
  variables.Set("file.separator", "/");
  variables.Set("line.separator", "\n");
  for (const std::string& path : settings.environments) {
    const Result<Assignments> read = ReadEnvironment(settings.access, path);
    ARROW_RETURN_NOT_OK(Prefix("--environment", read.status()));
    for (const auto& [name, value] : *read) variables.Set(name, value);
  }
  ARROW_ASSIGN_OR_RAISE(scope->project,
                        Project::Open(scope->settings.access, settings.project, variables));
  ARROW_RETURN_NOT_OK(scope->Read(xml));
  scope->SetVariables(settings.variables);
  return scope;
}

Scope::Scope(const Scope& caller, const std::string& path)
    : settings(caller.settings),
      project(caller.project),
      variables(&caller.variables),
      caller_(&caller) {
  settings.file = path;
  settings.captures.clear();
  settings.injections.clear();
}

Result<std::unique_ptr<Scope>> Scope::Call(const std::string& path,
                                           const Arguments& arguments) const {
  const Result<std::string> text = ReadSmallFile(settings.access, path);
  if (settings.project.empty() || !text.ok()) {
    return Status::Invalid("the file that it calls cannot be read; check <filename>, which gives ",
                           QuotePath(path));
  }
  std::unique_ptr<Scope> scope(new Scope(*this, fs::path(path).lexically_normal()));
  scope->settings.folder = fs::path(scope->settings.file).parent_path();
  ARROW_RETURN_NOT_OK(scope->Read(*text));
  std::map<std::string, std::string> given = arguments.values;
  for (const Element* parameter : scope->info().All("parameters/parameter")) {
    const std::string* outer = variables.Find(parameter->Text("name"));
    given.emplace(parameter->Text("name"), arguments.inherits && outer != nullptr ? *outer : "");
  }
  scope->SetVariables(given);
  return scope;
}

std::unique_ptr<Scope> Scope::Holding(Element pipeline) const {
  std::unique_ptr<Scope> scope(new Scope(*this, settings.file));
  scope->root = std::move(pipeline);
  scope->SetVariables({});
  return scope;
}

bool Scope::IsWithin(const std::string& path) const {
  const fs::path own = fs::path(settings.folder) / fs::path(settings.file).filename();
  return own == fs::path(path).lexically_normal() ||
         (caller_ != nullptr && caller_->IsWithin(path));
}

std::string Scope::Path(std::string_view text) const {
  return NativePath(variables.Expand(text), settings.folder);
}

Status Scope::Read(std::string_view xml) {
  ARROW_ASSIGN_OR_RAISE(root, ParseElements(xml, settings.file));
  if (SameName(root.tag, "transformation") || SameName(root.tag, "job")) {
    UpgradeKettle(root, project);
  }
  if (SameName(root.tag, "pipeline") || is_workflow()) return Status::OK();
  return Status::Invalid(settings.file, ":", root.line, ": the root is ", Quote(root.tag),
                         ", not <pipeline> or <workflow>; give a file of Hop's or Kettle's");
}

void Scope::SetVariables(const std::map<std::string, std::string>& given) {
  const fs::path file = settings.file;
  const std::string kind = is_workflow() ? "Internal.Workflow." : "Internal.Pipeline.";
  const bool named = !info().Flag("name_sync_with_filename") && !info().Text("name").empty();
  variables.Set(kind + "Name", named ? info().Text("name") : file.stem().string());
  variables.Set(kind + "Filename.Name", file.filename());
  for (const std::string& start : {kind + "Filename.", std::string("Internal.Entry.Current.")}) {
    variables.Set(start + "Directory", "file://" + settings.folder);
    variables.Set(start + "Folder", "file://" + settings.folder);
  }
  variables.Set(kind + "Repository.Directory", settings.folder);
  for (const auto& [name, value] : given) variables.Set(name, value);
  for (const Element* parameter : info().All("parameters/parameter")) {
    const std::string& name = parameter->Text("name");
    const std::string& fallback = parameter->Text("default_value");
    const std::string* value = variables.Find(name);
    const bool inherits = given.contains(name) || !fallback.empty();
    if (value == nullptr || value->empty() || !inherits) variables.Set(name, fallback);
  }
}

}  // namespace tenon::hop
