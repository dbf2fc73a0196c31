#include "runtime/memory/spill.h"

#include <arrow/array/array_base.h>
#include <arrow/buffer.h>
#include <arrow/type.h>
#include <arrow/type_traits.h>
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <system_error>

#include "runtime/base/names.h"
#include "runtime/batch/frame.h"

namespace tenon {
namespace {

Status SpillError(const char* action, const std::string& folder) {
  const std::string cause = std::generic_category().message(errno);
  return Status::IOError("cannot ", action, " spilled rows in ", Quote(folder), ": ", cause,
                         "; give --spill-dir a writable folder with room, or raise --memory");
}

int OpenUnnamed(const std::string& folder) {
  std::error_code shows_in_open;
  std::filesystem::create_directories(folder, shows_in_open);
  const int unnamed = open(folder.c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
  if (unnamed >= 0) return unnamed;
  // Not every file system has unnamed files.
  std::string name = folder + "/tenon-spill-XXXXXX";
  const int named = mkostemp(name.data(), O_CLOEXEC);
  if (named >= 0) unlink(name.c_str());
  return named;
}

/// Numbers alone shrink too little for the time that LZ4 takes over them.
bool IsWorthCompressing(const Batch& batch) {
  return std::ranges::any_of(batch.columns, [](const Column& column) {
    if (!column) return false;
    // The extension type of a fixed width is the numeric.
    const bool extends = column->type_id() == arrow::Type::EXTENSION;
    return extends ? !arrow::is_fixed_width(column->type()->storage_id())
                   : !arrow::is_primitive(column->type_id());
  });
}

/// Repeats pread or pwrite until all of an extent has moved.
template <class Move, class Byte>
bool MoveAll(Move move, int descriptor, Byte* data, SpillFile::Extent extent) {
  for (int64_t done = 0; done < extent.size;) {
    const ssize_t moved = move(descriptor, data + done, extent.size - done, extent.offset + done);
    if (moved == 0) errno = EIO;
    if (moved <= 0 && errno != EINTR) return false;
    if (moved > 0) done += moved;
  }
  return true;
}

}  // namespace

SpillFile::~SpillFile() {
  if (descriptor_ >= 0) close(descriptor_);
  space_.used_ -= size_;
}

Result<SpillFile::Extent> SpillFile::Append(const Batch& batch) {
  if (descriptor_ < 0) descriptor_ = OpenUnnamed(space_.folder_);
  if (descriptor_ < 0) return SpillError("store", space_.folder_);
  ARROW_ASSIGN_OR_RAISE(auto frame, EncodeFrame(batch, IsWorthCompressing(batch)));
  const Extent extent{size_, frame->size()};
  if (space_.used_ + extent.size > space_.quota_) {
    return Status::IOError("spilled rows need more than the --spill-quota of ",
                           FormatBytes(space_.quota_), "; raise it, or raise --memory");
  }
  if (!MoveAll(pwrite, descriptor_, frame->data(), extent)) {
    return SpillError("store", space_.folder_);
  }
  size_ += extent.size;
  space_.used_ += extent.size;
  return extent;
}

Result<std::shared_ptr<arrow::Buffer>> SpillFile::ReadFrame(Extent extent) const {
  ARROW_ASSIGN_OR_RAISE(std::shared_ptr<arrow::Buffer> frame, arrow::AllocateBuffer(extent.size));
  if (!MoveAll(pread, descriptor_, frame->mutable_data(), extent)) {
    return SpillError("read", space_.folder_);
  }
  return frame;
}

Result<Batch> SpillFile::Read(Extent extent) const {
  ARROW_ASSIGN_OR_RAISE(auto frame, ReadFrame(extent));
  return DecodeFrame(frame);
}

Status SpilledRows::Append(const Batch& batch) {
  ARROW_ASSIGN_OR_RAISE(SpillFile::Extent extent, file_->Append(batch));
  extents_.push_back(extent);
  rows_ += batch.rows;
  bytes_ += batch.Bytes();
  return Status::OK();
}

}  // namespace tenon
