#include "runtime/batch/packing.h"

#include <arrow/array/array_nested.h>
#include <arrow/type.h>

#include <algorithm>
#include <sstream>
#include <string>
#include <string_view>

#include "runtime/batch/column_source.h"

namespace tenon {
namespace {

constexpr int kMostLooseColumns = 256;

/// A packed list's item is named by this, and then its columns' places.
constexpr std::string_view kMark = "\x01packed";

/// Pieces are merged until they are this large.
constexpr int64_t kEnoughRows = kMaxBatchRows - kMostPieceRows;
constexpr int64_t kEnoughBytes = 256 << 10;
constexpr size_t kEnoughPieces = 256;

bool IsPacked(const Column& column) {
  return column && column->type_id() == arrow::Type::FIXED_SIZE_LIST &&
         column->type()->field(0)->name().starts_with(kMark);
}

bool IsPacked(const Batch& batch) {
  return std::ranges::any_of(batch.columns, [](const Column& column) { return IsPacked(column); });
}

bool PackedAlike(const Batch& a, const Batch& b) {
  return std::ranges::equal(a.columns, b.columns, [](const Column& x, const Column& y) {
    if (!IsPacked(x) || !IsPacked(y)) return IsPacked(x) == IsPacked(y);
    return x->type()->field(0)->name() == y->type()->field(0)->name();
  });
}

}  // namespace

void Packer::ChooseGroups(const Batch& batch) {
  if (std::ssize(batch.columns) - std::ranges::count(batch.columns, nullptr) <= kMostLooseColumns) {
    return;
  }
  for (int i = 0; i < std::ssize(batch.columns); ++i) {
    const Column& column = batch.columns[i];
    if (!column || std::ranges::count(spared_, i) > 0) continue;
    const auto group = std::ranges::find_if(groups_, [&](const Group& known) {
      return known.list->Equals(*column->type()) && known.columns.size() < RowStore::kMaxBatches;
    });
    (group == groups_.end() ? groups_.emplace_back(column->type()) : *group).columns.push_back(i);
  }
  for (Group& group : groups_) {
    std::string name(kMark);
    for (const int column : group.columns) name += " " + std::to_string(column);
    group.list = arrow::fixed_size_list(arrow::field(name, group.list),
                                        static_cast<int32_t>(group.columns.size()));
  }
}

Result<Batch> Packer::Pack(Batch batch) {
  if (!std::exchange(chosen_, true)) ChooseGroups(batch);
  for (const auto& [list, columns] : groups_) {
    std::vector<Batch> each;
    for (const int column : columns) {
      Column values = std::exchange(batch.columns[column], nullptr);
      // A column that some batch lacks is one that nothing needs.
      if (!values) {
        ARROW_ASSIGN_OR_RAISE(values, Nulls(list->field(0)->type(), batch.rows));
      }
      each.push_back({batch.rows, {std::move(values)}});
    }
    std::vector<RowId> ids;
    ids.reserve(batch.rows * columns.size());
    for (int64_t row = 0; row < batch.rows; ++row) {
      for (size_t i = 0; i < columns.size(); ++i) ids.push_back(MakeRowId(i, row));
    }
    ARROW_ASSIGN_OR_RAISE(const Column items, ColumnSource(each, 0).Gather(ids));
    batch.columns[columns.front()] =
        std::make_shared<arrow::FixedSizeListArray>(list, batch.rows, items);
  }
  return batch;
}

Result<Batch> Unpack(Batch batch) {
  for (size_t place = 0; place < batch.columns.size(); ++place) {
    if (!IsPacked(batch.columns[place])) continue;
    const auto lists = std::static_pointer_cast<arrow::FixedSizeListArray>(batch.columns[place]);
    const int64_t width = lists->value_length();
    const Batch items{batch.rows * width, {lists->values()}};
    std::vector<Batch> parts;
    for (int64_t start = 0; start == 0 || start < items.rows; start += kMaxBatchRows) {
      parts.push_back(
          items.Slice(lists->value_offset(0) + start, std::min(kMaxBatchRows, items.rows - start)));
    }
    const ColumnSource source(parts, 0);
    std::istringstream places(lists->type()->field(0)->name().substr(kMark.size()));
    std::vector<RowId> ids(batch.rows);
    for (size_t i = 0, column = 0; places >> column && column < batch.columns.size(); ++i) {
      for (int64_t row = 0; row < batch.rows; ++row) ids[row] = MakeRowId(0, 0) + row * width + i;
      ARROW_ASSIGN_OR_RAISE(batch.columns[column], source.Gather(ids));
    }
  }
  return batch;
}

Result<std::optional<Batch>> Reassemble(const BatchSource& pieces) {
  std::vector<Batch> taken;
  int64_t rows = 0;
  int64_t bytes = 0;
  int64_t enough = kEnoughBytes;
  while (rows < kEnoughRows && bytes < enough && taken.size() < kEnoughPieces) {
    ARROW_ASSIGN_OR_RAISE(std::optional<Batch> piece, pieces());
    if (!piece) break;
    if (IsPacked(*piece)) enough = kBatchBytes;
    rows += piece->rows;
    bytes += piece->Bytes();
    taken.push_back(std::move(*piece));
  }
  if (taken.empty()) return std::nullopt;
  if (taken.size() == 1) return Unpack(std::move(taken.front()));
  if (!std::ranges::all_of(taken, [&](const Batch& it) { return PackedAlike(it, taken[0]); })) {
    for (Batch& piece : taken) {
      ARROW_ASSIGN_OR_RAISE(piece, Unpack(std::move(piece)));
    }
  }
  ARROW_ASSIGN_OR_RAISE(Batch merged, Concatenate(std::exchange(taken, {})));
  return Unpack(std::move(merged));
}

}  // namespace tenon
