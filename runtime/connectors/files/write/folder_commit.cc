#include "runtime/connectors/files/write/folder_commit.h"

#include <algorithm>
#include <filesystem>
#include <set>
#include <sstream>

#include "runtime/connectors/files/durable.h"
#include "runtime/connectors/files/write/encoding.h"

namespace tenon {
namespace {

namespace fs = std::filesystem;
using enum FileInfo::Kind;

constexpr std::string_view kPartPrefix = "part-";
constexpr size_t kPartDigits = 5;

/// A journal's first line. Each further one has a part's name, how many folders up its staged file
/// is, and that file's name.
constexpr std::string_view kJournalFormat = "tenon commit 1";

}  // namespace

bool IsPartName(std::string_view name) {
  if (!name.starts_with(kPartPrefix)) return false;
  name.remove_prefix(kPartPrefix.size());
  const size_t digits = std::min(name.find_first_not_of("0123456789"), name.size());
  return digits >= kPartDigits && IsPartEnding(name.substr(digits));
}

std::string PartName(size_t place, size_t parts, const std::string& ending) {
  const std::string number = std::to_string(place);
  const size_t width = std::max(kPartDigits, std::to_string(parts - 1).size());
  return std::string(kPartPrefix) + std::string(width - number.size(), '0') + number + ending;
}

std::string FolderCommit::Encode(const std::vector<Move>& moves) const {
  std::ostringstream text;
  text << kJournalFormat << '\n';
  for (const auto& [staged, name] : moves) {
    const auto up = std::ranges::count(folder_, '/') + 1 - std::ranges::count(staged, '/');
    text << name << ' ' << up << ' ' << BaseName(staged) << '\n';
  }
  return text.str();
}

Result<std::vector<FolderCommit::Move>> FolderCommit::Decode(const std::string& journal) const {
  std::istringstream text(journal);
  std::string format;
  bool sound = std::getline(text, format) && format == kJournalFormat;
  std::vector<Move> moves;
  std::string name;
  std::string staged;
  for (int up = 0; sound && text >> name >> up >> staged;) {
    // Anyone who may write the folder may have written this, so it moves only tenon's own files.
    sound = IsPartName(name) && staged.starts_with(".tenon-") && staged == BaseName(staged);
    fs::path folder = folder_;
    for (; up > 0 && folder.has_relative_path(); --up) folder = folder.parent_path();
    moves.push_back({folder / staged, name});
  }
  if (sound && text.eof() && !moves.empty()) return moves;
  return Status::IOError("another version of tenon was replacing ", QuotePath(folder_),
                         "; run a job that replaces it again");
}

Status FolderCommit::WithClaim(const std::function<Status(FolderClaim&)>& work) const {
  constexpr int kMostTries = 100;
  for (int tries = 1;; ++tries) {
    ARROW_ASSIGN_OR_RAISE(const std::unique_ptr<FolderClaim> claim, files_.Claim(folder_));
    Status outcome = work(*claim);
    if (outcome.ok() || claim->journal().empty()) outcome &= claim->Release();
    if (outcome.ok() || tries == kMostTries || !(IsConflict(outcome) || claim->Lost()))
      return outcome;
  }
}

Status FolderCommit::Apply(FolderClaim& claim) const {
  ARROW_ASSIGN_OR_RAISE(const std::vector<Move> moves, Decode(claim.journal()));
  const fs::path folder = folder_;
  ARROW_RETURN_NOT_OK(claim.Remove(folder / kSuccessName));
  std::set<std::string, std::less<>> names;
  for (const auto& [staged, name] : moves) {
    Status moved = claim.Move(staged, folder / name);
    if (!moved.ok()) {
      ARROW_ASSIGN_OR_RAISE(const FileInfo left, files_.Stat(staged));
      ARROW_ASSIGN_OR_RAISE(const FileInfo part, files_.Stat((folder / name).string()));
      if (left.kind != kMissing || part.kind != kFile) return moved;
    }
    names.insert(name);
  }
  ARROW_ASSIGN_OR_RAISE(const std::vector<FileInfo> entries, files_.List(folder_));
  for (const FileInfo& entry : entries) {
    const std::string_view name = BaseName(entry.path);
    if (entry.kind == kFile && IsPartName(name) && !names.contains(name)) {
      ARROW_RETURN_NOT_OK(claim.Remove(entry.path));
    }
  }
  ARROW_RETURN_NOT_OK(MakeDurable(folder_));
  return claim.Touch(folder / kSuccessName);
}

/// Makes way for another journal. This one need not succeed, but its files must never land later.
Status FolderCommit::Displace(FolderClaim& claim) const {
  if (claim.journal().empty() || Apply(claim).ok()) return Status::OK();
  if (claim.Lost()) return Conflict(folder_);
  ARROW_RETURN_NOT_OK(claim.Remove((fs::path(folder_) / kSuccessName).string()));
  for (const Move& move : Decode(claim.journal()).ValueOr({})) {
    ARROW_RETURN_NOT_OK(files_.Remove(move.staged));
  }
  return Status::OK();
}

Status FolderCommit::Run(const std::vector<Move>& moves, const std::function<Result<bool>()>& ready,
                         const std::function<void()>& after) const {
  const std::string journal = Encode(moves);
  bool written = false;
  return WithClaim([&](FolderClaim& claim) -> Status {
    if (claim.journal() != journal) {
      const bool was_whole = claim.journal().empty();
      // Whoever took the claim from this run has carried its journal out.
      const Result<bool> due = written ? false : ready();
      if (!due.ok() || !*due) {
        if (!was_whole) ARROW_RETURN_NOT_OK(Apply(claim));
        if (!was_whole) ARROW_RETURN_NOT_OK(claim.Write(""));
        return due.status();
      }
      ARROW_RETURN_NOT_OK(Displace(claim));
      ARROW_RETURN_NOT_OK(claim.Write(journal));
      written = true;
      // A run that may not remove anything leaves the folder as it was.
      const Status begun = claim.Remove((fs::path(folder_) / kSuccessName).string());
      if (!begun.ok() && was_whole && claim.Write("").ok()) written = false;
      ARROW_RETURN_NOT_OK(begun);
    }
    written = true;
    ARROW_RETURN_NOT_OK(Apply(claim));
    after();
    return Status::OK();
  });
}

Status FolderCommit::Recover() const {
  ARROW_ASSIGN_OR_RAISE(const bool claimed, files_.IsClaimed(folder_));
  if (!claimed) return Status::OK();
  return WithClaim(
      [&](FolderClaim& claim) { return claim.journal().empty() ? Status::OK() : Apply(claim); });
}

}  // namespace tenon
