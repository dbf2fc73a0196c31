#pragma once

#include <arrow/type_fwd.h>

#include <cstdint>
#include <memory>
#include <vector>

#include "runtime/base/status.h"

namespace tenon {

using Column = std::shared_ptr<arrow::Array>;
using SchemaPtr = std::shared_ptr<arrow::Schema>;
using TypePtr = std::shared_ptr<arrow::DataType>;

/// A flag for each column of a schema.
using ColumnSet = std::vector<bool>;

/// The most rows in a batch that passes between transforms, so a row's place fits 16 bits.
constexpr int64_t kMaxBatchRows = 1 << 16;
constexpr int64_t kDefaultBatchRows = 1 << 14;

/// What a transform aims to keep each batch under. One row may be larger.
constexpr int64_t kBatchBytes = 2 << 20;

/// Rows in Arrow columns. Immutable and cheap to copy.
///
/// A batch has one entry for each column of its schema, of exactly that column's type. A column
/// that nothing downstream needs may be null, so pruning never moves a column's index.
struct Batch {
  int64_t rows = 0;
  std::vector<Column> columns;

  Batch Slice(int64_t offset, int64_t length) const;

  /// The same rows with only the columns in `kept`, and any past its end.
  Batch Keep(const ColumnSet& kept) const;

  /// The size of these rows' values.
  int64_t Bytes() const;

  /// The memory that holding this batch keeps alive; for a slice, the whole of its parent.
  int64_t Footprint() const;
};

/// Gives `batch`, or a copy if it keeps much more memory alive than its rows need.
Result<Batch> Compact(Batch batch);

/// Joins batches with the same columns end to end. Requires at least one.
Result<Batch> Concatenate(const std::vector<Batch>& batches);

/// Gives `rows` NULLs of a type.
Result<Column> Nulls(const TypePtr& type, int64_t rows);

}  // namespace tenon
