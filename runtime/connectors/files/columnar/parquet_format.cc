#include <arrow/array/array_base.h>
#include <arrow/chunked_array.h>
#include <arrow/io/interfaces.h>
#include <arrow/type_traits.h>
#include <parquet/arrow/reader.h>
#include <parquet/arrow/schema.h>
#include <parquet/column_reader.h>
#include <parquet/file_reader.h>
#include <parquet/statistics.h>

#include <algorithm>
#include <cstring>
#include <deque>
#include <mutex>

#include "runtime/base/names.h"
#include "runtime/connectors/files/columnar/hybrid.h"
#include "runtime/connectors/files/columnar/parquet_annotations.h"
#include "runtime/connectors/files/columnar/parquet_decoder.h"
#include "runtime/connectors/files/columnar/parquet_extent.h"
#include "runtime/connectors/files/filesystem.h"
#include "runtime/connectors/files/parquet_guard.h"
#include "runtime/connectors/files/table_format.h"
#include "runtime/values/cast.h"
#include "runtime/values/types.h"

namespace tenon {
namespace {

using BufferPtr = std::shared_ptr<arrow::Buffer>;

/// Values that compress well must not make for one long task.
constexpr int64_t kPieceRows = 1 << 20;

/// A footer that claims more rows in a group is taken to be corrupt.
constexpr int64_t kMaxGroupRows = int64_t{1} << 36;

Status Damaged(const Status& status) {
  if (status.ok() || status.IsCapacityError() || status.IsOutOfMemory()) return status;
  return status.WithMessage(status.message(), "; if the file is damaged, get a whole copy");
}

parquet::ArrowReaderProperties ArrowProperties() {
  parquet::ArrowReaderProperties properties(/*use_threads=*/false);
  properties.set_pre_buffer(false);
  properties.set_arrow_extensions_enabled(true);
  // Nanoseconds would wrap around for the years 1 and 9999, which such files often hold.
  properties.set_coerce_int96_timestamp_unit(arrow::TimeUnit::MICRO);
  return properties;
}

Result<BufferPtr> ReadFooter(arrow::io::RandomAccessFile& file) {
  constexpr int64_t kTailBytes = 8;
  ARROW_ASSIGN_OR_RAISE(const int64_t size, file.GetSize());
  ARROW_ASSIGN_OR_RAISE(const BufferPtr tail,
                        file.ReadAt(std::max<int64_t>(size - kTailBytes, 0), kTailBytes));
  if (std::string_view(*tail).ends_with("PARE")) {
    return Status::Invalid("it is encrypted Parquet, which tenon cannot read; decrypt it first");
  }
  uint32_t length = 0;
  if (tail->size() == kTailBytes) std::memcpy(&length, tail->data(), sizeof length);
  if (!std::string_view(*tail).ends_with("PAR1") || length == 0 || length > size - kTailBytes) {
    return Status::Invalid(
        "it does not end as a Parquet file does, so it is cut short or of another format; get a "
        "whole copy, or set 'format'");
  }
  return file.ReadAt(size - kTailBytes - length, length);
}

struct Footer {
  BufferPtr bytes;
  std::shared_ptr<parquet::FileMetaData> metadata;
  SchemaPtr schema;

  /// Where each field's leaf columns start, and where the last one's end.
  std::vector<int> leaves;
};

using FooterPtr = std::shared_ptr<const Footer>;

Result<FooterPtr> ParseFooter(BufferPtr bytes) {
  auto footer = std::make_shared<Footer>();
  const Status parsed = GuardParquet([&]() -> Status {
    auto size = static_cast<uint32_t>(bytes->size());
    footer->metadata = parquet::FileMetaData::Make(bytes->data(), &size);
    return parquet::arrow::FromParquetSchema(footer->metadata->schema(), ArrowProperties(),
                                             footer->metadata->key_value_metadata(),
                                             &footer->schema);
  });
  ARROW_RETURN_NOT_OK(Damaged(Prefix("cannot read its Parquet footer", parsed)));
  const parquet::SchemaDescriptor& stored = *footer->metadata->schema();
  arrow::FieldVector fields;
  int leaf = 0;
  for (const auto& field : footer->schema->fields()) {
    const parquet::schema::Node* root = stored.group_node()->field(std::ssize(fields)).get();
    fields.push_back(
        arrow::field(field->name(), WithAnnotations(CarriedType(field->type()), stored, leaf)));
    footer->leaves.push_back(leaf);
    while (leaf < stored.num_columns() && stored.GetColumnRoot(leaf) == root) ++leaf;
  }
  footer->leaves.push_back(leaf);
  footer->schema = arrow::schema(std::move(fields));
  footer->bytes = std::move(bytes);
  return footer;
}

/// The footers that a worker parsed last. Tasks go through files in order, so a few are enough.
class RecentFooters {
 public:
  Result<FooterPtr> Get(arrow::io::RandomAccessFile& file) {
    constexpr size_t kKept = 4;
    ARROW_ASSIGN_OR_RAISE(BufferPtr bytes, ReadFooter(file));
    const std::scoped_lock lock(mutex_);
    for (const FooterPtr& footer : footers_) {
      if (footer->bytes->Equals(*bytes)) return footer;
    }
    ARROW_ASSIGN_OR_RAISE(FooterPtr footer, ParseFooter(std::move(bytes)));
    if (footers_.size() == kKept) footers_.pop_front();
    return footers_.emplace_back(std::move(footer));
  }

 private:
  std::mutex mutex_;
  std::deque<FooterPtr> footers_;
};

constexpr SharedKey<RecentFooters> kFooters{Lifetime::kRun};

/// About the memory that a chunk's values take once they are decoded.
int64_t DecodedBytes(const parquet::ColumnChunkMetaData& chunk,
                     const parquet::ColumnDescriptor& column) {
  const int64_t values = std::clamp<int64_t>(chunk.num_values(), 0, kMaxGroupRows);
  if (column.physical_type() == parquet::Type::FIXED_LEN_BYTE_ARRAY) {
    return values * std::clamp(column.type_length(), 16, 1 << 16);
  }
  if (column.physical_type() != parquet::Type::BYTE_ARRAY) {
    return values * parquet::GetTypeByteSize(column.physical_type());
  }
  // A dictionary hides how long the texts are, but their bounds are a sample.
  int64_t length = 16;
  if (const auto bounds = chunk.encoded_statistics(); bounds && bounds->has_max) {
    length = std::min<int64_t>(std::ssize(bounds->min()) + std::ssize(bounds->max()), 1 << 16) / 2;
  }
  const int64_t stored = std::clamp<int64_t>(chunk.total_uncompressed_size(), 0, kMaxGroupRows);
  return std::max<int64_t>(stored, values * (length + sizeof(int32_t)));
}

int64_t DecodedBytes(const Footer& footer, const parquet::RowGroupMetaData& group, int field) {
  int64_t bytes = 0;
  for (int leaf = footer.leaves[field]; leaf < footer.leaves[field + 1]; ++leaf) {
    bytes += DecodedBytes(*group.ColumnChunk(leaf), *group.schema()->Column(leaf));
  }
  return bytes;
}

Result<TableLayout> LayOut(const Footer& footer, int64_t piece_bytes) {
  TableLayout layout{footer.schema};
  layout.column_bytes.resize(footer.schema->num_fields());
  for (int index = 0; index < footer.metadata->num_row_groups(); ++index) {
    const auto group = footer.metadata->RowGroup(index);
    const int64_t rows = group->num_rows();
    if (rows == 0) continue;
    int64_t stored = 0;
    bool sound = rows > 0 && rows <= kMaxGroupRows && footer.leaves.back() > 0;
    for (int leaf = 0; sound && leaf < footer.leaves.back(); ++leaf) {
      const auto chunk = group->ColumnChunk(leaf);
      const bool repeats = group->schema()->Column(leaf)->max_repetition_level() > 0;
      sound = repeats ? chunk->num_values() >= rows : chunk->num_values() == rows;
      stored += std::clamp<int64_t>(chunk->total_compressed_size(), 0, kMaxGroupRows);
    }
    if (!sound) return Status::Invalid("row group ", index, " and its columns differ in length");
    for (int field = 0; field < footer.schema->num_fields(); ++field) {
      layout.column_bytes[field] += DecodedBytes(footer, *group, field);
    }
    if (layout.pieces.empty() || layout.pieces.back().bytes + stored / 2 >= piece_bytes ||
        layout.rows - layout.pieces.back().rows_before + rows / 2 >= kPieceRows) {
      layout.pieces.push_back({.begin = index, .rows_before = layout.rows});
    }
    layout.pieces.back().end = index + 1;
    layout.pieces.back().bytes += stored;
    layout.rows += rows;
  }
  return layout;
}

/// Any column at all, by the Parquet library's own reader.
class LibraryDecoder final : public ColumnDecoder {
 public:
  LibraryDecoder(std::unique_ptr<parquet::arrow::ColumnReader> reader, TypePtr type)
      : reader_(std::move(reader)), type_(std::move(type)) {
    // Start with few rows, since nothing tells how large they are.
    if (!arrow::is_fixed_width(type_->storage_id())) row_bytes_ = kBatchBytes / 256;
  }

  int64_t RowBytes() const override { return row_bytes_; }

  Result<Column> Next(int64_t rows) override {
    for (int64_t step = 0; skipped_ > 0; skipped_ -= step) {
      step = std::min(skipped_, rows);
      ARROW_RETURN_NOT_OK(Read(step));
    }
    return Read(rows);
  }

 private:
  Result<Column> Read(int64_t rows) {
    std::shared_ptr<arrow::ChunkedArray> read;
    ARROW_RETURN_NOT_OK(reader_->NextBatch(rows, &read));
    if (!read || read->length() != rows) return Status::Invalid("it has too few values");
    std::vector<Batch> parts;
    for (Column chunk : read->chunks()) {
      const bool numbered = chunk->type_id() == arrow::Type::DICTIONARY;
      ARROW_RETURN_NOT_OK(numbered ? chunk->ValidateFull() : chunk->Validate());
      if (!chunk->type()->Equals(*type_)) {
        ARROW_ASSIGN_OR_RAISE(chunk, Cast(chunk, CarriedType(chunk->type())));
        ARROW_ASSIGN_OR_RAISE(chunk, chunk->View(type_));
      }
      parts.push_back({chunk->length(), {chunk}});
    }
    ARROW_ASSIGN_OR_RAISE(const Batch whole, Concatenate(parts));
    ARROW_RETURN_NOT_OK(CheckText(*whole.columns[0]));
    row_bytes_ = whole.Bytes() / rows;
    return whole.columns[0];
  }

  std::unique_ptr<parquet::arrow::ColumnReader> reader_;
  TypePtr type_;
  int64_t row_bytes_ = 0;
};

class ParquetReader final : public Reader {
 public:
  ParquetReader(OpenFile file, FooterPtr footer, const TablePiece& piece, Sieve sieve,
                Context& context)
      : file_(std::move(file)),
        footer_(std::move(footer)),
        next_group_(static_cast<int>(piece.begin)),
        end_group_(static_cast<int>(piece.end)),
        batch_rows_(context.job.batch_rows),
        counters_(context.counters),
        sieve_(std::move(sieve)) {
    const ColumnSet wanted = sieve_.needed();
    for (int field = 0; field < std::ssize(wanted); ++field) {
      if (wanted[field]) columns_.push_back({field});
    }
    // Pages are read one by one, so a large row group takes no more memory than a small one.
    properties_.enable_buffered_stream();
    properties_.set_buffer_size(ReadAheadBytes(*file_, std::ssize(columns_)));
    properties_.set_page_checksum_verification(true);
  }

  Result<bool> Read(Output& out) override {
    if (ended()) return false;
    Result<Batch> batch = GuardParquet([&] { return sieve_.empty() ? Decode() : Collect(); });
    if (!batch.ok()) {
      std::string place = "row group " + std::to_string(next_group_ - 1);
      if (field_ >= 0) place += ", column " + Quote(footer_->schema->field(field_)->name());
      return Damaged(Prefix(place, batch.status()));
    }
    ARROW_RETURN_NOT_OK(out.Emit(std::move(batch).ValueUnsafe()));
    return true;
  }

 private:
  struct Wanted {
    int field;
    std::unique_ptr<ColumnDecoder> decoder;
    int64_t row_bytes = 0;
  };

  bool ended() const { return rows_left_ == 0 && next_group_ == end_group_; }

  /// Puts together what little the sieve leaves of several batches.
  Result<Batch> Collect() {
    constexpr int kMostParts = 64;
    std::vector<Batch> parts;
    int64_t rows = 0;
    int64_t bytes = 0;
    for (int i = 0; i < kMostParts && !ended() && 4 * rows < batch_rows_ && 4 * bytes < kBatchBytes;
         ++i) {
      ARROW_ASSIGN_OR_RAISE(Batch part, Decode());
      rows += part.rows;
      bytes += part.Bytes();
      if (part.rows > 0) parts.push_back(std::move(part));
    }
    if (parts.size() > 1) return Concatenate(parts);
    return parts.empty() ? Batch() : std::move(parts.front());
  }

  Result<Batch> Sift(int64_t rows) {
    ColumnSet decoded(columns_.size());
    ARROW_ASSIGN_OR_RAISE(Batch passed, sieve_.Sift(rows, [&](int field) {
      const auto column = std::ranges::lower_bound(columns_, field, {}, &Wanted::field);
      decoded[column - columns_.begin()] = true;
      field_ = field;
      return column->decoder->NextCoded(rows);
    }));
    for (size_t i = 0; i < columns_.size(); ++i) {
      if (!decoded[i]) columns_[i].decoder->Skip(rows);
    }
    counters_.Count(Effect::kSkippedRows, rows - passed.rows);
    return passed;
  }

  /// Gives whether the group's statistics allow that a row passes, and counts what stays unread.
  bool IsNeeded(const parquet::RowGroupMetaData& group) {
    const bool needed = sieve_.MayPass([&](int field) {
      const TypePtr& type = footer_->schema->field(field)->type();
      return type->num_fields() > 0 ? Extent()
                                    : ExtentOf(*group.ColumnChunk(footer_->leaves[field]), type);
    });
    const auto bytes = [&](int first, int end) {
      int64_t sum = 0;
      for (int leaf = first; leaf < end; ++leaf) {
        sum +=
            std::clamp<int64_t>(group.ColumnChunk(leaf)->total_compressed_size(), 0, kMaxGroupRows);
      }
      return sum;
    };
    int64_t unread = bytes(0, footer_->leaves.back());
    for (const Wanted& column : columns_) {
      if (needed) unread -= bytes(footer_->leaves[column.field], footer_->leaves[column.field + 1]);
    }
    counters_.Count(Effect::kSkippedBytes, unread);
    counters_.Count(Effect::kSkippedRows, needed ? 0 : group.num_rows());
    return needed;
  }

  Result<Batch> Decode() {
    if (rows_left_ == 0) ARROW_RETURN_NOT_OK(OpenGroup(next_group_++));
    Batch batch{0, std::vector<Column>(footer_->schema->num_fields())};
    if (rows_left_ == 0) return batch;
    int64_t row_bytes = 1;
    for (const Wanted& column : columns_) {
      row_bytes += std::max(column.row_bytes, column.decoder->RowBytes());
    }
    const int64_t most = std::clamp<int64_t>(kBatchBytes / row_bytes, 1, batch_rows_);
    // Batches of even size leave no short one at a group's end.
    const int64_t batches = (rows_left_ + most - 1) / most;
    batch.rows = (rows_left_ + batches - 1) / batches;
    rows_left_ -= batch.rows;
    if (!sieve_.empty()) return Sift(batch.rows);
    for (const Wanted& column : columns_) {
      field_ = column.field;
      ARROW_ASSIGN_OR_RAISE(batch.columns[field_], column.decoder->Next(batch.rows));
    }
    return batch;
  }

  Status OpenGroup(int index) {
    field_ = -1;
    for (Wanted& column : columns_) column.decoder.reset();
    library_.reset();
    if (!reader_) reader_ = parquet::ParquetFileReader::Open(file_, properties_, footer_->metadata);
    group_ = reader_->RowGroup(index);
    if (group_->metadata()->num_rows() == 0 || !IsNeeded(*group_->metadata())) return Status::OK();
    rows_left_ = group_->metadata()->num_rows();
    for (Wanted& column : columns_) {
      field_ = column.field;
      column.row_bytes = DecodedBytes(*footer_, *group_->metadata(), field_) / rows_left_;
      ARROW_ASSIGN_OR_RAISE(column.decoder, MakeDecoder(index));
    }
    return Status::OK();
  }

  Pages OpenPages(const parquet::ColumnChunkMetaData& chunk, int leaf) {
    using Version = parquet::ApplicationVersion;
    const Version& writer = footer_->metadata->writer_version();
    // The library makes up for what some old writers got wrong.
    if (chunk.compression() != arrow::Compression::SNAPPY || chunk.crypto_metadata() ||
        writer.VersionLt(Version::PARQUET_816_FIXED_VERSION()) ||
        writer.VersionLt(Version::PARQUET_CPP_10353_FIXED_VERSION())) {
      return {group_->GetColumnPageReader(leaf)};
    }
    int64_t start = chunk.data_page_offset();
    if (chunk.has_dictionary_page() && chunk.dictionary_page_offset() > 0) {
      start = std::min(start, chunk.dictionary_page_offset());
    }
    const int64_t size = chunk.total_compressed_size();
    PARQUET_ASSIGN_OR_THROW(const int64_t file_size, file_->GetSize());
    if (start < 0 || size < 0 || size > file_size - start)
      ThrowCorrupt("a column lies outside the file");
    return {parquet::PageReader::Open(properties_.GetStream(file_, start, size), chunk.num_values(),
                                      arrow::Compression::UNCOMPRESSED, properties_,
                                      *footer_->metadata->schema()->Column(leaf)),
            true};
  }

  Result<std::unique_ptr<ColumnDecoder>> MakeDecoder(int group) {
    const TypePtr& type = footer_->schema->field(field_)->type();
    if (!arrow::is_nested(type->id())) {
      const int leaf = footer_->leaves[field_];
      const auto chunk = group_->metadata()->ColumnChunk(leaf);
      const parquet::ColumnDescriptor& column = *footer_->metadata->schema()->Column(leaf);
      auto direct =
          MakeDirectDecoder(column, *chunk, type, [&] { return OpenPages(*chunk, leaf); });
      if (direct) return direct;
    }
    if (!library_) {
      // Its column readers go through every row group that they are told of.
      auto one_group =
          parquet::ParquetFileReader::Open(file_, properties_, footer_->metadata->Subset({group}));
      ARROW_ASSIGN_OR_RAISE(
          library_, parquet::arrow::FileReader::Make(arrow::default_memory_pool(),
                                                     std::move(one_group), ArrowProperties()));
    }
    std::unique_ptr<parquet::arrow::ColumnReader> reader;
    ARROW_RETURN_NOT_OK(library_->GetColumn(field_, &reader));
    return std::make_unique<LibraryDecoder>(std::move(reader), type);
  }

  OpenFile file_;
  FooterPtr footer_;
  int next_group_;
  int end_group_;
  int64_t batch_rows_;
  Counters& counters_;
  Sieve sieve_;
  parquet::ReaderProperties properties_;
  std::unique_ptr<parquet::ParquetFileReader> reader_;
  std::shared_ptr<parquet::RowGroupReader> group_;
  std::unique_ptr<parquet::arrow::FileReader> library_;
  std::vector<Wanted> columns_;
  int64_t rows_left_ = 0;

  /// The column at hand, for errors.
  int field_ = -1;
};

class Parquet final : public TableFormat {
 public:
  Result<TableLayout> Inspect(const OpenFile& file, int64_t piece_bytes) const override {
    ARROW_ASSIGN_OR_RAISE(BufferPtr bytes, ReadFooter(*file));
    ARROW_ASSIGN_OR_RAISE(const FooterPtr footer, ParseFooter(std::move(bytes)));
    Result<TableLayout> layout = GuardParquet([&] { return LayOut(*footer, piece_bytes); });
    ARROW_RETURN_NOT_OK(Damaged(layout.status()));
    return layout;
  }

  Result<std::unique_ptr<Reader>> Open(const OpenFile& file, const TablePiece& piece,
                                       const ColumnSet& wanted, Context& context) const override {
    return SiftParquet(file, piece, [&](const arrow::Schema&) { return Sieve(wanted); }, context);
  }
};

}  // namespace

Result<std::unique_ptr<Reader>> SiftParquet(const OpenFile& file, const TablePiece& piece,
                                            const SieveChoice& choose, Context& context) {
  ARROW_ASSIGN_OR_RAISE(FooterPtr footer, context.job.shared.Get(kFooters)->Get(*file));
  Sieve sieve = choose(*footer->schema);
  if (std::ssize(sieve.needed()) != footer->schema->num_fields()) {
    return Status::IOError("it changed while the job ran; run the job again");
  }
  return std::make_unique<ParquetReader>(file, std::move(footer), piece, std::move(sieve), context);
}

const TableFormat& ParquetFormat() {
  static const Parquet format;
  return format;
}

}  // namespace tenon
