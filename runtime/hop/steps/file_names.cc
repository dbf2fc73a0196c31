#include "runtime/hop/steps/file_names.h"

#include <re2/re2.h>

#include <algorithm>
#include <filesystem>

#include "runtime/base/names.h"

namespace tenon::hop {
namespace {

namespace fs = std::filesystem;

/// One line of a Text File Input's list of files.
struct FileChoice {
  std::string name;
  std::string mask;
  std::string excluded;
  bool required = false;
  bool subfolders = false;
};

std::vector<FileChoice> ReadFileChoices(const Step& step) {
  std::vector<FileChoice> choices;
  // The older form repeats the tags side by side in one <file>.
  for (const Element* file : step.xml().All(step.xml().Has("files") ? "files/file" : "file")) {
    const std::vector<const Element*> names = file->All("name");
    for (size_t i = 0; i < names.size(); ++i) {
      const auto tag = [&](const char* name) {
        const std::vector<const Element*> all = file->All(name);
        return i < all.size() ? step.Expand(all[i]->text) : "";
      };
      if (names[i]->text.empty()) continue;
      choices.push_back({step.Path(names[i]->text), tag("filemask"), tag("exclude_filemask"),
                         SameName(tag("file_required"), "Y"),
                         SameName(tag("include_subfolders"), "Y")});
    }
  }
  return choices;
}

Status AddMatches(const FileChoice& choice, Paths& paths) {
  const RE2 mask(choice.mask, RE2::Quiet);
  const RE2 excluded(choice.excluded, RE2::Quiet);
  for (const RE2* regex : {&mask, &excluded}) {
    if (regex->ok()) continue;
    return Status::Invalid("the file mask ", Quote(regex->pattern()),
                           " is not a regular expression: ", regex->error());
  }
  const size_t first = paths.size();
  std::error_code error;
  for (fs::recursive_directory_iterator entry(choice.name, error), end; !error && entry != end;
       entry.increment(error)) {
    if (!choice.subfolders) entry.disable_recursion_pending();
    const std::string name = entry->path().filename();
    if (std::error_code ignored; entry->is_regular_file(ignored) && RE2::FullMatch(name, mask) &&
                                 !RE2::FullMatch(name, excluded)) {
      paths.push_back(entry->path());
    }
  }
  if (error && error != std::errc::no_such_file_or_directory) {
    return Status::Invalid("cannot list ", Quote(choice.name), ": ", error.message());
  }
  std::sort(paths.begin() + static_cast<int64_t>(first), paths.end());
  return Status::OK();
}

}  // namespace

Result<Paths> PathsInField(Step& step, std::string_view option, const std::string& field) {
  ARROW_ASSIGN_OR_RAISE(const Stream rows, step.Input());
  ARROW_ASSIGN_OR_RAISE(const Field found, rows.Find(field));
  if (rows.written == nullptr) {
    step.Unsupported(std::string(option) + " with names that are found as the pipeline runs",
                     "list them in a Data Grid that sends all its rows there");
    return Paths();
  }
  Paths paths = rows.written->at(found.name);
  for (std::string& path : paths) path = step.Path(path);
  return paths;
}

Result<Paths> ListFiles(Step& step) {
  if (step.xml().Flag("accept_filenames")) {
    step.RefuseFlag("passing_through_fields");
    return PathsInField(step, "<accept_filenames>", step.Expanded("accept_field"));
  }
  Paths paths;
  for (const FileChoice& choice : ReadFileChoices(step)) {
    const size_t before = paths.size();
    const bool remote = choice.name.find("://") != std::string::npos;
    if (std::error_code ignored; choice.mask.empty()) {
      if (choice.required || remote || fs::exists(choice.name, ignored))
        paths.push_back(choice.name);
    } else if (remote) {
      step.Unsupported("<filemask> in a folder that is not local", "name the files");
    } else {
      ARROW_RETURN_NOT_OK(AddMatches(choice, paths));
    }
    if (paths.size() > before || remote) continue;
    const std::string what = "no file is at " + Quote(choice.name) +
                             (choice.mask.empty() ? "" : " with the mask " + Quote(choice.mask));
    if (choice.required) return Status::Invalid(what, "; put it there, or clear <file_required>");
    step.Warn(what + ", and none is required");
  }
  return paths;
}

}  // namespace tenon::hop
