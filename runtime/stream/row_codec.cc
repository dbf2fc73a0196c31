#include "runtime/stream/row_codec.h"

#include <arrow/array/array_base.h>
#include <arrow/array/concatenate.h>
#include <arrow/type.h>
#include <arrow/type_traits.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "runtime/batch/frame.h"
#include "runtime/values/columns.h"
#include "runtime/values/types.h"

namespace tenon {
namespace {

using Form = RowEncoder::Form;
using Rows = std::vector<std::string_view>;

static_assert(std::endian::native == std::endian::little, "cells drop a number's last zero bytes");

Form FormOf(const arrow::DataType& type) {
  const bool flat = IsNumeric(type) || type.Equals(*JsonType());
  const arrow::Type::type id = flat ? type.storage_id() : type.id();
  if (id == arrow::Type::NA) return Form::kNull;
  if (id == arrow::Type::BOOL) return Form::kBit;
  if (arrow::is_signed_integer(id)) return Form::kSigned;
  if (arrow::is_binary_like(id)) return Form::kBytes;
  return arrow::is_primitive(id) || arrow::is_fixed_size_binary(id) ? Form::kFixed : Form::kNested;
}

/// Gives each value of a list, a struct or the like as a frame of its own.
Result<Column> AsFrames(const Column& column) {
  Status outcome;
  auto append = [&](int64_t row, std::string& text) {
    const Result<BufferPtr> frame = EncodeFrame({1, {column->Slice(row, 1)}}, /*compress=*/false);
    outcome &= frame.status();
    if (frame.ok()) text.append(std::string_view(**frame));
  };
  Result<Column> frames = MakeTextColumn(arrow::binary(), Validity(*column), append);
  ARROW_RETURN_NOT_OK(outcome);
  return frames;
}

/// Takes the first cell off each row, and calls `use(row, bytes)`. A NULL has no bytes.
template <class Use>
Validity TakeCells(Rows& rows, Use use) {
  Validity validity(std::ssize(rows));
  int64_t row = 0;
  for (std::string_view& cells : rows) {
    std::string_view rest = cells;
    const uint64_t mark = TakeVarint(rest);
    if (mark == 0) validity.SetNull(row);
    const size_t size = mark == 0 ? 0 : mark - 1;
    cells = rest.substr(size);
    use(row++, rest.substr(0, size));
  }
  return validity;
}

Result<Column> FromFrames(const TypePtr& type, Rows& rows) {
  ARROW_ASSIGN_OR_RAISE(const Column null, Nulls(type, 1));
  arrow::ArrayVector values;
  for (std::string_view& row : rows) {
    values.push_back(null);
    const NullableBytes cell = TakeCell(row);
    if (!cell) continue;
    ARROW_ASSIGN_OR_RAISE(Batch one, DecodeFrame(arrow::Buffer::FromString(std::string(*cell))));
    values.back() = std::move(one.columns.front());
  }
  return arrow::Concatenate(values);
}

/// A checkpoint may hold a JSON value as a frame, which starts as no JSON does.
Result<Column> DecodeJson(Rows& rows) {
  Rows cells(rows.size());
  Validity validity =
      TakeCells(rows, [&](int64_t row, std::string_view text) { cells[row] = text; });
  Status outcome;
  const auto append = [&](int64_t row, std::string& out) {
    if (!cells[row].starts_with('\xFF')) {
      out += cells[row];
      return;
    }
    const Result<Batch> one = DecodeFrame(arrow::Buffer::FromString(std::string(cells[row])));
    outcome &= one.status();
    if (one.ok()) out += Values<std::string_view>(*one->columns.front())[0];
  };
  Result<Column> column = MakeTextColumn(JsonType(), std::move(validity), append);
  ARROW_RETURN_NOT_OK(outcome);
  return column;
}

int64_t SignedAt(const char* value, int width) {
  auto read = [&](auto number) {
    std::memcpy(&number, value, sizeof number);
    return int64_t{number};
  };
  if (width == 8) return read(int64_t{});
  return width == 4 ? read(int32_t{}) : width == 2 ? read(int16_t{}) : read(int8_t{});
}

Result<Column> DecodeFixed(const TypePtr& type, Rows& rows) {
  const size_t width = type->byte_width();
  const bool is_signed = FormOf(*type) == Form::kSigned;
  // The spare word lets each integer be stored whole, whatever its width.
  ARROW_ASSIGN_OR_RAISE(BufferPtr values, arrow::AllocateBuffer(rows.size() * width + 8));
  char* out = values->mutable_data_as<char>();
  std::memset(out, 0, values->size());
  Validity validity = TakeCells(rows, [=](int64_t row, std::string_view bytes) {
    if (!is_signed) {
      PutBytes(bytes, out + row * width);
      return;
    }
    uint64_t word = 0;
    for (size_t i = bytes.size(); i-- > 0;) word = word << 8 | static_cast<uint8_t>(bytes[i]);
    word = word >> 1 ^ -(word & 1);
    std::memcpy(out + row * width, &word, sizeof word);
  });
  return std::move(validity).Finish(type, {std::move(values)});
}

Result<Column> DecodeColumn(const TypePtr& type, Rows& rows) {
  const Form form = FormOf(*type);
  if (rows.empty()) return Nulls(type, 0);
  if (form == Form::kNested) return FromFrames(type, rows);
  if (type->Equals(*JsonType())) return DecodeJson(rows);
  if (form == Form::kSigned || form == Form::kFixed) return DecodeFixed(type, rows);
  std::vector<std::string_view> cells(rows.size());
  size_t size = 0;
  Validity validity = TakeCells(rows, [&](int64_t row, std::string_view bytes) {
    cells[row] = bytes;
    size += bytes.size();
  });
  if (form == Form::kNull) return Nulls(type, std::ssize(rows));
  if (form == Form::kBit) {
    return MakeColumn<bool>(type, std::move(validity),
                            [&](int64_t row) { return !cells[row].empty(); });
  }
  if (size > INT32_MAX) return TooMuchText();
  ARROW_ASSIGN_OR_RAISE(BufferPtr text, arrow::AllocateBuffer(size));
  ARROW_ASSIGN_OR_RAISE(BufferPtr offsets,
                        arrow::AllocateBuffer((rows.size() + 1) * sizeof(int32_t)));
  char* const start = text->mutable_data_as<char>();
  char* out = start;
  auto* end = offsets->mutable_data_as<int32_t>();
  *end = 0;
  for (const std::string_view cell : cells) {
    out = PutBytes(cell, out);
    *++end = static_cast<int32_t>(out - start);
  }
  return std::move(validity).Finish(type, {std::move(offsets), std::move(text)});
}

}  // namespace

Result<RowEncoder> RowEncoder::Of(std::span<const Column> columns) {
  RowEncoder encoder;
  for (const Column& column : columns) {
    Source& source = encoder.columns_.emplace_back(Source{column, FormOf(*column->type())});
    if (source.form == Form::kNull) continue;
    if (source.form == Form::kNested) {
      ARROW_ASSIGN_OR_RAISE(source.column, AsFrames(column));
      source.form = Form::kBytes;
    }
    const arrow::ArrayData& data = *source.column->data();
    source.offset = data.offset;
    source.width = data.type->byte_width();
    source.validity = source.column->null_bitmap_data();
    source.values = data.GetValues<char>(source.form == Form::kBytes ? 2 : 1, 0);
    if (source.form == Form::kBytes) source.offsets = data.GetValues<int32_t>(1, 0);
  }
  return encoder;
}

void RowEncoder::AppendCell(int column, int64_t row, ByteString& out) const {
  using arrow::bit_util::GetBit;
  const Source& source = columns_[column];
  row += source.offset;
  if (source.form == Form::kNull || (source.validity != nullptr && !GetBit(source.validity, row))) {
    return tenon::AppendCell(std::nullopt, out);
  }
  std::string_view bytes;
  if (source.form == Form::kSigned) {
    const int64_t value = SignedAt(source.values + row * source.width, source.width);
    const uint64_t zigzag = static_cast<uint64_t>(value) << 1 ^ static_cast<uint64_t>(value >> 63);
    const int size = (static_cast<int>(std::bit_width(zigzag)) + 7) / 8;
    char* cell = out.Room(1 + sizeof zigzag);
    *cell++ = static_cast<char>(size + 1);
    std::memcpy(cell, &zigzag, sizeof zigzag);
    return out.EndAt(cell + size);
  }
  if (source.form == Form::kBytes) {
    bytes = {source.values + source.offsets[row], source.values + source.offsets[row + 1]};
  } else if (source.form == Form::kBit) {
    bytes = GetBit(reinterpret_cast<const uint8_t*>(source.values), row) ? "1" : "";
  } else {
    bytes = {source.values + row * source.width, static_cast<size_t>(source.width)};
    while (!bytes.empty() && bytes.back() == 0) bytes.remove_suffix(1);
  }
  tenon::AppendCell(bytes, out);
}

Result<Batch> DecodeRows(std::span<const TypePtr> types, std::vector<std::string_view>& rows) {
  Batch batch{.rows = std::ssize(rows)};
  for (const TypePtr& type : types) {
    ARROW_ASSIGN_OR_RAISE(batch.columns.emplace_back(), DecodeColumn(type, rows));
  }
  return batch;
}

std::vector<TypePtr> ValueTypes(const arrow::Schema& changes) {
  std::vector<TypePtr> types;
  for (const auto& field : changes.fields()) types.push_back(field->type());
  types.pop_back();
  return types;
}

}  // namespace tenon
