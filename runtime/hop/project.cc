#include "runtime/hop/project.h"

#include <google/protobuf/struct.pb.h>
#include <google/protobuf/util/json_util.h>

#include <algorithm>
#include <filesystem>
#include <format>

#include <arrow/buffer.h>
#include <arrow/io/interfaces.h>
#include "runtime/base/encoding.h"
#include "runtime/base/names.h"
#include "runtime/base/utf8.h"
#include "runtime/connectors/files/filesystem.h"

namespace tenon::hop {
namespace {

namespace fs = std::filesystem;
using google::protobuf::Value;

constexpr const char* kConfig = "project-config.json";

/// The JSON parser bounds the depth.
void AddChild(Element& parent, const std::string& key, const Value& value) {
  if (value.has_list_value()) {
    for (const Value& item : value.list_value().values()) AddChild(parent, key, item);
    return;
  }
  Element child{.tag = key, .text = value.string_value()};
  if (value.has_bool_value()) child.text = value.bool_value() ? "Y" : "N";
  if (value.has_number_value()) child.text = std::format("{}", value.number_value());
  for (const auto& [inner, held] : value.struct_value().fields()) AddChild(child, inner, held);
  std::ranges::stable_sort(child.children, {}, &Element::tag);
  parent.children.push_back(std::move(child));
}

using enum FileInfo::Kind;

FileInfo::Kind KindAt(const Access& access, const fs::path& path) {
  return FileSystem::OfInputs(access).Stat(path.string()).ValueOr({}).kind;
}

}  // namespace

Result<Element> ReadJson(const Access& access, const std::string& path) {
  ARROW_ASSIGN_OR_RAISE(const std::string text, ReadSmallText(access, path));
  Value value;
  // The parser's message could show a password.
  if (!google::protobuf::util::JsonStringToMessage(text, &value).ok() ||
      !value.has_struct_value()) {
    return Status::Invalid(path, " is not a JSON object");
  }
  Element holder;
  AddChild(holder, "", value);
  return std::move(holder.children.front());
}

std::string Project::Around(const Access& access, const std::string& folder) {
  for (fs::path path = folder; path.has_relative_path(); path = path.parent_path()) {
    if (KindAt(access, path / kConfig) == kFile || KindAt(access, path / "metadata") == kFolder)
      return path;
  }
  return folder;
}

Result<Project> Project::Open(const Access& access, const std::string& home, Variables& variables) {
  Project project;
  if (home.empty()) return project;
  project.access_ = &access;
  project.home_ = home;
  project.metadata_folder_ = "metadata";
  variables.Set("PROJECT_HOME", home);
  variables.Set("HOP_PROJECT_NAME", fs::path(home).filename());
  if (KindAt(access, fs::path(home) / kConfig) != kFile) return project;
  ARROW_ASSIGN_OR_RAISE(const Element config, ReadJson(access, fs::path(home) / kConfig));
  for (const Element* variable : config.All("config/variables")) {
    variables.Set(variable->Text("name"), variable->Text("value"));
  }
  if (const std::string& folder = config.Text("metadataBaseFolder"); !folder.empty()) {
    project.metadata_folder_ = folder;
  }
  return project;
}

Result<Element> Project::Metadata(std::string_view kind, const std::string& name,
                                  const Variables& variables) const {
  const auto defined = defined_.find(std::string(kind) + "/" + name);
  if (defined != defined_.end()) return defined->second;
  if (home_.empty()) return Status::Invalid("there is no project");
  if (name.find_first_of(std::string_view("/\0", 2)) != std::string::npos) {
    return Status::Invalid(Quote(name), " cannot be a file's name");
  }
  const fs::path folder = NativePath(variables.Expand(metadata_folder_), home_);
  return ReadJson(*access_, folder / kind / (name + ".json"));
}

Result<std::string> ReadSmallFile(const Access& access, const std::string& path) {
  const FileSystem files = FileSystem::OfInputs(access);
  FileInfo info;
  if (!IsRemote(path)) ARROW_RETURN_NOT_OK(files.Stat(path).Value(&info));
  const auto file = info.kind == kFile ? files.Open(path).ValueOr(nullptr) : nullptr;
  if (!file) return Status::Invalid("cannot read ", path);
  ARROW_ASSIGN_OR_RAISE(const auto bytes, file->ReadAt(0, info.size));
  return bytes->ToString();
}

Result<std::string> ReadSmallText(const Access& access, const std::string& path) {
  ARROW_ASSIGN_OR_RAISE(const std::string bytes, ReadSmallFile(access, path));
  ARROW_ASSIGN_OR_RAISE(std::string text, DecodeUnicode(bytes));
  if (IsUtf8(text)) return text;
  return Status::Invalid(path, " is not UTF-8; save it as that");
}

std::string NativePath(std::string name, const std::string& folder) {
  std::ranges::replace(name, '\\', '/');
  if (name.starts_with("file:/")) {
    name.erase(0, name.starts_with("file:///") ? 7 : 5);
  } else if (name.empty() || name.find("://") != std::string::npos) {
    return name;
  }
  return fs::path(folder) / name;
}

}  // namespace tenon::hop
