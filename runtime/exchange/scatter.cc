#include "runtime/exchange/scatter.h"

#include <arrow/array/array_base.h>
#include <arrow/array/util.h>
#include <arrow/buffer.h>
#include <arrow/type_traits.h>
#include <arrow/util/bit_util.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "runtime/base/copy_text.h"
#include "runtime/batch/column_source.h"

namespace tenon {
namespace {

class Scatterer {
 public:
  Scatterer(std::span<const Batch> batches, int column, const Destinations& to)
      : batches_(batches), column_(column), to_(to), buffers_(to.rows.size(), {nullptr}) {}

  Result<std::vector<Column>> Run() {
    const TypePtr& type = Values(0).type();
    const arrow::Type::type id = type->storage_id();
    const bool flat = arrow::is_fixed_width(id) && !arrow::is_dictionary(id);
    const int width = flat ? type->byte_width() : 0;
    if (arrow::is_binary_like(id)) {
      ARROW_RETURN_NOT_OK(DealTexts());
    } else if (width == 4 || width == 8 || width == 16) {
      ARROW_RETURN_NOT_OK(width == 4   ? DealFixed<4>()
                          : width == 8 ? DealFixed<8>()
                                       : DealFixed<16>());
    } else {
      return GatherPieces();
    }
    ARROW_RETURN_NOT_OK(DealValidity());
    std::vector<Column> pieces;
    pieces.reserve(buffers_.size());
    for (size_t piece = 0; piece < buffers_.size(); ++piece) {
      pieces.push_back(arrow::MakeArray(
          arrow::ArrayData::Make(type, to_.rows[piece], std::move(buffers_[piece]))));
    }
    return pieces;
  }

 private:
  const arrow::Array& Values(size_t batch) const { return *batches_[batch].columns[column_]; }

  /// Gives each piece one more buffer, and says where they start.
  template <class T, class Count>
  Result<std::vector<T*>> AddBuffers(Count count_of) {
    std::vector<T*> starts;
    for (size_t piece = 0; piece < buffers_.size(); ++piece) {
      ARROW_ASSIGN_OR_RAISE(auto buffer, arrow::AllocateBuffer(count_of(piece) * sizeof(T)));
      starts.push_back(buffer->template mutable_data_as<T>());
      buffers_[piece].push_back(std::move(buffer));
    }
    return starts;
  }

  template <int kWidth>
  Status DealFixed() {
    ARROW_ASSIGN_OR_RAISE(std::vector<char*> cursors,
                          AddBuffers<char>([&](size_t piece) { return to_.rows[piece] * kWidth; }));
    char** const next = cursors.data();
    for (size_t batch = 0; batch < batches_.size(); ++batch) {
      const arrow::ArrayData& data = *Values(batch).data();
      const char* value = data.GetValues<char>(1, data.offset * kWidth);
      for (const uint16_t piece : to_.pieces[batch]) {
        std::memcpy(std::exchange(next[piece], next[piece] + kWidth), value, kWidth);
        value += kWidth;
      }
    }
    return Status::OK();
  }

  /// Fills in the offsets, and gives the size of each piece's text.
  Result<std::vector<int64_t>> DealOffsets() {
    ARROW_ASSIGN_OR_RAISE(std::vector<int32_t*> cursors,
                          AddBuffers<int32_t>([&](size_t piece) { return to_.rows[piece] + 1; }));
    for (int32_t* first : cursors) *first = 0;
    std::vector<int64_t> sizes(cursors.size());
    for (size_t batch = 0; batch < batches_.size(); ++batch) {
      const auto* bounds = Values(batch).data()->GetValues<int32_t>(1);
      for (const uint16_t piece : to_.pieces[batch]) {
        sizes[piece] += bounds[1] - bounds[0];
        *++cursors[piece] = static_cast<int32_t>(sizes[piece]);
        ++bounds;
      }
    }
    if (std::ranges::max(sizes) <= INT32_MAX) return sizes;
    return Status::CapacityError("one batch would hold over 2 GiB of text");
  }

  Status DealTexts() {
    ARROW_ASSIGN_OR_RAISE(const std::vector<int64_t> sizes, DealOffsets());
    ARROW_ASSIGN_OR_RAISE(std::vector<char*> cursors, AddBuffers<char>([&](size_t piece) {
                            return sizes[piece] + kShortCopy;
                          }));
    char** const next = cursors.data();
    for (size_t batch = 0; batch < batches_.size(); ++batch) {
      const arrow::ArrayData& data = *Values(batch).data();
      if (!data.buffers[2] || data.buffers[2]->size() == 0) continue;
      const auto* bounds = data.GetValues<int32_t>(1);
      const char* text = data.buffers[2]->data_as<char>();
      const int64_t last_padded = data.buffers[2]->size() - kShortCopy;
      for (const uint16_t piece : to_.pieces[batch]) {
        const int32_t start = *bounds++;
        const int32_t size = *bounds - start;
        char* const out = std::exchange(next[piece], next[piece] + size);
        CopyText(out, text + start, size, start <= last_padded);
      }
    }
    // The padding may be sent or spilled, and must not carry what the memory held before.
    for (char* end : cursors) std::memset(end, 0, kShortCopy);
    return Status::OK();
  }

  Status DealValidity() {
    auto has_nulls = [&](const Batch& batch) { return batch.columns[column_]->null_count() > 0; };
    if (std::ranges::none_of(batches_, has_nulls)) return Status::OK();
    std::vector<uint8_t*> bits;
    for (size_t piece = 0; piece < buffers_.size(); ++piece) {
      ARROW_ASSIGN_OR_RAISE(buffers_[piece][0], arrow::AllocateEmptyBitmap(to_.rows[piece]));
      bits.push_back(buffers_[piece][0]->mutable_data());
    }
    std::vector<uint32_t> filled(buffers_.size());
    for (size_t batch = 0; batch < batches_.size(); ++batch) {
      const uint8_t* valid = Values(batch).null_bitmap_data();
      int64_t row = Values(batch).offset();
      for (const uint16_t piece : to_.pieces[batch]) {
        const int bit = valid == nullptr || arrow::bit_util::GetBit(valid, row++);
        const uint32_t place = filled[piece]++;
        bits[piece][place / 8] |= bit << place % 8;
      }
    }
    return Status::OK();
  }

  Result<std::vector<Column>> GatherPieces() const {
    std::vector<std::vector<RowId>> ids(to_.rows.size());
    for (size_t batch = 0; batch < batches_.size(); ++batch) {
      RowId id = MakeRowId(batch, 0);
      for (const uint16_t piece : to_.pieces[batch]) ids[piece].push_back(id++);
    }
    const ColumnSource source(batches_, column_);
    std::vector<Column> pieces(ids.size());
    for (size_t piece = 0; piece < ids.size(); ++piece) {
      ARROW_ASSIGN_OR_RAISE(pieces[piece], source.Gather(ids[piece]));
    }
    return pieces;
  }

  const std::span<const Batch> batches_;
  const int column_;
  const Destinations& to_;
  std::vector<arrow::BufferVector> buffers_;
};

}  // namespace

Result<std::vector<Column>> Scatter(std::span<const Batch> batches, int column,
                                    const Destinations& to) {
  return Scatterer(batches, column, to).Run();
}

}  // namespace tenon
