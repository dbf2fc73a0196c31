#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include "runtime/batch/batch.h"
#include "runtime/sieve/sieve.h"

namespace parquet {
class ColumnChunkMetaData;
class ColumnDescriptor;
class PageReader;
}  // namespace parquet

namespace tenon {

/// Reads one column of one row group. Its calls may throw as the Parquet library does.
class ColumnDecoder {
 public:
  virtual ~ColumnDecoder() = default;

  /// Gives exactly the next `rows` rows.
  virtual Result<Column> Next(int64_t rows) = 0;

  /// As Next, but as codes if all of the rows are in the chunk's dictionary.
  virtual Result<Coded> NextCoded(int64_t rows) {
    return Next(rows).Map([](Column values) { return Coded{std::move(values)}; });
  }

  /// Passes over rows. That costs nothing unless later ones are asked for.
  void Skip(int64_t rows) { skipped_ += rows; }

  /// About the memory that each of the next rows will take, if that is known better than a file's
  /// metadata tells; else 0.
  virtual int64_t RowBytes() const = 0;

 protected:
  int64_t skipped_ = 0;
};

struct Pages {
  std::unique_ptr<parquet::PageReader> reader;

  /// Whether it leaves them in Snappy.
  bool snappy = false;
};

/// Decodes the commonest columns straight from their pages: flat numbers, decimals, times and text
/// that are plain or in a dictionary. Gives null for the rest. `type` is the column's CarriedType.
std::unique_ptr<ColumnDecoder> MakeDirectDecoder(const parquet::ColumnDescriptor& column,
                                                 const parquet::ColumnChunkMetaData& chunk,
                                                 const TypePtr& type,
                                                 const std::function<Pages()>& open);

/// Fails if a string column holds anything but UTF-8.
Status CheckText(const arrow::Array& column);

}  // namespace tenon
