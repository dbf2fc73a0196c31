#include "runtime/base/scratch_folder.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <system_error>
#include <utility>

namespace tenon {
namespace {

namespace fs = std::filesystem;

constexpr const char* kPrefix = "tenon-scratch-";

/// A file that the folder's owner keeps locked.
constexpr const char* kOwner = ".owner";

/// Gives a descriptor that holds the file's lock, or -1.
int Lock(const fs::path& file, int flags) {
  const int descriptor = open(file.c_str(), O_RDWR | O_NOFOLLOW | O_CLOEXEC | flags, 0600);
  if (descriptor < 0 || flock(descriptor, LOCK_EX | LOCK_NB) == 0) return descriptor;
  close(descriptor);
  return -1;
}

bool IsOwnFolder(const fs::path& path) {
  struct stat facts = {};
  return lstat(path.c_str(), &facts) == 0 && S_ISDIR(facts.st_mode) && facts.st_uid == geteuid();
}

void RemoveAbandoned(const std::string& parent) {
  std::error_code error;
  for (fs::directory_iterator entry(parent, error), end; !error && entry != end;
       entry.increment(error)) {
    const fs::path& folder = entry->path();
    if (!folder.filename().string().starts_with(kPrefix) || !IsOwnFolder(folder)) continue;
    const int lock = Lock(folder / kOwner, 0);
    if (lock < 0) continue;
    close(lock);
    std::error_code ignored;
    fs::remove_all(folder, ignored);
  }
}

}  // namespace

Result<std::unique_ptr<ScratchFolder>> ScratchFolder::Make(const std::string& parent) {
  RemoveAbandoned(parent);
  std::string path = fs::path(parent) / (std::string(kPrefix) + "XXXXXX");
  if (mkdtemp(path.data()) == nullptr) {
    return Status::IOError(std::generic_category().message(errno));
  }
  return std::unique_ptr<ScratchFolder>(new ScratchFolder(std::move(path)));
}

bool ScratchFolder::Holds(std::string_view path) {
  const size_t start = path.rfind(std::string("/") + kPrefix);
  if (start == std::string_view::npos) return false;
  std::error_code error;
  return fs::exists(fs::path(path.substr(0, path.find('/', start + 1))) / kOwner, error);
}

// The file gets its name only once it is locked, so a folder in use never looks abandoned, not even
// on a file system that has no locks.
ScratchFolder::ScratchFolder(std::string path) : path_(std::move(path)) {
  const fs::path claim = fs::path(path_) / ".claim";
  lock_ = Lock(claim, O_CREAT);
  std::error_code ignored;
  if (lock_ >= 0) fs::rename(claim, fs::path(path_) / kOwner, ignored);
}

// NFS cannot remove a folder that holds an open file.
ScratchFolder::~ScratchFolder() {
  if (lock_ >= 0) close(lock_);
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

}  // namespace tenon
