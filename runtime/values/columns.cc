#include "runtime/values/columns.h"

#include <arrow/array/array_binary.h>
#include <arrow/array/array_dict.h>
#include <arrow/array/builder_base.h>
#include <arrow/array/util.h>
#include <arrow/extension_type.h>
#include <arrow/util/bitmap_ops.h>

#include "runtime/values/decimal.h"
#include "runtime/values/types.h"

namespace tenon {
namespace {

using Type = arrow::Type;

template <class Array>
Result<Column> CopyText(const arrow::Array& column, const TypePtr& type) {
  const auto& texts = static_cast<const Array&>(column);
  return MakeTextColumn(type, Validity(column),
                        [&](int64_t row, std::string& out) { out += texts.GetView(row); });
}

Result<Column> Unmarked(const arrow::Array& mixed) {
  const Values<std::string_view> texts(mixed);
  return MakeTextColumn(arrow::utf8(), Validity(mixed), [&](int64_t row, std::string& out) {
    out += texts[row].substr(texts[row].starts_with('"') ? 1 : 0);
  });
}

Result<Column> Decode(const arrow::DictionaryArray& column) {
  ARROW_ASSIGN_OR_RAISE(const Column values, Plain(column.dictionary()));
  std::vector<Pick> picks(column.length());
  for (int64_t row = 0; row < column.length(); ++row) {
    if (column.IsNull(row)) continue;
    const int64_t index = column.GetValueIndex(row);
    if (index < 0 || index >= values->length()) {
      return Status::Invalid("a dictionary column refers to a value that it lacks; it is corrupt");
    }
    picks[row] = {0, static_cast<uint32_t>(index)};
  }
  return PickValues(values->type(), {values}, picks);
}

template <class T>
Result<Column> PickAs(const TypePtr& type, const std::vector<Column>& columns,
                      const std::vector<Pick>& picks) {
  std::vector<Values<T>> values;
  values.reserve(columns.size());
  for (const Column& column : columns) values.emplace_back(*column);
  Validity validity(static_cast<int64_t>(picks.size()));
  for (size_t i = 0; i < picks.size(); ++i) {
    const auto [column, row] = picks[i];
    if (column == Pick::kNull || columns[column]->IsNull(row)) validity.SetNull(i);
  }
  const auto value = [&](int64_t i) {
    return picks[i].column == Pick::kNull ? T{} : values[picks[i].column][picks[i].row];
  };
  if constexpr (std::is_same_v<T, std::string_view>) {
    return MakeTextColumn(type, std::move(validity),
                          [&](int64_t i, std::string& out) { out += value(i); });
  } else {
    return MakeColumn<T>(type, std::move(validity), value);
  }
}

Result<Column> PickAny(const TypePtr& type, const std::vector<Column>& columns,
                       const std::vector<Pick>& picks) {
  if (type->id() == Type::EXTENSION) {
    std::vector<Column> stored;
    stored.reserve(columns.size());
    const TypePtr& storage = static_cast<const arrow::ExtensionType&>(*type).storage_type();
    for (const Column& column : columns) stored.push_back(Retype(*column, storage));
    ARROW_ASSIGN_OR_RAISE(const Column picked, PickValues(storage, stored, picks));
    return Retype(*picked, type);
  }
  std::vector<arrow::ArraySpan> spans;
  spans.reserve(columns.size());
  for (const Column& column : columns) spans.emplace_back(*column->data());
  ARROW_ASSIGN_OR_RAISE(const auto builder, arrow::MakeBuilderExactIndex(type));
  for (const auto [column, row] : picks) {
    ARROW_RETURN_NOT_OK(column == Pick::kNull ? builder->AppendNull()
                                              : builder->AppendArraySlice(spans[column], row, 1));
  }
  return builder->Finish();
}

}  // namespace

void Validity::Materialize() {
  if (bits_.empty()) bits_.assign((rows_ + 7) / 8, 0xFF);
}

void Validity::SetNull(int64_t row) {
  Materialize();
  arrow::bit_util::ClearBit(bits_.data(), row);
}

void Validity::Intersect(const arrow::Array& column) {
  if (column.null_count() == 0) return;
  Materialize();
  if (column.null_bitmap_data() == nullptr) {
    bits_.assign(bits_.size(), 0);
    return;
  }
  arrow::internal::BitmapAnd(bits_.data(), 0, column.null_bitmap_data(), column.offset(), rows_, 0,
                             bits_.data());
}

Column Validity::Finish(const TypePtr& type, std::vector<BufferPtr> buffers) && {
  buffers.insert(buffers.begin(),
                 bits_.empty() ? nullptr : arrow::Buffer::FromVector(std::move(bits_)));
  return arrow::MakeArray(arrow::ArrayData::Make(type, rows_, std::move(buffers)));
}

Status TooMuchText() {
  return Status::Invalid("a column has over 2 GiB of text in one batch; lower --batch-rows");
}

Column Retype(const arrow::Array& column, const TypePtr& type) {
  const std::shared_ptr<arrow::ArrayData> data = column.data()->Copy();
  data->type = type;
  return arrow::MakeArray(data);
}

Result<Column> Plain(const Column& column) {
  const TypePtr type = CarriedType(column->type());
  const auto widen = [](Int128 value) { return value; };
  switch (column->type_id()) {
    case Type::DICTIONARY:
      return Decode(static_cast<const arrow::DictionaryArray&>(*column));
    case Type::EXTENSION:
      if (IsNumeric(*type)) return column;
      if (type->Equals(*MixedType())) return Unmarked(*column);
      return Plain(static_cast<const arrow::ExtensionArray&>(*column).storage());
    case Type::LARGE_STRING:
    case Type::LARGE_BINARY:
      return CopyText<arrow::LargeBinaryArray>(*column, type);
    case Type::STRING_VIEW:
    case Type::BINARY_VIEW:
      return CopyText<arrow::BinaryViewArray>(*column, type);
    case Type::DECIMAL32:
      return MapColumn<int32_t, Int128>(*column, type, widen);
    case Type::DECIMAL64:
      return MapColumn<int64_t, Int128>(*column, type, widen);
    default:
      return column;
  }
}

Result<Column> PickValues(const TypePtr& type, const std::vector<Column>& columns,
                          const std::vector<Pick>& picks) {
  const Type::type id = type->id();
  if (id == Type::NA) return arrow::MakeArrayOfNull(type, static_cast<int64_t>(picks.size()));
  if (id == Type::BOOL) return PickAs<bool>(type, columns, picks);
  if (arrow::is_binary_like(id)) return PickAs<std::string_view>(type, columns, picks);
  if (arrow::is_primitive(id) || arrow::is_decimal(id) || IsNumeric(*type)) {
    if (type->byte_width() == 4) return PickAs<int32_t>(type, columns, picks);
    if (type->byte_width() == 8) return PickAs<int64_t>(type, columns, picks);
    if (type->byte_width() == 16) return PickAs<Int128>(type, columns, picks);
  }
  return PickAny(type, columns, picks);
}

}  // namespace tenon
