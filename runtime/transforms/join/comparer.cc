#include "runtime/transforms/join/comparer.h"

#include <arrow/compare.h>
#include <arrow/type.h>
#include <arrow/type_traits.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "runtime/keys/keys.h"
#include "runtime/values/columns.h"
#include "runtime/values/decimal.h"
#include "runtime/values/numeric.h"
#include "runtime/values/types.h"

namespace tenon {
namespace {

/// Held values are fetched this many at a time, so that their cache misses overlap.
constexpr size_t kFetchedRows = 256;

template <class T>
bool Same(T a, T b) {
  if constexpr (std::is_floating_point_v<T>) {
    return a == b || (std::isnan(a) && std::isnan(b));
  } else {
    return a == b;
  }
}

/// A column's values and NULLs, as raw pointers.
template <class T>
struct Source {
  explicit Source(const arrow::Array& column)
      : values(column),
        valid(column.null_count() > 0 ? column.null_bitmap_data() : nullptr),
        offset(column.offset()) {}

  bool IsNull(int64_t row) const {
    return valid != nullptr && !arrow::bit_util::GetBit(valid, offset + row);
  }

  Values<T> values;
  const uint8_t* valid;
  int64_t offset;
};

/// Compares columns of one type where they lie.
template <class T>
void CompareInPlace(const RowStore& held, int held_column, std::span<const RowId> ids,
                    const arrow::Array& column, std::span<uint8_t> differs) {
  std::vector<Source<T>> parts;
  parts.reserve(held.batches().size());
  for (const Batch& batch : held.batches()) parts.emplace_back(*batch.columns[held_column]);
  const Source<T> streamed(column);
  const bool has_nulls = streamed.valid != nullptr || std::ranges::any_of(parts, &Source<T>::valid);
  std::array<T, kFetchedRows> fetched;
  for (size_t first = 0; first < ids.size(); first += kFetchedRows) {
    const size_t count = std::min(kFetchedRows, ids.size() - first);
    for (size_t i = 0; i < count; ++i) {
      fetched[i] = parts[BatchOf(ids[first + i])].values[RowOf(ids[first + i])];
      if constexpr (std::is_same_v<T, std::string_view>) __builtin_prefetch(fetched[i].data());
    }
    for (size_t row = first; row < first + count; ++row) {
      bool same = Same(fetched[row - first], streamed.values[row]);
      if (has_nulls) {
        const bool held_null = parts[BatchOf(ids[row])].IsNull(RowOf(ids[row]));
        if (held_null || streamed.IsNull(row)) same = held_null == streamed.IsNull(row);
      }
      differs[row] |= !same;
    }
  }
}

/// Null if values of the type must be gathered first.
auto InPlaceComparison(const arrow::DataType& type) -> decltype(&CompareInPlace<bool>) {
  const arrow::Type::type id = type.id();
  if (arrow::is_binary_like(id)) return CompareInPlace<std::string_view>;
  if (id == arrow::Type::DOUBLE) return CompareInPlace<double>;
  if (id == arrow::Type::DECIMAL128) return CompareInPlace<Int128>;
  if (IsNumeric(type)) return CompareInPlace<Numeric>;
  if (!arrow::is_primitive(id) || arrow::is_floating(id)) return nullptr;
  if (type.byte_width() == 4) return CompareInPlace<int32_t>;
  return type.byte_width() == 8 ? CompareInPlace<int64_t> : nullptr;
}

/// The side as one with only that column.
KeySide Alone(const KeySide& side) {
  const int column = side.columns.front();
  const auto field = column < 0 ? arrow::field("", arrow::null()) : side.schema->field(column);
  return {side.label, arrow::schema({field}), {0}};
}

}  // namespace

Result<Comparer> Comparer::Bind(const KeySide& held, const KeySide& streamed,
                                std::vector<std::string>& warnings) {
  const std::vector<KeySide> sides = {Alone(held), Alone(streamed)};
  Comparer comparer;
  comparer.held_column_ = held.columns.front();
  comparer.streamed_column_ = streamed.columns.front();
  comparer.held_type_ = sides[0].schema->field(0)->type();
  ARROW_ASSIGN_OR_RAISE(BoundKeys keys, BindValues(sides, /*nulls_equal=*/true));
  const bool as_times =
      KindOf(*comparer.held_type_) == Kind::kText && keys.sides[0][0].form != KeyForm::kBytes;
  comparer.same_type_ = !as_times && comparer.held_type_->Equals(sides[1].schema->field(0)->type());
  comparer.keys_ = std::move(keys.sides);
  warnings.insert(warnings.end(), keys.warnings.begin(), keys.warnings.end());
  return comparer;
}

Status Comparer::Compare(const RowStore& held, std::span<const RowId> ids, const Batch& batch,
                         std::span<uint8_t> differs) const {
  if (streamed_column_ < 0) {
    ARROW_ASSIGN_OR_RAISE(const Column nulls, Nulls(arrow::null(), batch.rows));
    return CompareGathered(held, ids, nulls, differs);
  }
  const Column& column = batch.columns[streamed_column_];
  const auto compare = same_type_ ? InPlaceComparison(*held_type_) : nullptr;
  if (compare == nullptr) return CompareGathered(held, ids, column, differs);
  compare(held, held_column_, ids, *column, differs);
  return Status::OK();
}

Status Comparer::CompareGathered(const RowStore& held, std::span<const RowId> ids,
                                 const Column& column, std::span<uint8_t> differs) const {
  const int64_t rows = column->length();
  ARROW_ASSIGN_OR_RAISE(const Column other, held_column_ < 0
                                                ? Nulls(held_type_, rows)
                                                : held.Gather(held_column_, held_type_, ids));
  if (other->null_count() == rows || column->null_count() == rows) {
    for (int64_t row = 0; row < rows; ++row) {
      differs[row] |= other->IsNull(row) != column->IsNull(row);
    }
  } else if (held_type_->num_fields() > 0) {
    const auto options = arrow::EqualOptions::Defaults().nans_equal(true);
    for (int64_t row = 0; row < rows; ++row) {
      differs[row] |= !column->RangeEquals(row, row + 1, row, *other, options);
    }
  } else {
    ARROW_ASSIGN_OR_RAISE(const Keys a, Keys::Encode(keys_[0], {rows, {other}}));
    ARROW_ASSIGN_OR_RAISE(const Keys b, Keys::Encode(keys_[1], {rows, {column}}));
    for (int64_t row = 0; row < rows; ++row) {
      differs[row] |=
          a[row] != b[row] || (a[row].tag == Key::kLong && a.LongBytes(row) != b.LongBytes(row));
    }
  }
  return Status::OK();
}

}  // namespace tenon
