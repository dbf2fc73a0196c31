#pragma once

#include <arrow/io/type_fwd.h>

#include <cstdint>
#include <memory>
#include <vector>

#include "runtime/operator/context.h"
#include "runtime/operator/transform.h"
#include "runtime/sieve/sieve.h"

namespace tenon {

using OpenFile = std::shared_ptr<arrow::io::RandomAccessFile>;

/// A run of a file's rows that one task can read.
struct TablePiece {
  /// Which rows, in the format's own units, such as row groups. `end` is one past the last.
  int64_t begin = 0;
  int64_t end = 0;

  /// How many of the file's rows come before it.
  int64_t rows_before = 0;

  /// About how much of the file it takes. Small pieces of neighbouring files share a task.
  int64_t bytes = 0;
};

/// What a file says of itself.
struct TableLayout {
  /// Its columns, as the engine carries them: see CarriedType.
  SchemaPtr schema;

  /// About how many rows there are, and how much memory each column takes.
  int64_t rows = 0;
  std::vector<int64_t> column_bytes;

  /// In row order. None if there are no rows.
  std::vector<TablePiece> pieces;
};

/// A file format that stores its columns' types, such as Parquet. Stateless and thread-safe.
///
/// It deals with one open file at a time. `read_file` lists and opens the files, checks that they
/// have not changed, puts a file's name before its errors, lines columns up across files, and
/// casts to widened and declared types.
class TableFormat {
 public:
  virtual ~TableFormat() = default;

  /// Reads no more than it must, and cuts pieces of about `piece_bytes` where the format allows.
  virtual Result<TableLayout> Inspect(const OpenFile& file, int64_t piece_bytes) const = 0;

  /// Reads a piece that Inspect gave, on the caller's thread, to kMainPort. Batches have the
  /// layout's columns, null where not `wanted`. With none wanted they still count the rows.
  virtual Result<std::unique_ptr<Reader>> Open(const OpenFile& file, const TablePiece& piece,
                                               const ColumnSet& wanted, Context& context) const = 0;
};

const TableFormat& ParquetFormat();

/// Reads the rows of a piece of Parquet that pass a sieve, and as little else as it can. `choose`
/// gives the sieve for the layout's columns.
using SieveChoice = std::function<Sieve(const arrow::Schema&)>;
Result<std::unique_ptr<Reader>> SiftParquet(const OpenFile& file, const TablePiece& piece,
                                            const SieveChoice& choose, Context& context);

/// Arrow IPC, as a file or a stream.
const TableFormat& ArrowFormat();

}  // namespace tenon
