#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "runtime/batch/batch.h"
#include "runtime/stream/state/cells.h"

namespace tenon {

/// Spells a batch's rows as cells. Equal values of one type have equal cells, but for floats; so do
/// equal signed integers of any width.
class RowEncoder {
 public:
  static Result<RowEncoder> Of(std::span<const Column> columns);

  void AppendCell(int column, int64_t row, ByteString& out) const;
  void AppendRow(int64_t row, ByteString& out) const {
    for (int column = 0; column < std::ssize(columns_); ++column) AppendCell(column, row, out);
  }

  enum class Form { kNull, kBit, kSigned, kFixed, kBytes, kNested };

 private:
  struct Source {
    Column column;
    Form form = Form::kNull;
    int width = 0;
    int64_t offset = 0;
    const uint8_t* validity = nullptr;
    const char* values = nullptr;
    const int32_t* offsets = nullptr;
  };

  std::vector<Source> columns_;
};

/// Gives the columns of rows that start with a cell for each of `types`. Uses `rows` up.
Result<Batch> DecodeRows(std::span<const TypePtr> types, std::vector<std::string_view>& rows);

/// The types of a change stream's columns, without __op.
std::vector<TypePtr> ValueTypes(const arrow::Schema& changes);

}  // namespace tenon
