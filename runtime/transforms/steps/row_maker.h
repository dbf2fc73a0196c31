#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "runtime/operator/operator.h"

namespace tenon {

/// The values of a row's new columns, each in its type's text form.
using MadeCells = std::vector<std::optional<std::string>>;

/// An operator that makes any number of rows from each one, with new columns. Its rejected output
/// has the rows that it fails on, with the cause in a last column.
class RowMaking : public Operator {
 public:
  /// `made` replace the input's columns of their names, or are appended. `read` are the input's
  /// columns that it looks at.
  RowMaking(Traits traits, const SchemaPtr& input, arrow::FieldVector made, std::vector<int> read);

  std::vector<ColumnSet> Prune(const Demand& demand) final;

  /// Fails if there are none, or if a name is empty or repeats.
  static Status CheckNames(const arrow::FieldVector& made);

  const arrow::Schema& input() const { return *input_; }
  const arrow::FieldVector& made() const { return made_; }
  const std::vector<int>& read() const { return read_; }

 private:
  friend class RowMaker;

  const SchemaPtr input_;
  const arrow::FieldVector made_;
  const std::vector<int> read_;

  /// Where each of `made_` stands in the output.
  std::vector<int> places_;
  Demand demand_;
};

/// The transform of a RowMaking.
class RowMaker : public Transform {
 public:
  explicit RowMaker(const RowMaking& step) : step_(step) {}

  Status Push(Batch batch, Output& out) final;
  Status Finish(Output& out) final;

 protected:
  /// Adds a row, with the other columns of the one at hand.
  Status Add(MadeCells cells);

 private:
  /// Sees each batch before its rows.
  virtual Status Open(const Batch& batch) = 0;

  /// Calls Add for the rows that one becomes. An error that is Invalid rejects the row.
  virtual Status Make(int64_t row) = 0;

  /// May call Add after the last row. The other columns are then NULL.
  virtual Status End() { return Status::OK(); }

  /// Notes why a row is rejected, or gives the error if it cannot be.
  Status Reject(uint32_t row, const Status& error);

  Result<Column> Typed(size_t column);
  Status Flush();
  Status EmitRejected();

  const RowMaking& step_;
  Output* out_ = nullptr;
  Batch batch_;
  uint32_t row_ = 0;

  /// Rows before this one have been emitted, at least in part.
  uint32_t emitted_ = 0;
  std::map<uint32_t, std::string> errors_;

  /// The rows that wait to be emitted, and the input's row for each.
  std::vector<MadeCells> waiting_;
  std::vector<uint32_t> owners_;
  int64_t waiting_bytes_ = 0;
};

}  // namespace tenon
