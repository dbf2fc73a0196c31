#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "runtime/batch/packing.h"

namespace tenon {

/// A process's folder for rows that do not fit in memory. Thread-safe.
class SpillSpace {
 public:
  SpillSpace(std::string folder, int64_t quota) : folder_(std::move(folder)), quota_(quota) {}

  int64_t used() const { return used_; }

 private:
  friend class SpillFile;

  const std::string folder_;
  const int64_t quota_;
  std::atomic<int64_t> used_ = 0;
};

/// Frames in a file that has no name, so it goes with its process however that ends.
/// One thread appends; any may read what has been appended.
class SpillFile {
 public:
  struct Extent {
    int64_t offset = 0;
    int64_t size = 0;
  };

  explicit SpillFile(SpillSpace& space) : space_(space) {}
  SpillFile(const SpillFile&) = delete;
  SpillFile& operator=(const SpillFile&) = delete;
  ~SpillFile();

  Result<Extent> Append(const Batch& batch);
  Result<std::shared_ptr<arrow::Buffer>> ReadFrame(Extent extent) const;
  Result<Batch> Read(Extent extent) const;

  int64_t size() const { return size_; }

 private:
  SpillSpace& space_;
  int descriptor_ = -1;
  int64_t size_ = 0;
};

/// A sequence of batches in a spill file, which can be read any number of times.
class SpilledRows {
 public:
  /// Sequences may share a file if one thread appends to them all.
  explicit SpilledRows(std::shared_ptr<SpillFile> file) : file_(std::move(file)) {}

  Status Append(const Batch& batch);

  size_t batches() const { return extents_.size(); }
  Result<Batch> Read(size_t batch) const { return ReadPacked(batch).Map(Unpack); }
  Result<Batch> ReadPacked(size_t batch) const { return file_->Read(extents_[batch]); }

  /// Calls `Status use(Batch)` on each batch in turn, up to the first error.
  template <class Use>
  Status ForEach(const Use& use) const {
    for (size_t i = 0; i < batches(); ++i) {
      ARROW_ASSIGN_OR_RAISE(Batch batch, Read(i));
      ARROW_RETURN_NOT_OK(use(std::move(batch)));
    }
    return Status::OK();
  }

  int64_t rows() const { return rows_; }

  /// The rows' size in memory.
  int64_t bytes() const { return bytes_; }

 private:
  std::shared_ptr<SpillFile> file_;
  std::vector<SpillFile::Extent> extents_;
  int64_t rows_ = 0;
  int64_t bytes_ = 0;
};

}  // namespace tenon
