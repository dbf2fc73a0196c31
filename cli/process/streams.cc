#include "cli/process/streams.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <filesystem>
#include <utility>

#include "cli/process/console.h"
#include "runtime/base/names.h"
#include "runtime/pipeline/taps.h"
#include "runtime/plan/catalogue.h"

namespace tenon {
namespace {

namespace fs = std::filesystem;

constexpr const char* kInput = "standard input";
constexpr const char* kOutput = "standard output";

/// Gives 0, or the errno that stopped it.
int Copy(int from, int to) {
  std::string buffer(size_t{256} << 10, '\0');
  while (true) {
    const ssize_t size = read(from, buffer.data(), buffer.size());
    if (size == 0) return 0;
    if (size > 0) {
      const int error = WriteAll(to, {buffer.data(), static_cast<size_t>(size)});
      if (error != 0) return error;
    } else if (errno == EAGAIN) {
      pollfd more{from, POLLIN, 0};
      poll(&more, 1, -1);
    } else if (errno != EINTR) {
      return errno;
    }
  }
}

int CopyFile(const std::string& path, int to) {
  const int from = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (from < 0) return errno;
  const int error = Copy(from, to);
  close(from);
  return error;
}

}  // namespace

Streams::Streams(Limits& limits)
    : parent_(limits.spill_dir), allowed_(limits.allowed), on_signal_([this](int /*signal*/) {
        Remove();
        _exit(static_cast<int>(Exit::kInterrupted));
      }) {}

Status Streams::Attach(v1::Pipeline& pipeline) {
  if (IsStreaming(pipeline) && pipeline.checkpoint().path().empty()) {
    ARROW_ASSIGN_OR_RAISE(*pipeline.mutable_origin()->mutable_scratch_folder(),
                          Folder("a checkpoint"));
  }
  for (v1::Transform& transform : *pipeline.mutable_transforms()) {
    if (IsStandardOutput(transform.write_file().path())) {
      v1::WriteFile& write = *transform.mutable_write_file();
      ARROW_ASSIGN_OR_RAISE(*write.mutable_path(),
                            AddStandIn(kOutput, write.format().empty() ? ".csv" : ""));
    }
    if (!transform.has_read_file()) continue;
    for (std::string& path : *transform.mutable_read_file()->mutable_path()) {
      const std::string whole = fs::path(pipeline.origin().folder()) / path;
      std::error_code error;
      if (!IsStandardInput(path) && !fs::is_fifo(whole, error)) continue;
      if (!IsStandardInput(path)) {
        ARROW_RETURN_NOT_OK(Prefix(Label(pipeline, transform), allowed_.CheckPath(whole)));
      }
      const Result<std::string> file = Spool(IsStandardInput(path) ? kInput : whole);
      ARROW_RETURN_NOT_OK(Prefix(Label(pipeline, transform), file.status()));
      path = *file;
    }
  }
  return Status::OK();
}

Status Streams::CopyOut() const {
  for (const StandIn& stand_in : stand_ins_) {
    if (stand_in.name != kOutput) continue;
    const int error = CopyFile(stand_in.file, STDOUT_FILENO);
    unlink(stand_in.file.c_str());
    // A dry run, or a writer that keeps what is there, leaves no file.
    if (error != 0 && error != EPIPE && error != ENOENT) {
      return Status::IOError("cannot write to standard output: ", std::strerror(error));
    }
  }
  return Status::OK();
}

std::string Streams::OutputFile() const {
  return std::ranges::find(stand_ins_, kOutput, &StandIn::name)->file;
}

std::string Streams::Rename(std::string message) const {
  for (const auto& [name, file] : stand_ins_) {
    for (size_t at = 0; (at = message.find(file, at)) != std::string::npos; at += name.size()) {
      message.replace(at, file.size(), name);
    }
  }
  return message;
}

void Streams::Remove() {
  const std::scoped_lock lock(folder_mutex_);
  folder_ = nullptr;
}

Result<std::string> Streams::Folder(const std::string& name) {
  const std::scoped_lock lock(folder_mutex_);
  if (!folder_) {
    const Status made = ScratchFolder::Make(parent_).Value(&folder_);
    if (!made.ok()) {
      return Status::IOError("cannot hold ", name, " in ", Quote(parent_), ": ", made.message(),
                             "; choose another --spill-dir");
    }
    allowed_.AlsoAllow(folder_->path());
  }
  return folder_->path();
}

Result<std::string> Streams::AddStandIn(const std::string& name, const std::string& extension) {
  ARROW_ASSIGN_OR_RAISE(const std::string folder, Folder(name));
  std::string file = folder + "/" + std::to_string(stand_ins_.size()) + "-rows" + extension;
  stand_ins_.push_back({name, file});
  return file;
}

Result<std::string> Streams::Spool(const std::string& name) {
  const auto known = std::ranges::find(stand_ins_, name, &StandIn::name);
  if (known != stand_ins_.end()) return known->file;
  const std::string base = fs::path(name).filename();
  const size_t dot = base.find('.');
  ARROW_ASSIGN_OR_RAISE(std::string file,
                        AddStandIn(name, dot == std::string::npos ? ".csv" : base.substr(dot)));
  if (name == kInput && isatty(STDIN_FILENO) != 0)
    Say("reading rows from the terminal until Ctrl-D");
  const int to = open(file.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
  const int error = to < 0 ? errno : name == kInput ? Copy(STDIN_FILENO, to) : CopyFile(name, to);
  if (to >= 0) close(to);
  if (error == 0) return file;
  return Status::IOError("cannot copy ", name, " to ", Quote(parent_), ": ", std::strerror(error),
                         error == ENOSPC ? "; choose another --spill-dir" : "");
}

}  // namespace tenon
