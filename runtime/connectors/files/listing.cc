#include "runtime/connectors/files/listing.h"

#include <fnmatch.h>

#include <algorithm>
#include <string>

#include "runtime/base/names.h"

namespace tenon {
namespace {

using Kind = FileInfo::Kind;

constexpr int kMaxDepth = 32;
constexpr const char* kGlobCharacters = "*?[";

/// Writers leave names such as _SUCCESS and _temporary beside their data; _2026.csv and
/// _day=31 are data. Excel leaves ~$a.xlsx while a.xlsx is open.
bool IsHidden(std::string_view name) {
  return name.starts_with('.') || name.starts_with("~$") ||
         (name.starts_with('_') && name.find_first_of(".=") == std::string::npos);
}

std::string Join(std::string folder, std::string_view name) {
  if (!folder.empty() && !folder.ends_with('/')) folder += '/';
  return folder.append(name);
}

class Matcher {
 public:
  explicit Matcher(const FileSystem& files) : files_(files) {}

  /// Adds what `pattern` matches under `folder`.
  Status Match(const std::string& folder, std::string_view pattern, int depth) {
    const std::string literal = Join(folder, pattern);
    ARROW_ASSIGN_OR_RAISE(FileInfo info, files_.Stat(literal));
    if (info.kind != Kind::kMissing) return Add(literal, std::move(info), depth);
    const size_t glob = pattern.find_first_of(kGlobCharacters);
    if (glob == std::string_view::npos) return Status::OK();

    const size_t start = pattern.rfind('/', glob) + 1;
    const size_t slash = std::min(pattern.find('/', glob), pattern.size());
    const std::string parent = start == 0 ? folder : Join(folder, pattern.substr(0, start));
    const std::string segment(pattern.substr(start, slash - start));
    const std::string_view rest = pattern.substr(std::min(slash + 1, pattern.size()));
    if (!rest.empty()) {
      ARROW_ASSIGN_OR_RAISE(info, files_.Stat(Join(parent, segment)));
      if (info.kind == Kind::kFolder) return Match(Join(parent, segment), rest, depth + 1);
    }
    return MatchEntries(parent, segment, rest, depth);
  }

  std::vector<FileInfo> Take() {
    std::ranges::sort(found_, {}, &FileInfo::path);
    found_.erase(std::ranges::unique(found_, {}, &FileInfo::path).begin(), found_.end());
    return std::move(found_);
  }

 private:
  Status MatchEntries(const std::string& folder, const std::string& segment, std::string_view rest,
                      int depth) {
    if (depth > kMaxDepth) {
      return Status::Invalid("folders nest more than ", kMaxDepth, " deep at ", QuotePath(folder),
                             "; look for a link that loops");
    }
    const bool any_depth = segment == "**" && !rest.empty();
    if (any_depth) ARROW_RETURN_NOT_OK(Match(folder, rest, depth + 1));
    ARROW_ASSIGN_OR_RAISE(std::vector<FileInfo> entries,
                          files_.List(folder.empty() ? "." : folder));
    for (FileInfo& entry : entries) {
      const std::string name(BaseName(entry.path));
      if (IsHidden(name) && name[0] != segment[0]) continue;
      if (fnmatch(segment.c_str(), name.c_str(), FNM_NOESCAPE) != 0) continue;
      const std::string path = Join(folder, name);
      if (rest.empty()) {
        ARROW_RETURN_NOT_OK(Add(path, std::move(entry), depth));
      } else if (entry.kind == Kind::kFolder) {
        ARROW_RETURN_NOT_OK(Match(path, any_depth ? Join("**", rest) : rest, depth + 1));
      }
    }
    return Status::OK();
  }

  Status Add(const std::string& path, FileInfo info, int depth) {
    if (info.kind == Kind::kFolder) return MatchEntries(path, "*", "", depth + 1);
    if (info.kind == Kind::kMissing) {
      return Status::Invalid(QuotePath(path), " is a link that leads nowhere; mend or remove it");
    }
    if (info.kind == Kind::kSpecial) {
      return Status::Invalid(QuotePath(path),
                             " is a pipe or a device, not a file; save it to a file, ",
                             "or feed it to 'tenon run' as standard input with path \"-\"");
    }
    info.path = path;
    found_.push_back(std::move(info));
    return Status::OK();
  }

  const FileSystem& files_;
  std::vector<FileInfo> found_;
};

/// Says where the search was made, and what is there.
std::string DescribeMiss(const FileSystem& files, std::string_view pattern) {
  const size_t start = pattern.rfind('/') + 1;
  const std::string_view folder = start == 0 ? "." : pattern.substr(0, start);
  std::vector<std::string> names;
  for (const FileInfo& entry : files.List(folder).ValueOr({})) {
    if (!IsHidden(BaseName(entry.path))) names.emplace_back(BaseName(entry.path));
  }
  const std::string where = " (looked for " + files.Stat(pattern).ValueOr({}).path + "); ";
  return where + (names.empty() ? "check the path" : Suggest(pattern.substr(start), names));
}

}  // namespace

Result<std::vector<FileInfo>> MatchFiles(const FileSystem& files, std::string_view pattern) {
  if (pattern.empty()) return Status::Invalid("a 'path' is empty; name a file, folder or glob");
  Matcher matcher(files);
  ARROW_RETURN_NOT_OK(matcher.Match("", pattern, 0));
  std::vector<FileInfo> found = matcher.Take();
  if (found.empty()) {
    return Status::Invalid("no file matches ", QuotePath(pattern), DescribeMiss(files, pattern));
  }
  return found;
}

}  // namespace tenon
