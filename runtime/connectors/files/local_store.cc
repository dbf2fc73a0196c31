#include <arrow/io/file.h>
#include <fcntl.h>
#include <linux/limits.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>
#include <thread>
#include <tuple>

#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <system_error>
#include <utility>

#include "runtime/connectors/files/durable.h"
#include "runtime/connectors/files/store.h"

namespace tenon {
namespace {

namespace fs = std::filesystem;

const char* Remedy(int error) {
  switch (error) {
    case ENOSPC:
    case EDQUOT:
      return "; the disk is full, so free some space or write elsewhere";
    case EFBIG:
      return "; raise the limit on file size, or write a folder of parts";
    case EACCES:
    case EPERM:
    case EROFS:
      return "; check its permissions and its folder's, or use another path";
    case EMFILE:
      return "; raise the limit on open files";
    default:
      return "; check the path";
  }
}

bool IsAbsent(int error) { return error == ENOENT || error == ENOTDIR; }

/// These may lead to a regular file, but one that the shell has opened: never replace or empty it.
bool IsStandardStream(const std::string& path) {
  return path == "/dev/stdout" || path == "/dev/stderr" || path.starts_with("/dev/fd/") ||
         path.starts_with("/proc/self/fd/");
}

Status MakeParents(const std::string& path) {
  const fs::path parent = fs::path(path).parent_path();
  std::error_code error;
  fs::create_directories(parent, error);
  return error ? LocalFailure("make the folder", parent, error.value()) : Status::OK();
}

std::string VersionOf(const struct stat& facts) {
  return std::to_string(facts.st_ino) + "-" + std::to_string(facts.st_size) + "-" +
         std::to_string(facts.st_mtim.tv_sec) + "." + std::to_string(facts.st_mtim.tv_nsec);
}

/// Closes a file when it goes.
class Descriptor {
 public:
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() {
    if (number_ >= 0) close(number_);
  }

  int get() const { return number_; }

 private:
  const int number_;
};

/// Gives a file the owner, group, ACL and mode of another. Where the group or the ACL cannot be
/// given, the rights that went with them are left out. Some file systems have none to keep.
void CopyRights(const std::string& from, int to) {
  constexpr const char* kAcl = "system.posix_acl_access";
  constexpr auto kSameOwner = static_cast<uid_t>(-1);
  struct stat old{};
  if (stat(from.c_str(), &old) != 0 || !S_ISREG(old.st_mode)) return;
  fchmod(to, old.st_mode & S_IRWXU);
  const bool group = fchown(to, kSameOwner, old.st_gid) == 0;
  std::string acl(XATTR_SIZE_MAX, '\0');
  const ssize_t size = getxattr(from.c_str(), kAcl, acl.data(), acl.size());
  fremovexattr(to, kAcl);  // It may have inherited one.
  const bool shared = group && (size <= 0 || fsetxattr(to, kAcl, acl.data(), size, 0) == 0);
  fchmod(to, old.st_mode & (shared ? 0777 : 0707));
  std::ignore = fchown(to, old.st_uid, kSameOwner);
}

/// Gives false if another keeps the lock for that long. A file system may have no locks.
bool Lock(int descriptor, int seconds) {
  for (int tries = 0; tries < 100 * seconds; ++tries) {
    if (flock(descriptor, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK) return true;
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  return false;
}

/// Gives 0 or an errno, which is EEXIST if there is a file at `to`.
int RenameToNew(const std::string& from, const std::string& to) {
  if (renameat2(AT_FDCWD, from.c_str(), AT_FDCWD, to.c_str(), RENAME_NOREPLACE) == 0) return 0;
  if (errno != EINVAL) return errno;
  // NFS cannot, but has links; and what has neither cannot be guarded.
  if (link(from.c_str(), to.c_str()) == 0) return unlink(from.c_str()) == 0 ? 0 : errno;
  return errno != EEXIST && std::rename(from.c_str(), to.c_str()) == 0 ? 0 : errno;
}

/// For a file that is mounted by itself, and so cannot be renamed over.
Status Overwrite(const std::string& from, const std::string& to) {
  std::error_code error;
  fs::copy_file(from, to, fs::copy_options::overwrite_existing, error);
  if (error) return LocalFailure("replace", to, error.value());
  ARROW_RETURN_NOT_OK(MakeDurable(to));
  return LocalStore().Remove(from);
}

class LocalSink final : public FileSink {
 public:
  LocalSink(int descriptor, std::string path) : descriptor_(descriptor), path_(std::move(path)) {}
  LocalSink(const LocalSink&) = delete;
  LocalSink& operator=(const LocalSink&) = delete;
  ~LocalSink() override {
    if (descriptor_ >= 0) close(descriptor_);
  }

  Status Append(std::string_view bytes) override {
    while (!bytes.empty()) {
      const ssize_t written = write(descriptor_, bytes.data(), bytes.size());
      if (written < 0 && errno != EINTR) return LocalFailure("write", path_);
      if (written > 0) bytes.remove_prefix(written);
    }
    return Status::OK();
  }

  Status Close() override {
    return close(std::exchange(descriptor_, -1)) == 0 ? Status::OK() : LocalFailure("write", path_);
  }

 private:
  int descriptor_;
  std::string path_;
};

class Local final : public Store {
 public:
  Result<FileInfo> Stat(const std::string& path) override {
    using enum FileInfo::Kind;
    struct stat facts{};
    if (stat(path.c_str(), &facts) != 0) {
      if (IsAbsent(errno)) return FileInfo{path};
      return LocalFailure("look at", path);
    }
    const bool regular = S_ISREG(facts.st_mode) && !IsStandardStream(path);
    return FileInfo{path, regular ? kFile : (S_ISDIR(facts.st_mode) ? kFolder : kSpecial),
                    facts.st_size, facts.st_mtim.tv_sec * 1'000'000'000 + facts.st_mtim.tv_nsec,
                    regular ? VersionOf(facts) : ""};
  }

  Result<std::vector<FileInfo>> List(const std::string& folder) override {
    std::vector<FileInfo> entries;
    std::error_code error;
    for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
         entry.increment(error)) {
      // An entry that cannot be looked at is kept, so that whoever opens it learns why.
      entries.push_back(
          Stat(entry->path()).ValueOr(FileInfo{entry->path(), FileInfo::Kind::kFile}));
    }
    if (error && !IsAbsent(error.value())) return LocalFailure("list", folder, error.value());
    return entries;
  }

  Result<std::shared_ptr<arrow::io::RandomAccessFile>> Open(const std::string& path) override {
    ARROW_ASSIGN_OR_RAISE(const FileInfo info, Stat(path));
    if (info.kind == FileInfo::Kind::kFolder || info.kind == FileInfo::Kind::kSpecial) {
      return Status::Invalid(QuotePath(path), " is not a regular file; name one, or use \"-\"");
    }
    const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
    if (descriptor < 0) return LocalFailure("read", path);
    return arrow::io::ReadableFile::Open(descriptor);
  }

  Result<std::unique_ptr<FileSink>> Create(const std::string& path,
                                           const std::string& like) override {
    ARROW_RETURN_NOT_OK(MakeParents(path));
    const int mode = IsStandardStream(path) ? O_APPEND : O_CREAT | O_TRUNC;
    const bool copies = !like.empty() && access(like.c_str(), F_OK) == 0;
    const int descriptor = open(path.c_str(), O_WRONLY | O_CLOEXEC | mode, copies ? 0600 : 0666);
    if (descriptor < 0) return LocalFailure("write", path);
    if (copies) CopyRights(like, descriptor);
    return std::make_unique<LocalSink>(descriptor, path);
  }

  Status CheckWritable(const std::string& path) override {
    if (faccessat(AT_FDCWD, path.c_str(), W_OK, AT_EACCESS) == 0) return Status::OK();
    return LocalFailure("write to", path);
  }

  // Each writer locks the file that it replaces, so none comes between a look and a rename.
  Status Rename(const std::string& from, const std::string& to,
                const std::optional<std::string>& version) override {
    ARROW_RETURN_NOT_OK(MakeParents(to));
    if (version == "") {
      const int error = RenameToNew(from, to);
      return error == 0        ? Status::OK()
             : error == EEXIST ? Conflict(to)
                               : LocalFailure("replace", to, error);
    }
    const Descriptor old(open(to.c_str(), O_WRONLY | O_NONBLOCK | O_CLOEXEC));
    const bool locked = Lock(old.get(), /*seconds=*/version ? 30 : 1);
    if (version) {
      ARROW_ASSIGN_OR_RAISE(const FileInfo now, Stat(to));
      struct stat held{};
      const bool same = fstat(old.get(), &held) != 0 || VersionOf(held) == now.version;
      if (now.version != *version || !same) return Conflict(to);
      if (!locked)
        return Status::IOError("another writer keeps ", QuotePath(to), " locked; stop it");
    }
    CopyRights(to, Descriptor(open(from.c_str(), O_RDONLY | O_NOFOLLOW | O_CLOEXEC)).get());
    if (std::rename(from.c_str(), to.c_str()) == 0) return Status::OK();
    return errno == EBUSY ? Overwrite(from, to) : LocalFailure("replace", to);
  }

  Result<bool> CameFrom(const std::string& path, const FileInfo& origin) override {
    ARROW_ASSIGN_OR_RAISE(const FileInfo info, Stat(path));
    return info.size == origin.size && info.modified_nanos == origin.modified_nanos;
  }

  Status Remove(const std::string& path) override {
    if (std::remove(path.c_str()) == 0 || IsAbsent(errno)) return Status::OK();
    return LocalFailure("remove", path);
  }

  Result<std::string> Resolve(const std::string& path) override {
    constexpr int kMaxLinks = 40;
    fs::path at = path;
    for (int links = 0; links < kMaxLinks; ++links) {
      std::error_code error;
      // weakly_canonical leaves a link that leads nowhere as it is.
      const fs::path target = fs::read_symlink(at, error);
      if (!error) {
        at = at.parent_path() / target;
        continue;
      }
      at = fs::weakly_canonical(at, error);
      if (error) return LocalFailure("look at", path, error.value());
      return at.string();
    }
    return LocalFailure("look at", path, ELOOP);
  }

  Result<std::string> Holder(const std::string& mark) override {
    ARROW_ASSIGN_OR_RAISE(const std::vector<FileInfo> entries, List(mark));
    return entries.empty() ? "" : std::string(BaseName(entries[0].path));
  }

  Result<std::unique_ptr<FolderClaim>> Claim(const std::string& mark,
                                             const std::string& holder) override {
    return ClaimLocalFolder(mark, holder);
  }
};

}  // namespace

Status LocalFailure(const char* action, const std::string& path, int error) {
  return Status::IOError("cannot ", action, " ", QuotePath(path), ": ",
                         std::generic_category().message(error), Remedy(error));
}

Store& LocalStore() {
  static Local store;
  return store;
}

}  // namespace tenon
