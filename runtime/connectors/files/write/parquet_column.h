#pragma once

#include <arrow/util/type_fwd.h>

#include <cstdint>
#include <memory>
#include <vector>

#include "runtime/batch/batch.h"

namespace parquet {
class ColumnChunkMetaDataBuilder;
class PageWriter;
}  // namespace parquet

namespace tenon {

/// Working space that the columns of one task take turns with.
struct PageScratch {
  /// Null for no compression.
  arrow::util::Codec* codec = nullptr;
  std::vector<uint8_t> page;
  std::vector<uint8_t> compressed;
  std::vector<uint32_t> numbers;
};

/// Encodes a flat column of numbers, times or text as Parquet pages, a whole batch at a time.
/// A chunk gets a dictionary if its first page shows that values repeat.
class ParquetColumn {
 public:
  /// Gives null for a type that is left to the Parquet library.
  static std::unique_ptr<ParquetColumn> Make(const arrow::DataType& type, PageScratch& scratch);

  virtual ~ParquetColumn() = default;

  virtual Status AddPage(const arrow::Array& values) = 0;

  /// The memory held.
  virtual int64_t bytes() const = 0;

  /// Writes the pages so far as one chunk, and starts afresh. Throws as the library does.
  virtual void WriteChunk(parquet::PageWriter& writer,
                          parquet::ColumnChunkMetaDataBuilder& metadata) = 0;
};

}  // namespace tenon
