#pragma once

#include <arrow/array/array_base.h>
#include <arrow/buffer.h>
#include <arrow/util/bit_util.h>

#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "runtime/batch/batch.h"

namespace tenon {

/// Reading and making columns in plain loops, as casts and expressions do.

using BufferPtr = std::shared_ptr<arrow::Buffer>;

/// Reads a column's values, which for a NULL are arbitrary. The column must outlive it.
template <class T>
class Values {
 public:
  explicit Values(const arrow::Array& column)
      : bytes_(column.data()->GetValues<char>(1, column.offset() * sizeof(T))) {}

  T operator[](int64_t row) const {
    T value;  // A file's buffers need not be aligned for 128 bits.
    std::memcpy(&value, bytes_ + row * sizeof(T), sizeof(T));
    return value;
  }

 private:
  const char* bytes_;
};

template <>
class Values<bool> {
 public:
  explicit Values(const arrow::Array& column)
      : bits_(column.data()->GetValues<uint8_t>(1, 0)), offset_(column.offset()) {}

  bool operator[](int64_t row) const { return arrow::bit_util::GetBit(bits_, offset_ + row); }

 private:
  const uint8_t* bits_;
  int64_t offset_;
};

/// For string and binary columns with 32-bit offsets.
template <>
class Values<std::string_view> {
 public:
  explicit Values(const arrow::Array& column)
      : offsets_(column.data()->GetValues<int32_t>(1)),
        bytes_(column.data()->GetValues<char>(2, 0)) {}

  std::string_view operator[](int64_t row) const {
    return {bytes_ + offsets_[row], static_cast<size_t>(offsets_[row + 1] - offsets_[row])};
  }

 private:
  const int32_t* offsets_;
  const char* bytes_;
};

/// Which rows of a new column are not NULL. At first, all.
class Validity {
 public:
  explicit Validity(int64_t rows) : rows_(rows) {}

  /// NULL where `column` is.
  explicit Validity(const arrow::Array& column) : rows_(column.length()) { Intersect(column); }

  int64_t rows() const { return rows_; }
  bool operator[](int64_t row) const {
    return bits_.empty() || arrow::bit_util::GetBit(bits_.data(), row);
  }

  void SetNull(int64_t row);

  /// Also NULL where `column` is.
  void Intersect(const arrow::Array& column);

  /// Gives the column that has this validity and these further buffers.
  Column Finish(const TypePtr& type, std::vector<BufferPtr> buffers) &&;

 private:
  void Materialize();

  int64_t rows_;
  std::vector<uint8_t> bits_;
};

/// Gives a fixed-width or boolean column of `value(row)`, which is called for NULL rows too. It
/// gives a T, or a std::optional<T> in which nothing is NULL.
template <class T, class Value>
Result<Column> MakeColumn(const TypePtr& type, Validity validity, Value value) {
  const int64_t rows = validity.rows();
  const auto get = [&](int64_t row) -> T {
    if constexpr (std::is_same_v<decltype(value(row)), std::optional<T>>) {
      if (const std::optional<T> found = value(row)) return *found;
      validity.SetNull(row);
      return T{};
    } else {
      return value(row);
    }
  };
  constexpr bool kBits = std::is_same_v<T, bool>;
  ARROW_ASSIGN_OR_RAISE(BufferPtr buffer,
                        arrow::AllocateBuffer(kBits ? (rows + 7) / 8 : rows * sizeof(T)));
  if constexpr (kBits) {
    uint8_t* out = buffer->mutable_data();
    for (int64_t start = 0; start < rows; start += 8) {
      const int count = rows - start < 8 ? rows - start : 8;
      unsigned byte = 0;
      for (int bit = 0; bit < count; ++bit) byte |= static_cast<unsigned>(get(start + bit)) << bit;
      *out++ = byte;
    }
  } else {
    T* out = buffer->mutable_data_as<T>();
    for (int64_t row = 0; row < rows; ++row) out[row] = get(row);
  }
  return std::move(validity).Finish(type, {std::move(buffer)});
}

/// Gives `map` of each value of a column, as MakeColumn does.
template <class From, class To, class Map>
Result<Column> MapColumn(const arrow::Array& column, const TypePtr& type, Map map) {
  return MakeColumn<To>(type, Validity(column), [values = Values<From>(column), &map](int64_t row) {
    return map(values[row]);
  });
}

Status TooMuchText();

/// Gives a string or binary column. `append(row, text)` adds each value that is not NULL to `text`.
template <class Append>
Result<Column> MakeTextColumn(const TypePtr& type, Validity validity, Append append) {
  const int64_t rows = validity.rows();
  ARROW_ASSIGN_OR_RAISE(BufferPtr offsets, arrow::AllocateBuffer((rows + 1) * sizeof(int32_t)));
  int32_t* ends = offsets->mutable_data_as<int32_t>();
  *ends++ = 0;
  std::string text;
  for (int64_t row = 0; row < rows; ++row) {
    if (validity[row]) append(row, text);
    if (text.size() > INT32_MAX) return TooMuchText();
    ends[row] = static_cast<int32_t>(text.size());
  }
  return std::move(validity).Finish(
      type, {std::move(offsets), arrow::Buffer::FromString(std::move(text))});
}

/// Gives the same bytes as another type with the same layout.
Column Retype(const arrow::Array& column, const TypePtr& type);

/// Gives a column as its CarriedType, and an extension type but numeric as what stores it.
Result<Column> Plain(const Column& column);

/// A row of one of several columns.
struct Pick {
  static constexpr uint32_t kNull = UINT32_MAX;

  uint32_t column = kNull;
  uint32_t row = 0;
};

/// Gives the picked values of columns that all have one type, of any kind.
Result<Column> PickValues(const TypePtr& type, const std::vector<Column>& columns,
                          const std::vector<Pick>& picks);

}  // namespace tenon
