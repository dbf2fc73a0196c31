#include "runtime/batch/column_source.h"

#include <arrow/array/array_primitive.h>
#include <arrow/array/concatenate.h>
#include <arrow/array/util.h>
#include <arrow/buffer.h>
#include <arrow/compute/api_vector.h>
#include <arrow/util/bitmap_generate.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>

#include "runtime/base/copy_text.h"

namespace tenon {
namespace {

/// What kNoRow reads. Wider fixed types go the way of nested ones.
alignas(32) constexpr std::array<uint8_t, 64> kZeros = {};
constexpr std::array<int32_t, 2> kEmptyText = {0, 0};

constexpr size_t kPrefetchAhead = 24;
constexpr int64_t kCachedRows = 1 << 16;

constexpr size_t PartOf(RowId id) { return id >> 16; }

template <class Test>
Result<std::shared_ptr<arrow::Buffer>> MakeBits(std::span<const RowId> ids, Test test) {
  ARROW_ASSIGN_OR_RAISE(auto bits, arrow::AllocateBitmap(static_cast<int64_t>(ids.size())));
  const RowId* next = ids.data();
  arrow::internal::GenerateBitsUnrolled(bits->mutable_data(), 0, static_cast<int64_t>(ids.size()),
                                        [&]() -> bool { return test(*next++); });
  return bits;
}

Result<Column> TakeRows(const arrow::Array& array, const std::vector<uint32_t>& rows) {
  const arrow::UInt32Array indices(static_cast<int64_t>(rows.size()), arrow::Buffer::Wrap(rows));
  return arrow::compute::Take(array, indices);
}

}  // namespace

ColumnSource::ColumnSource(std::span<const Batch> batches, int column) {
  if (std::ranges::any_of(batches, [&](const Batch& batch) { return !batch.columns[column]; })) {
    return;
  }
  type_ = batches.front().columns[column]->type();
  const arrow::Type::type id = type_->storage_id();
  if (id == arrow::Type::NA) return;
  if (id == arrow::Type::BOOL) {
    layout_ = Layout::kBits;
  } else if (arrow::is_binary_like(id)) {
    layout_ = Layout::kBinary;
  } else if (arrow::is_fixed_width(id) && id != arrow::Type::DICTIONARY &&
             type_->byte_width() <= static_cast<int>(kZeros.size())) {
    layout_ = Layout::kFixed;
    width_ = type_->byte_width();
  } else {
    layout_ = Layout::kNested;
  }

  parts_.reserve(batches.size() + 1);
  parts_.push_back(
      {kZeros.data(), kEmptyText.data(), kZeros.data() + kZeros.size(), kZeros.data()});
  int64_t rows = 0;
  for (const Batch& batch : batches) {
    Part& part = parts_.emplace_back();
    part.array = batch.columns[column].get();
    rows += batch.rows;
    if (layout_ == Layout::kNested || batch.rows == 0) continue;
    const arrow::ArrayData& data = *part.array->data();
    part.bit_offset = data.offset;
    if (part.array->null_count() > 0) {
      part.validity = data.buffers[0]->data();
      has_nulls_ = true;
    }
    if (layout_ != Layout::kBinary) {
      part.values = data.buffers[1]->data() + data.offset * width_;
      continue;
    }
    part.offsets = data.GetValues<int32_t>(1);
    const bool has_text = data.buffers[2] && data.buffers[2]->size() > 0;
    part.values = has_text ? data.buffers[2]->data() : kZeros.data();
    part.values_end = part.values + (has_text ? data.buffers[2]->capacity() : 0);
  }
  beyond_cache_ = rows > kCachedRows;
}

Result<Column> ColumnSource::Gather(std::span<const RowId> ids) const {
  const auto rows = static_cast<int64_t>(ids.size());
  if (layout_ == Layout::kNulls || rows == 0) return Nulls(type_, rows);
  if (layout_ == Layout::kNested) return GatherNested(ids);

  std::vector<BufferPtr> buffers(2);
  ARROW_ASSIGN_OR_RAISE(buffers[0], GatherValidity(ids));
  if (layout_ == Layout::kBinary) {
    ARROW_RETURN_NOT_OK(GatherBinary(ids, buffers));
  } else {
    ARROW_ASSIGN_OR_RAISE(buffers[1], GatherFixed(ids));
  }
  const int64_t nulls = buffers[0] ? arrow::kUnknownNullCount : 0;
  return arrow::MakeArray(arrow::ArrayData::Make(type_, rows, std::move(buffers), nulls));
}

Result<ColumnSource::BufferPtr> ColumnSource::GatherValidity(std::span<const RowId> ids) const {
  if (has_nulls_) {
    return MakeBits(ids, [this](RowId id) {
      const Part& part = parts_[PartOf(id)];
      return !part.validity || arrow::bit_util::GetBit(part.validity, part.bit_offset + RowOf(id));
    });
  }
  // Unlike a search, this loop is vectorised.
  uint32_t misses = 0;
  for (RowId id : ids) misses += static_cast<uint32_t>(id == kNoRow);
  if (misses == 0) return BufferPtr();
  return MakeBits(ids, [](RowId id) { return id != kNoRow; });
}

template <int kWidth>
void ColumnSource::CopyFixed(std::span<const RowId> ids, uint8_t* out) const {
  const size_t width = kWidth > 0 ? kWidth : width_;
  const Part* parts = parts_.data();
  auto address = [&](size_t i) { return parts[PartOf(ids[i])].values + RowOf(ids[i]) * width; };
  size_t i = 0;
  if (parts_.size() == 2) {
    // One batch, as a join's streamed side always is. kNoRow gets any value, and is NULL.
    const uint8_t* values = parts[1].values != nullptr ? parts[1].values : kZeros.data();
    auto copy = [&](size_t at) {
      std::memcpy(out + at * width, values + RowOf(ids[at]) * width, width);
    };
    for (; i + 4 <= ids.size(); i += 4) {
      copy(i);
      copy(i + 1);
      copy(i + 2);
      copy(i + 3);
    }
  } else if (beyond_cache_) {
    for (; i + kPrefetchAhead < ids.size(); ++i) {
      __builtin_prefetch(address(i + kPrefetchAhead));
      std::memcpy(out + i * width, address(i), width);
    }
  }
  for (; i < ids.size(); ++i) std::memcpy(out + i * width, address(i), width);
}

Result<ColumnSource::BufferPtr> ColumnSource::GatherFixed(std::span<const RowId> ids) const {
  if (layout_ == Layout::kBits) {
    return MakeBits(ids, [this](RowId id) {
      const Part& part = parts_[PartOf(id)];
      return arrow::bit_util::GetBit(part.values, part.bit_offset + RowOf(id));
    });
  }
  ARROW_ASSIGN_OR_RAISE(BufferPtr values,
                        arrow::AllocateBuffer(static_cast<int64_t>(ids.size()) * width_));
  uint8_t* out = values->mutable_data();
  switch (width_) {
    case 4:
      CopyFixed<4>(ids, out);
      break;
    case 8:
      CopyFixed<8>(ids, out);
      break;
    case 16:
      CopyFixed<16>(ids, out);
      break;
    default:
      CopyFixed<0>(ids, out);
  }
  return values;
}

Status ColumnSource::GatherBinary(std::span<const RowId> ids,
                                  std::vector<BufferPtr>& buffers) const {
  const size_t rows = ids.size();
  const Part* parts = parts_.data();
  ARROW_ASSIGN_OR_RAISE(buffers[1], arrow::AllocateBuffer(4 * static_cast<int64_t>(rows + 1)));
  auto* offsets = buffers[1]->mutable_data_as<int32_t>();
  const auto starts = std::make_unique_for_overwrite<const uint8_t*[]>(rows);
  const size_t prefetched = beyond_cache_ && rows > kPrefetchAhead ? rows - kPrefetchAhead : 0;

  int64_t total = 0;
  offsets[0] = 0;
  for (size_t i = 0; i < rows; ++i) {
    if (i < prefetched) {
      const RowId ahead = ids[i + kPrefetchAhead];
      __builtin_prefetch(parts[PartOf(ahead)].offsets + RowOf(ahead));
    }
    const Part& part = parts[PartOf(ids[i])];
    const int32_t* bounds = part.offsets + RowOf(ids[i]);
    starts[i] = part.values + bounds[0];
    total += bounds[1] - bounds[0];
    offsets[i + 1] = static_cast<int32_t>(total);
  }
  if (total > INT32_MAX) return Status::CapacityError("one batch would hold over 2 GiB of text");

  ARROW_ASSIGN_OR_RAISE(auto text, arrow::AllocateResizableBuffer(total + kShortCopy));
  uint8_t* out = text->mutable_data();
  for (size_t i = 0; i < rows; ++i) {
    if (i < prefetched) __builtin_prefetch(starts[i + kPrefetchAhead]);
    const bool padded = parts[PartOf(ids[i])].values_end - starts[i] >= kShortCopy;
    CopyText(out + offsets[i], starts[i], offsets[i + 1] - offsets[i], padded);
  }
  buffers.push_back(std::move(text));
  return Status::OK();
}

/// Takes each batch's rows with Arrow's kernel, then puts them in the order asked for.
Result<Column> ColumnSource::GatherNested(std::span<const RowId> ids) const {
  std::vector<uint32_t> order(ids.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](uint32_t i) { return ids[i]; });

  arrow::ArrayVector pieces;
  std::vector<uint32_t> places(ids.size());
  for (size_t i = 0; i < order.size();) {
    const size_t part = PartOf(ids[order[i]]);
    std::vector<uint32_t> rows;
    for (; i < order.size() && PartOf(ids[order[i]]) == part; ++i) {
      places[order[i]] = i;
      rows.push_back(RowOf(ids[order[i]]));
    }
    ARROW_ASSIGN_OR_RAISE(pieces.emplace_back(),
                          part == 0 ? Nulls(type_, static_cast<int64_t>(rows.size()))
                                    : TakeRows(*parts_[part].array, rows));
  }
  ARROW_ASSIGN_OR_RAISE(Column sorted, arrow::Concatenate(pieces));
  return TakeRows(*sorted, places);
}

int64_t ColumnSource::Widest() const {
  if (layout_ != Layout::kBinary && layout_ != Layout::kNested) return width_;
  int64_t widest = 0;
  for (const Part& part : parts_) {
    const int64_t rows = part.array ? part.array->length() : 0;
    if (rows == 0) continue;
    if (layout_ == Layout::kNested) {
      const Batch alone{rows, {arrow::MakeArray(part.array->data())}};
      widest = std::max(widest, alone.Bytes() / rows + 1);
      continue;
    }
    int32_t longest = 0;
    for (int64_t i = 0; i < rows; ++i) {
      longest = std::max(longest, part.offsets[i + 1] - part.offsets[i]);
    }
    widest = std::max(widest, int64_t{4} + longest);
  }
  return widest;
}

int64_t ColumnSource::Width(RowId id) const {
  if (layout_ == Layout::kNested && id != kNoRow) {
    return Batch{1, {parts_[PartOf(id)].array->Slice(static_cast<int64_t>(RowOf(id)), 1)}}.Bytes();
  }
  if (layout_ != Layout::kBinary) return width_;
  const int32_t* bounds = parts_[PartOf(id)].offsets + RowOf(id);
  return int64_t{4} + bounds[1] - bounds[0];
}

}  // namespace tenon
