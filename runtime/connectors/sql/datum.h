#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/base/utf8.h"
#include "runtime/connectors/sql/table.h"
#include "runtime/values/decimal.h"

namespace tenon::sql {

/// One value on its way between a column and a database. Decimals travel as text.
struct Datum {
  enum class Form { kNull, kInteger, kReal, kText, kBytes, kDays, kMicros };

  Form form = Form::kNull;
  int64_t integer = 0;
  double real = 0;
  std::string_view text;

  static Datum Integer(int64_t value, Form form = Form::kInteger) { return {form, value}; }
  static Datum Real(double value) { return {Form::kReal, 0, value}; }
  static Datum Text(std::string_view value, Form form = Form::kText) { return {form, 0, 0, value}; }

  /// The double that a float's digits name, so that 0.1 stays 0.1.
  static Datum Float(float value);
};

/// Whether a type holds the value without loss.
bool Fits(const Datum& datum, const arrow::DataType& type);

/// A column's values as datums.
class Datums {
 public:
  enum class Forms {
    /// Text, but for binary values.
    kText,
    /// Also integers, which booleans are too, and reals.
    kNumbers,
    /// Also days and microseconds since 1970; but a numeric keeps its digits, as text.
    kAll,
  };

  static Result<Datums> Of(const Column& column, Forms forms);
  static Result<std::vector<Datums>> Of(const Batch& batch, Forms forms);

  /// The datum lives as long as this object.
  Datum operator[](int64_t row) const;

 private:
  Datums(Column column, Datum::Form form) : column_(std::move(column)), form_(form) {}

  Column column_;
  Datum::Form form_;
};

/// Collects a result's rows into batches.
class RowBuilder {
 public:
  explicit RowBuilder(const SqlColumns& columns);

  /// Adds the next value of a column. Fails with TypeError if it does not fit.
  Status Add(size_t column, const Datum& datum);

  /// `run` says which row of parameters gave the row.
  void EndRow(uint32_t run) { runs_.push_back(run); }

  size_t columns() const { return parts_.size(); }
  bool full() const { return std::ssize(runs_) >= kDefaultBatchRows || bytes_ >= kBatchBytes; }

  /// Hands over the rows and their runs, and starts afresh.
  Result<Batch> Take(std::vector<uint32_t>& runs);

 private:
  struct Part {
    std::string name;
    TypePtr type;
    int width;          // Of a value; 0 for text and binary.
    bool reads_digits;  // Whether it takes a numeric's text for a double.
    bool guessed;
    std::string values;
    std::vector<int32_t> offsets = {0};
    std::vector<uint32_t> nulls;
  };

  Result<Column> Finish(Part& part) const;

  std::vector<Part> parts_;
  std::vector<uint32_t> runs_;
  int64_t bytes_ = 0;
};

}  // namespace tenon::sql
