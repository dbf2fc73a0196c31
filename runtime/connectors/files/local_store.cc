#include <arrow/io/file.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <system_error>
#include <utility>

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

Status Failure(const char* action, const std::string& path, int error = errno) {
  return Status::IOError("cannot ", action, " ", QuotePath(path), ": ",
                         std::generic_category().message(error), Remedy(error));
}

bool IsAbsent(int error) { return error == ENOENT || error == ENOTDIR; }

/// These may lead to a regular file, but one that the shell has opened: never replace or empty it.
bool IsStandardStream(const std::string& path) {
  return path == "/dev/stdout" || path == "/dev/stderr";
}

Status MakeParents(const std::string& path) {
  const fs::path parent = fs::path(path).parent_path();
  std::error_code error;
  fs::create_directories(parent, error);
  return error ? Failure("make the folder", parent, error.value()) : Status::OK();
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
      if (written < 0 && errno != EINTR) return Failure("write", path_);
      if (written > 0) bytes.remove_prefix(written);
    }
    return Status::OK();
  }

  Status Close() override {
    return close(std::exchange(descriptor_, -1)) == 0 ? Status::OK() : Failure("write", path_);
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
      return Failure("look at", path);
    }
    const bool regular = S_ISREG(facts.st_mode) && !IsStandardStream(path);
    return FileInfo{path, regular ? kFile : (S_ISDIR(facts.st_mode) ? kFolder : kSpecial),
                    facts.st_size, facts.st_mtim.tv_sec * 1'000'000'000 + facts.st_mtim.tv_nsec};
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
    if (error && !IsAbsent(error.value())) return Failure("list", folder, error.value());
    return entries;
  }

  Result<std::shared_ptr<arrow::io::RandomAccessFile>> Open(const std::string& path) override {
    ARROW_ASSIGN_OR_RAISE(const FileInfo info, Stat(path));
    if (info.kind == FileInfo::Kind::kFolder || info.kind == FileInfo::Kind::kSpecial) {
      return Status::Invalid(QuotePath(path), " is not a regular file; name one, or use \"-\"");
    }
    const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
    if (descriptor < 0) return Failure("read", path);
    return arrow::io::ReadableFile::Open(descriptor);
  }

  Result<std::unique_ptr<FileSink>> Create(const std::string& path) override {
    ARROW_RETURN_NOT_OK(MakeParents(path));
    const int mode = IsStandardStream(path) ? O_APPEND : O_CREAT | O_TRUNC;
    const int descriptor = open(path.c_str(), O_WRONLY | O_CLOEXEC | mode, 0666);
    if (descriptor < 0) return Failure("write", path);
    return std::make_unique<LocalSink>(descriptor, path);
  }

  Status CheckWritable(const std::string& path) override {
    if (faccessat(AT_FDCWD, path.c_str(), W_OK, AT_EACCESS) == 0) return Status::OK();
    return Failure("write to", path);
  }

  Status Rename(const std::string& from, const std::string& to) override {
    ARROW_RETURN_NOT_OK(MakeParents(to));
    // Some file systems have no permissions to keep, so a refusal is no error.
    if (struct stat old{}; stat(to.c_str(), &old) == 0) chmod(from.c_str(), old.st_mode & 0777);
    return std::rename(from.c_str(), to.c_str()) == 0 ? Status::OK() : Failure("replace", to);
  }

  Status Remove(const std::string& path) override {
    if (std::remove(path.c_str()) == 0 || IsAbsent(errno)) return Status::OK();
    return Failure("remove", path);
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
      if (error) return Failure("look at", path, error.value());
      return at.string();
    }
    return Failure("look at", path, ELOOP);
  }
};

}  // namespace

Store& LocalStore() {
  static Local store;
  return store;
}

}  // namespace tenon
