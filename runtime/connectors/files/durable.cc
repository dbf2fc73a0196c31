#include "runtime/connectors/files/durable.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "runtime/base/scratch_folder.h"
#include "runtime/connectors/files/filesystem.h"

namespace tenon {

Status MakeDurable(const Access& access, std::string_view path) {
  ARROW_ASSIGN_OR_RAISE(const std::string whole, access.Path(path));
  return MakeDurable(whole);
}

Status MakeDurable(const std::string& path) {
  if (IsRemote(path) || ScratchFolder::Holds(path)) return Status::OK();
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0 && errno == EACCES) {
    sync();  // A drop box may be written and not read.
    return Status::OK();
  }
  const int error = descriptor < 0 || fsync(descriptor) != 0 ? errno : 0;
  if (descriptor >= 0) close(descriptor);
  // Some network file systems cannot sync a folder, and have no need to.
  if (error == 0 || error == EINVAL) return Status::OK();
  return Status::IOError("cannot write ", QuotePath(path), ": ",
                         std::generic_category().message(error), "; check its disk");
}

void StartDurable(const Access& access, std::string_view path) {
  if (IsRemote(path) || ScratchFolder::Holds(path)) return;
  const int descriptor = open(access.Path(path).ValueOr("").c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return;
  sync_file_range(descriptor, 0, 0, SYNC_FILE_RANGE_WRITE);
  close(descriptor);
}

}  // namespace tenon
