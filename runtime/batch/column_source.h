#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "runtime/batch/gather.h"

namespace tenon {

/// One column of many batches, as raw pointers for gathering. The batches must outlive it.
class ColumnSource {
 public:
  ColumnSource(std::span<const Batch> batches, int column);

  /// Whether every batch holds the column.
  bool present() const { return type_ != nullptr; }

  /// Requires present().
  Result<Column> Gather(std::span<const RowId> ids) const;

  /// The size of the largest value, and of one; for nested types, an estimate.
  int64_t Widest() const;
  int64_t Width(RowId id) const;

 private:
  enum class Layout { kNulls, kBits, kFixed, kBinary, kNested };

  /// One batch's buffers. The first part stands for kNoRow.
  struct Part {
    const uint8_t* values = nullptr;
    const int32_t* offsets = nullptr;
    const uint8_t* values_end = nullptr;
    const uint8_t* validity = nullptr;
    int64_t bit_offset = 0;
    const arrow::Array* array = nullptr;
  };

  using BufferPtr = std::shared_ptr<arrow::Buffer>;

  template <int kWidth>
  void CopyFixed(std::span<const RowId> ids, uint8_t* out) const;
  Result<BufferPtr> GatherValidity(std::span<const RowId> ids) const;
  Result<BufferPtr> GatherFixed(std::span<const RowId> ids) const;
  Status GatherBinary(std::span<const RowId> ids, std::vector<BufferPtr>& buffers) const;
  Result<Column> GatherNested(std::span<const RowId> ids) const;

  TypePtr type_;
  Layout layout_ = Layout::kNulls;
  int width_ = 0;
  bool has_nulls_ = false;
  bool beyond_cache_ = false;
  std::vector<Part> parts_;
};

}  // namespace tenon
