// Get File Names, and the lists of files that readers have.

#include "runtime/hop/steps/file_names.h"

#include <re2/re2.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <map>

#include "runtime/base/names.h"
#include "runtime/base/text.h"
#include "runtime/hop/steps/java_regex.h"
#include "runtime/hop/steps/steps.h"
#include "runtime/values/format.h"

namespace tenon::hop {
namespace {

namespace fs = std::filesystem;
using enum FileInfo::Kind;

/// One line of a transform's list of files.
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

/// A remote file is not looked at, since only the workers need reach it.
Result<FileInfo> Look(const FileSystem& files, const std::string& path) {
  if (IsRemote(path)) return Status::NotImplemented("it is remote");
  ARROW_ASSIGN_OR_RAISE(FileInfo info, files.Stat(path));
  info.path = fs::path(path).lexically_normal();
  if (info.path.size() > 1 && info.path.ends_with('/')) info.path.pop_back();
  return info;
}

/// Gathers the files and folders that choices stand for.
class Listing {
 public:
  /// `only` is a kind for the entries of folders, or kMissing for any.
  Listing(Step& step, FileInfo::Kind only)
      : step_(step), files_(FileSystem::OfInputs(step.access())), only_(only) {}

  Status Add(const FileChoice& choice) {
    if (IsRemote(choice.name) && !choice.mask.empty()) {
      step_.Unsupported("<filemask> in a folder that is not local", "name the files");
    }
    if (step_.surveys()) return Status::OK();
    const Result<FileInfo> info = Look(files_, choice.name);
    if (!choice.mask.empty()) {
      // Beside uploads, a folder that is out of reach would seem to be missing.
      const bool missing = info.ok() && info->kind == kMissing;
      const Status seen = missing ? step_.access().Path(choice.name).status() : info.status();
      if (!seen.ok()) return Status::Invalid(seen.message());
    }
    // A file that cannot be looked at is kept, so that whoever opens it learns why.
    const FileInfo top = info.ValueOr({.path = choice.name});
    const size_t before = found.size();
    if (top.kind == kFolder) {
      ARROW_RETURN_NOT_OK(AddMatches(choice, top.path));
    } else if (top.kind != kMissing || !info.ok() || (choice.required && choice.mask.empty())) {
      found.push_back(top);
    }
    if (found.size() > before) return Status::OK();
    const std::string what = "no file is at " + Quote(choice.name) +
                             (choice.mask.empty() ? "" : " with the mask " + Quote(choice.mask));
    if (choice.required) lack &= Status::Invalid(what, "; put it there, or clear <file_required>");
    if (!choice.required) step_.Warn(what + ", and none is required");
    return Status::OK();
  }

  std::vector<FileInfo> found;

  /// Tells of the first required choice that has no match.
  Status lack;

 private:
  Status AddMatches(const FileChoice& choice, const std::string& folder) {
    ARROW_ASSIGN_OR_RAISE(const JavaRegex mask, JavaRegex::Read(choice.mask));
    ARROW_ASSIGN_OR_RAISE(const JavaRegex excluded, JavaRegex::Read(choice.excluded));
    const RE2 wanted(choice.mask.empty() ? "(?s).*" : mask.pattern);
    const RE2 unwanted(excluded.pattern);
    std::vector<FileInfo> entries;
    const Status listed = AddEntries(folder, choice.subfolders, entries);
    if (!listed.ok()) return Status::Invalid(listed.message());
    for (FileInfo& entry : entries) {
      const std::string_view name = BaseName(entry.path);
      const bool fits = only_ == kMissing ? entry.kind != kSpecial : entry.kind == only_;
      if (fits && RE2::FullMatch(name, wanted) && !RE2::FullMatch(name, unwanted)) {
        found.push_back(std::move(entry));
      }
    }
    // Hop sorts what it has so far after each folder.
    std::ranges::stable_sort(found, {}, &FileInfo::path);
    return Status::OK();
  }

  /// It follows no link to a folder.
  Status AddEntries(const fs::path& folder, bool subfolders, std::vector<FileInfo>& all) const {
    ARROW_ASSIGN_OR_RAISE(const std::vector<FileInfo> entries, files_.List(folder.string()));
    for (const FileInfo& entry : entries) {
      const std::string_view name = BaseName(entry.path);
      all.emplace_back(entry).path = folder / name;
      if (entry.kind != kFolder || !subfolders) continue;
      ARROW_ASSIGN_OR_RAISE(const std::string outer, files_.Resolve(folder.string()));
      ARROW_ASSIGN_OR_RAISE(const std::string inner, files_.Resolve(entry.path));
      if (fs::path(outer) / name != inner) continue;
      ARROW_RETURN_NOT_OK(AddEntries(folder / name, subfolders, all));
    }
    return Status::OK();
  }

  Step& step_;
  const FileSystem files_;
  const FileInfo::Kind only_;
};

/// The fields of Get File Names.
const Fields& FactFields() {
  using enum Type;
  static const Fields fields = {{"filename"},
                                {"short_filename"},
                                {"path"},
                                {"type"},
                                {"exists", kBoolean},
                                {"ishidden", kBoolean},
                                {"isreadable", kBoolean},
                                {"iswriteable", kBoolean},
                                {"lastmodifiedtime", kDate},
                                {"size", kInteger},
                                {"extension"},
                                {"uri"},
                                {"rooturi"}};
  return fields;
}

Line FactsOf(const FileInfo& file) {
  const auto flag = [](bool set) { return set ? "true" : "false"; };
  const std::string name(BaseName(file.path));
  const size_t dot = name.rfind('.');
  const std::string uri = (file.path.starts_with('/') ? "file://" : "") + file.path;
  std::array<char, kMaxFormatted> time{};
  char* const end = FormatTimestamp(file.modified_nanos / 1'000'000, 1000, false, time.data());
  return {file.path,
          name,
          file.path.substr(0, std::max<size_t>(file.path.rfind('/'), 1)),
          file.kind == kFolder ? "folder" : "file",
          "true",
          flag(name.starts_with('.')),
          flag(access(file.path.c_str(), R_OK) == 0),
          flag(access(file.path.c_str(), W_OK) == 0),
          std::string(time.data(), end),
          file.kind == kFolder ? std::nullopt : std::optional(std::to_string(file.size)),
          dot == std::string::npos || dot == 0 ? "" : name.substr(dot + 1),
          uri,
          uri.substr(0, uri.find('/', uri.find("://") + 3) + 1)};
}

/// A reader's tags, in the order of their fields, and the fact that each asks for.
constexpr std::pair<const char*, const char*> kDetails[] = {
    {"shortFileFieldName", "short_filename"},
    {"extensionFieldName", "extension"},
    {"pathFieldName", "path"},
    {"sizeFieldName", "size"},
    {"hiddenFieldName", "ishidden"},
    {"lastModificationTimeFieldName", "lastmodifiedtime"},
    {"uriNameFieldName", "uri"},
    {"rootUriNameFieldName", "rooturi"}};

/// Gives a cell of the field that a tag names; empty text if it names none.
Result<std::string> CellOf(const Step& step, const Stream& rows, const Line& line,
                           const char* tag) {
  if (step.xml().Text(tag).empty()) return "";
  ARROW_RETURN_NOT_OK(rows.Find(step.xml().Text(tag)));
  return line[FindField(rows.fields, step.xml().Text(tag)) - rows.fields.data()].value_or("");
}

Result<FoundFiles> ListForEachRow(Step& step, FileInfo::Kind only) {
  ARROW_ASSIGN_OR_RAISE(const Stream rows, step.Input());
  if (step.xml().Text("filename_Field").empty()) {
    return Status::Invalid("it has no <filename_Field>; name the field");
  }
  ARROW_ASSIGN_OR_RAISE(const Lines lines, step.Rehearse(rows));
  FoundFiles all{.passed = rows.fields};
  for (const Line& line : lines) {
    FileChoice choice{.subfolders = step.xml().Flag("dynamic_include_subfolders")};
    ARROW_ASSIGN_OR_RAISE(const std::string name, CellOf(step, rows, line, "filename_Field"));
    ARROW_ASSIGN_OR_RAISE(choice.mask, CellOf(step, rows, line, "wildcard_Field"));
    ARROW_ASSIGN_OR_RAISE(choice.excluded, CellOf(step, rows, line, "exclude_wildcard_Field"));
    if (name.empty()) continue;
    Listing listing(step, only);
    ARROW_RETURN_NOT_OK(listing.Add({step.Path(name), step.Expand(choice.mask),
                                     step.Expand(choice.excluded), false, choice.subfolders}));
    for (FileInfo& file : listing.found) all.files.push_back({std::move(file), line});
  }
  return all;
}

Result<FoundFiles> ListChoices(Step& step, FileInfo::Kind only, bool may_find_none) {
  Listing listing(step, only);
  for (const FileChoice& choice : ReadFileChoices(step)) ARROW_RETURN_NOT_OK(listing.Add(choice));
  const auto is_missing = [](const FileInfo& file) {
    return file.kind == kMissing && !IsRemote(file.path);
  };
  if (may_find_none && std::ranges::all_of(listing.found, is_missing)) return FoundFiles();
  ARROW_RETURN_NOT_OK(listing.lack);
  FoundFiles all;
  for (FileInfo& file : listing.found) all.files.push_back({std::move(file)});
  return all;
}

}  // namespace

Result<FoundFiles> FilesInField(Step& step, const std::string& field, bool passes) {
  ARROW_ASSIGN_OR_RAISE(Stream rows, step.Input());
  ARROW_ASSIGN_OR_RAISE(const Field name, rows.Find(field));
  if (!passes) step.Keep(rows, {name});
  ARROW_ASSIGN_OR_RAISE(const Lines lines, step.Rehearse(rows));
  const size_t place = FindField(rows.fields, field) - rows.fields.data();
  const FileSystem files = FileSystem::OfInputs(step.access());
  FoundFiles all{.passed = passes ? rows.fields : Fields()};
  for (const Line& line : lines) {
    const std::string path = step.Path(line[place].value_or(""));
    if (path.empty()) return Status::Invalid("a row has no ", Quote(field), "; filter it out");
    all.files.push_back({Look(files, path).ValueOr({.path = path}), passes ? line : Line()});
  }
  return all;
}

Result<FoundFiles> ListFiles(Step& step) {
  if (!step.xml().Flag("accept_filenames")) return ListChoices(step, kFile, false);
  return FilesInField(step, step.Expanded("accept_field"),
                      step.xml().Flag("passing_through_fields"));
}

Fields DetailFields(const Step& step) {
  Fields fields;
  for (const auto& [tag, fact] : kDetails) {
    if (step.Expanded(tag).empty()) continue;
    fields.push_back({step.Expanded(tag), FindField(FactFields(), fact)->type});
  }
  return fields;
}

Line DetailsOf(Step& step, const FileInfo& file) {
  const Line facts = FactsOf(file);
  Line details;
  for (const auto& [tag, fact] : kDetails) {
    if (step.Expanded(tag).empty()) continue;
    const Field* field = FindField(FactFields(), fact);
    if (IsRemote(file.path) && field->type != Type::kString) {
      step.Unsupported("<" + std::string(tag) + "> for a file that is not local");
    }
    details.push_back(facts[field - FactFields().data()]);
  }
  return details;
}

Status TranslateGetFileNames(Step& step) {
  const Element& xml = step.xml();
  const std::string kinds = LowerAscii(xml.Text("filter/filterfiletype"));
  const auto only = kinds == "only_files" ? kFile : kinds == "only_folders" ? kFolder : kMissing;
  ARROW_ASSIGN_OR_RAISE(const FoundFiles all,
                        xml.Flag("filefield")
                            ? ListForEachRow(step, only)
                            : ListChoices(step, only, xml.Flag("doNotFailIfNoFile")));
  Lines lines;
  for (const auto& [file, passed] : all.files) {
    if (IsRemote(file.path)) {
      step.Unsupported("listing a path that is not local", "name the files in the reader");
    } else if (file.kind == kMissing) {
      return Status::Invalid("no file is at ", Quote(file.path), "; put it there");
    }
    std::ranges::move(FactsOf(file), std::back_inserter(lines.emplace_back(passed)));
  }
  if (lines.empty() && xml.Flag("raiseAnExceptionIfNoFile") && !step.surveys()) {
    return Status::Invalid("it finds no file; put one there, or clear <raiseAnExceptionIfNoFile>");
  }
  Stream rows = InlineRows(step, Beside(all.passed, FactFields()), lines);
  if (xml.Flag("rownum") && !step.Expanded("rownum_field").empty()) {
    step.Number(rows, step.Expanded("rownum_field"), /*gaps=*/false);
  }
  ARROW_ASSIGN_OR_RAISE(const int64_t limit, ReadCount(step, "limit"));
  Limit(step, rows, limit);
  step.Output(std::move(rows));
  return Status::OK();
}

}  // namespace tenon::hop
