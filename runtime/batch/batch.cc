#include "runtime/batch/batch.h"

#include <arrow/array/array_base.h>
#include <arrow/array/concatenate.h>
#include <arrow/array/util.h>
#include <arrow/type_traits.h>
#include <arrow/util/byte_size.h>

#include <algorithm>

namespace tenon {
namespace {

int64_t ValueBytes(const arrow::ArrayData& data) {
  const arrow::Type::type id = data.type->storage_id();
  if (data.length == 0 || id == arrow::Type::NA) return 0;
  const int64_t validity = data.MayHaveNulls() ? data.length / 8 + 1 : 0;
  if (arrow::is_binary_like(id)) {
    const auto* offsets = data.GetValues<int32_t>(1);
    return validity + 4 * data.length + offsets[data.length] - offsets[0];
  }
  if (arrow::is_fixed_width(id)) return validity + (data.length * data.type->bit_width() + 7) / 8;
  const Result<int64_t> referenced = arrow::util::ReferencedBufferSize(data);
  return referenced.ok() ? *referenced : arrow::util::TotalBufferSize(data);
}

void ListAllocations(const arrow::ArrayData& data, std::vector<const arrow::Buffer*>& found) {
  for (const auto& buffer : data.buffers) {
    const arrow::Buffer* whole = buffer.get();
    if (whole == nullptr) continue;
    while (whole->parent()) whole = whole->parent().get();
    found.push_back(whole);
  }
  for (const auto& child : data.child_data) ListAllocations(*child, found);
  if (data.dictionary) ListAllocations(*data.dictionary, found);
}

/// What Arrow's objects and the allocator's padding add to each column.
constexpr int64_t kColumnOverhead = 384;

}  // namespace

Batch Batch::Slice(int64_t offset, int64_t length) const {
  if (offset == 0 && length == rows) return *this;
  Batch slice{length, columns};
  for (Column& column : slice.columns) {
    if (column) column = column->Slice(offset, length);
  }
  return slice;
}

Batch Batch::Keep(const ColumnSet& kept) const {
  Batch batch = *this;
  for (size_t i = 0; i < std::min(kept.size(), columns.size()); ++i) {
    if (!kept[i]) batch.columns[i] = nullptr;
  }
  return batch;
}

int64_t Batch::Bytes() const {
  int64_t bytes = 0;
  for (const Column& column : columns) {
    if (column) bytes += ValueBytes(*column->data());
  }
  return bytes;
}

int64_t Batch::Footprint() const {
  int64_t bytes = 0;
  std::vector<const arrow::Buffer*> allocations;
  for (const Column& column : columns) {
    if (!column) continue;
    ListAllocations(*column->data(), allocations);
    bytes += kColumnOverhead;
  }
  std::ranges::sort(allocations);
  allocations.erase(std::ranges::unique(allocations).begin(), allocations.end());
  for (const arrow::Buffer* whole : allocations) bytes += whole->capacity();
  return bytes;
}

Result<Batch> Compact(Batch batch) {
  const int64_t needed =
      batch.Bytes() + 2 * kColumnOverhead * static_cast<int64_t>(batch.columns.size());
  if (batch.Footprint() <= needed + needed / 2) return batch;
  return Concatenate({std::move(batch)});
}

Result<Batch> Concatenate(const std::vector<Batch>& batches) {
  Batch whole{0, batches.front().columns};
  for (const Batch& batch : batches) whole.rows += batch.rows;
  arrow::ArrayVector pieces;
  for (size_t i = 0; i < whole.columns.size(); ++i) {
    pieces.clear();
    for (const Batch& batch : batches) {
      if (batch.columns[i]) pieces.push_back(batch.columns[i]);
    }
    whole.columns[i] = nullptr;
    // A column that some batch lacks is one that nothing needs.
    if (pieces.size() < batches.size()) continue;
    ARROW_ASSIGN_OR_RAISE(whole.columns[i], arrow::Concatenate(pieces));
  }
  return whole;
}

Result<Column> Nulls(const TypePtr& type, int64_t rows) {
  return arrow::MakeArrayOfNull(type, rows);
}

}  // namespace tenon
