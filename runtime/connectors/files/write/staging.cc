#include "runtime/connectors/files/write/staging.h"

#include <algorithm>
#include <charconv>
#include <set>
#include <sstream>

#include "runtime/connectors/files/durable.h"
#include "runtime/connectors/files/write/encoding.h"

namespace tenon {
namespace {

using enum FileInfo::Kind;

constexpr std::string_view kPartPrefix = "part-";
constexpr size_t kPartDigits = 5;
constexpr std::string_view kSuccess = "_SUCCESS";

std::string Parent(const std::string& path) {
  return path.substr(0, std::max<size_t>(path.rfind('/'), 1));
}

std::string Child(const std::string& folder, std::string_view name) {
  return folder + (folder.ends_with('/') ? "" : "/") + std::string(name);
}

/// FNV-1a: short whatever the name's length, and the same in every release.
std::string Digest(std::string_view name) {
  uint64_t hash = 0xCBF29CE484222325;
  for (const unsigned char c : name) hash = (hash ^ c) * 0x100000001B3;
  std::ostringstream text;
  text << std::hex << hash;
  return text.str();
}

/// Whether tenon could have written a part of this name.
bool IsPartName(std::string_view name) {
  if (!name.starts_with(kPartPrefix)) return false;
  name.remove_prefix(kPartPrefix.size());
  const size_t digits = std::min(name.find_first_not_of("0123456789"), name.size());
  return digits >= kPartDigits && IsPartEnding(name.substr(digits));
}

/// Names of one width sort in row order.
std::string PartName(size_t place, size_t parts, const std::string& ending) {
  const std::string number = std::to_string(place);
  const size_t width = std::max(kPartDigits, std::to_string(parts - 1).size());
  return std::string(kPartPrefix) + std::string(width - number.size(), '0') + number + ending;
}

}  // namespace

/// What the coordinator keeps of a staged file, perhaps across a restart.
struct Target::Record {
  static constexpr int kVersion = 1;

  std::string Encode() const {
    std::ostringstream text;
    text << kVersion << ' ' << task << ' ' << has_rows << ' ' << file.size << ' '
         << file.modified_nanos << ' ' << file.path;
    return text.str();
  }

  static Result<Record> Decode(const std::string& encoded) {
    std::istringstream text(encoded);
    int version = 0;
    Record record;
    text >> version >> record.task >> record.has_rows >> record.file.size >>
        record.file.modified_nanos;
    if (!std::getline(text.ignore(1), record.file.path, '\0') || version != kVersion) {
      return Status::IOError("another version of tenon staged this output; run the job again");
    }
    return record;
  }

  uint32_t task = 0;
  bool has_rows = false;
  FileInfo file;
};

Target::Target(const JobContext& job, std::string path, bool folder)
    : files_(job.access), path_(std::move(path)), folder_(folder), run_(job.run) {}

Result<Target> Target::Find(const std::string& path, const JobContext& job) {
  const FileSystem files(job.access);
  ARROW_ASSIGN_OR_RAISE(const FileInfo info, files.Stat(path));
  Target target(job, info.path, path.ends_with('/'));
  if (info.kind == kFolder && !target.folder_) {
    return Status::Invalid(QuotePath(info.path), " is a folder; end the path with / to write ",
                           "parts into it, or name a file");
  }
  if (info.kind == kSpecial && !target.folder_) {
    target.special_ = true;
    return target;
  }
  // A link stays, and what it leads to is replaced.
  ARROW_ASSIGN_OR_RAISE(target.path_, files.Resolve(info.path));
  target.prefix_ = ".tenon-" + job.id + "-" + Digest(path) + "-";
  ARROW_RETURN_NOT_OK(target.FindStagingFolder());
  return target;
}

Status Target::FindStagingFolder() {
  staging_folder_ = folder_ ? path_ : Parent(path_);
  if (IsRemote(path_)) return Status::OK();
  for (;; staging_folder_ = Parent(staging_folder_)) {
    ARROW_ASSIGN_OR_RAISE(const FileInfo info, files_.Stat(staging_folder_));
    if (info.kind == kFolder) return Status::OK();
    if (info.kind != kMissing) {
      return Status::Invalid(QuotePath(staging_folder_), " is a file, so nothing can be written ",
                             "inside it; remove it or use another path");
    }
  }
}

Status Target::CheckWritable() const {
  if (!special_) ARROW_RETURN_NOT_OK(files_.CheckWritable(staging_folder_));
  ARROW_ASSIGN_OR_RAISE(const FileInfo info, files_.Stat(path_));
  return info.kind == kMissing ? Status::OK() : files_.CheckWritable(path_);
}

Result<std::vector<std::string>> Target::Bystanders() const {
  std::vector<std::string> names;
  if (!folder_) return names;
  ARROW_ASSIGN_OR_RAISE(const auto entries, files_.List(path_));
  for (const FileInfo& entry : entries) {
    const std::string_view name = BaseName(entry.path);
    if (!name.starts_with('.') && !name.starts_with('_') && !IsPartName(name)) {
      names.emplace_back(name);
    }
  }
  return names;
}

Status Target::Publish(std::span<const std::string> staged, const std::string& part_ending) const {
  if (special_) return Status::OK();
  std::vector<Record> records;
  for (const std::string& encoded : staged) {
    ARROW_ASSIGN_OR_RAISE(records.emplace_back(), Record::Decode(encoded));
  }
  if (records.empty()) return Status::IOError("nothing was staged for ", QuotePath(path_));
  ARROW_RETURN_NOT_OK(folder_ ? PublishParts(std::move(records), part_ending)
                              : Move(records.front(), path_));
  // The output is in place, so what other attempts left is no reason to fail.
  ARROW_UNUSED(Discard(staged));
  return Status::OK();
}

bool Target::HasNoRows(std::span<const std::string> staged) {
  return std::ranges::all_of(staged, [](const std::string& encoded) {
    const Result<Record> record = Record::Decode(encoded);
    return record.ok() && !record->has_rows;
  });
}

Status Target::Move(const Record& record, const std::string& to) const {
  Status moved = files_.Rename(record.file.path, to);
  if (moved.ok()) return moved;
  ARROW_ASSIGN_OR_RAISE(const FileInfo staged, files_.Stat(record.file.path));
  if (staged.kind != kMissing) return moved;
  ARROW_ASSIGN_OR_RAISE(const FileInfo present, files_.Stat(to));
  const bool moved_before = present.kind == kFile && present.size == record.file.size &&
                            present.modified_nanos >= record.file.modified_nanos;
  if (moved_before) return Status::OK();
  return Status::IOError("the rows staged for ", QuotePath(to), " are not at ",
                         QuotePath(record.file.path),
                         "; on a cluster, write to a volume that all workers share, or to s3://");
}

Status Target::PublishParts(std::vector<Record> parts, const std::string& ending) const {
  if (std::ranges::any_of(parts, &Record::has_rows)) {
    std::erase_if(parts, [](const Record& part) { return !part.has_rows; });
  }
  std::ranges::stable_sort(parts, {}, &Record::task);
  ARROW_RETURN_NOT_OK(files_.Remove(Child(path_, kSuccess)));
  std::set<std::string, std::less<>> names;
  for (const Record& part : parts) {
    const std::string name = PartName(names.size(), parts.size(), ending);
    ARROW_RETURN_NOT_OK(Move(part, Child(path_, name)));
    names.insert(name);
  }
  ARROW_RETURN_NOT_OK(RemovePartsBut(names));
  return MarkComplete();
}

Status Target::AddPart(const std::string& staged, uint64_t number, const std::string& ending,
                       const Access& access) const {
  constexpr size_t kMostParts = 10'000'000'000;
  ARROW_ASSIGN_OR_RAISE(const Record record, Record::Decode(staged));
  const std::string part = Child(path_, PartName(number, kMostParts, ending));
  ARROW_ASSIGN_OR_RAISE(const FileInfo present, files_.Stat(part));
  if (present.kind != kMissing) return files_.Remove(record.file.path);
  ARROW_RETURN_NOT_OK(files_.Remove(Child(path_, kSuccess)));
  ARROW_RETURN_NOT_OK(MakeDurable(access, record.file.path));
  ARROW_RETURN_NOT_OK(Move(record, part));
  return MakeDurable(access, path_);
}

Result<bool> Target::HasParts() const {
  ARROW_ASSIGN_OR_RAISE(const auto entries, files_.List(path_));
  return std::ranges::any_of(
      entries, [](const FileInfo& entry) { return IsPartName(BaseName(entry.path)); });
}

Status Target::RemoveParts() const {
  ARROW_RETURN_NOT_OK(files_.Remove(Child(path_, kSuccess)));
  return RemovePartsBut({});
}

Status Target::RemovePartsBut(const std::set<std::string, std::less<>>& names) const {
  ARROW_ASSIGN_OR_RAISE(const auto entries, files_.List(path_));
  for (const FileInfo& entry : entries) {
    const std::string_view name = BaseName(entry.path);
    if (entry.kind == kFile && IsPartName(name) && !names.contains(name)) {
      ARROW_RETURN_NOT_OK(files_.Remove(entry.path));
    }
  }
  return Status::OK();
}

Status Target::MarkComplete() const {
  ARROW_ASSIGN_OR_RAISE(const auto marker, files_.Create(Child(path_, kSuccess)));
  return marker->Close();
}

Status Target::Discard(std::span<const std::string> staged) const {
  if (special_) return Status::OK();
  // A commit makes folders, so files may have been staged further up than they would be now.
  std::set<std::string> folders = {staging_folder_};
  for (const std::string& encoded : staged) {
    ARROW_ASSIGN_OR_RAISE(const Record record, Record::Decode(encoded));
    folders.insert(Parent(record.file.path));
  }
  Status outcome;
  for (const std::string& folder : folders) outcome &= Sweep(folder);
  return outcome;
}

Status Target::Sweep(const std::string& folder) const {
  ARROW_ASSIGN_OR_RAISE(const auto entries, files_.List(folder));
  Status outcome;
  for (const FileInfo& entry : entries) {
    const std::string_view name = BaseName(entry.path);
    if (!name.starts_with(prefix_)) continue;
    // A worker that was frozen while it swept may wake up after the job has started over.
    uint32_t run = 0;
    std::from_chars(name.data() + prefix_.size(), name.data() + name.size(), run);
    if (run <= run_) outcome &= files_.Remove(entry.path);
  }
  return outcome;
}

Result<std::unique_ptr<StagedFile>> StagedFile::Create(const std::string& path,
                                                       const Context& context) {
  ARROW_ASSIGN_OR_RAISE(Target target, Target::Find(path, context.job));
  auto file = std::make_unique<StagedFile>(std::move(target), context.attempt);
  auto sink = file->target_.files_.Create(file->path_);
  ARROW_RETURN_NOT_OK(file->Explain(sink.status()));
  file->sink_ = std::move(sink).ValueUnsafe();
  return file;
}

StagedFile::StagedFile(Target target, const std::string& attempt)
    : target_(std::move(target)),
      path_(target_.special_
                ? target_.path_
                : Child(target_.staging_folder_,
                        target_.prefix_ + std::to_string(target_.run_) + "-" + attempt)) {}

StagedFile::~StagedFile() {
  if (staged_ || target_.special_) return;
  sink_.reset();
  ARROW_UNUSED(target_.files_.Remove(path_));
}

Status StagedFile::Append(std::string_view bytes) { return Explain(sink_->Append(bytes)); }

Status StagedFile::Close() { return Explain(sink_->Close()); }

Status StagedFile::Stage(bool has_rows, Context& context) {
  ARROW_RETURN_NOT_OK(Close());
  if (target_.special_) return Status::OK();
  // The job's discard may have run already.
  ARROW_RETURN_NOT_OK(context.CheckCancelled());
  ARROW_ASSIGN_OR_RAISE(FileInfo file, target_.files_.Stat(path_));
  if (file.kind != kFile) {
    return Explain(Status::IOError(QuotePath(path_), " was removed meanwhile; run the job again"));
  }
  context.staged.push_back(Target::Record{context.task, has_rows, std::move(file)}.Encode());
  staged_ = true;
  return Status::OK();
}

Status StagedFile::Explain(const Status& status) const {
  if (status.ok() || target_.special_) return status;
  return Prefix("staging " + QuotePath(target_.path_), status);
}

}  // namespace tenon
