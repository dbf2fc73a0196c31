#include <arrow/array/array_base.h>
#include <arrow/array/util.h>
#include <arrow/io/interfaces.h>
#include <arrow/ipc/reader.h>
#include <arrow/type_traits.h>

#include <algorithm>

#include "runtime/base/names.h"
#include "runtime/connectors/files/table_format.h"
#include "runtime/values/cast.h"
#include "runtime/values/types.h"

namespace tenon {
namespace {

namespace ipc = arrow::ipc;
using RecordBatchPtr = std::shared_ptr<arrow::RecordBatch>;

/// What a value of varying size is taken to need, at least.
constexpr int64_t kVariableBytes = 16;

Status Explain(const Status& status) {
  if (status.ok()) return status;
  return status.WithMessage(
      "cannot read it as Arrow IPC (", status.message(),
      "); if it is cut short or damaged, get a whole copy, else set 'format'");
}

template <class T>
Result<T> Explain(Result<T> result) {
  ARROW_RETURN_NOT_OK(Explain(result.status()));
  return result;
}

/// Nothing in a file is trusted: an offset that points astray would crash whatever came next.
Result<Column> Checked(const Column& column) {
  if (!arrow::is_temporal(column->type_id())) {
    ARROW_RETURN_NOT_OK(column->ValidateFull());
    return column;
  }
  // Arrow would refuse 24:00:00, which databases allow. Any time is safe, if NULLs are recounted.
  const auto data = column->data()->Copy();
  data->null_count = arrow::kUnknownNullCount;
  return arrow::MakeArray(data);
}

/// The record batches of a file, which can start anywhere, or of a stream.
struct Source {
  SchemaPtr schema;

  /// One of these is null.
  std::shared_ptr<ipc::RecordBatchFileReader> file;
  std::shared_ptr<ipc::RecordBatchStreamReader> stream;
};

/// Only `fields` are read; all, if none is listed.
Result<Source> OpenSource(const OpenFile& file, std::vector<int> fields) {
  constexpr std::string_view kMagic = "ARROW1";
  ipc::IpcReadOptions options;
  options.use_threads = false;
  options.included_fields = std::move(fields);
  options.ensure_alignment = ipc::Alignment::kDataTypeSpecificAlignment;
  ARROW_ASSIGN_OR_RAISE(const auto head, file->ReadAt(0, kMagic.size()));
  if (std::string_view(*head) == kMagic) {
    ARROW_ASSIGN_OR_RAISE(auto reader, Explain(ipc::RecordBatchFileReader::Open(file, options)));
    return Source{reader->schema(), reader, nullptr};
  }
  ARROW_ASSIGN_OR_RAISE(const int64_t size, file->GetSize());
  ARROW_ASSIGN_OR_RAISE(const auto bytes, arrow::io::RandomAccessFile::GetStream(file, 0, size));
  ARROW_ASSIGN_OR_RAISE(auto reader, Explain(ipc::RecordBatchStreamReader::Open(bytes, options)));
  return Source{reader->schema(), nullptr, reader};
}

int64_t ValueBytes(const arrow::DataType& type) {
  return arrow::is_fixed_width(type.id()) ? (type.bit_width() + 7) / 8 : kVariableBytes;
}

/// The column that costs least to read, for when only the number of rows is wanted.
std::vector<int> Cheapest(const arrow::Schema& schema) {
  const arrow::FieldVector& fields = schema.fields();
  if (fields.empty()) return {};
  auto cost = [](const auto& field) { return ValueBytes(*field->type()); };
  return {static_cast<int>(std::ranges::min_element(fields, {}, cost) - fields.begin())};
}

/// Counts the rows of a file's record batches, and groups those into pieces.
Status CutPieces(ipc::RecordBatchFileReader& file, int64_t size, int64_t piece_bytes,
                 TableLayout& layout) {
  const int batches = file.num_record_batches();
  for (int index = 0; index < batches; ++index) {
    ARROW_ASSIGN_OR_RAISE(const RecordBatchPtr batch, Explain(file.ReadRecordBatch(index)));
    ARROW_RETURN_NOT_OK(batch->Validate());
    if (batch->num_rows() <= 0) continue;
    if (layout.pieces.empty() || layout.pieces.back().bytes >= piece_bytes) {
      layout.pieces.push_back({.begin = index, .rows_before = layout.rows});
    }
    layout.pieces.back().end = index + 1;
    layout.pieces.back().bytes += size / batches;
    layout.rows += batch->num_rows();
  }
  return Status::OK();
}

class ArrowReader final : public Reader {
 public:
  ArrowReader(Source source, const TablePiece& piece, std::vector<int> fields, size_t columns,
              int64_t batch_rows)
      : source_(std::move(source)),
        next_(static_cast<int>(piece.begin)),
        end_(source_.file ? std::min<int64_t>(piece.end, source_.file->num_record_batches()) : 0),
        fields_(std::move(fields)),
        columns_(columns),
        batch_rows_(batch_rows) {}

  Result<bool> Read(Output& out) override {
    if (done_ == whole_.rows) return Load();
    Batch batch = whole_.Slice(done_, std::min(step_, whole_.rows - done_));
    done_ += batch.rows;
    for (const int field : fields_) {
      Column& column = batch.columns[field];
      const TypePtr carried = CarriedType(column->type());
      if (carried->Equals(*column->type())) continue;
      ARROW_ASSIGN_OR_RAISE(column, Cast(column, carried));
    }
    ARROW_RETURN_NOT_OK(out.Emit(std::move(batch)));
    return true;
  }

 private:
  Result<RecordBatchPtr> NextRecordBatch() {
    if (source_.stream) return source_.stream->Next();
    if (next_ >= end_) return nullptr;
    return source_.file->ReadRecordBatch(next_++);
  }

  Result<bool> Load() {
    whole_ = {0, std::vector<Column>(columns_)};
    done_ = 0;
    ARROW_ASSIGN_OR_RAISE(const RecordBatchPtr read, Explain(NextRecordBatch()));
    if (!read) return false;
    whole_.rows = read->num_rows();
    ARROW_RETURN_NOT_OK(Explain(read->Validate()));
    for (size_t i = 0; i < fields_.size(); ++i) {
      ARROW_ASSIGN_OR_RAISE(whole_.columns[fields_[i]], Explain(Checked(read->column(i))));
    }
    step_ =
        std::clamp<int64_t>(whole_.rows / (whole_.Bytes() / kBatchBytes + 1) + 1, 1, batch_rows_);
    return true;
  }

  Source source_;
  int next_;
  int64_t end_;
  std::vector<int> fields_;
  size_t columns_;
  int64_t batch_rows_;

  /// The record batch at hand, and how it is handed on.
  Batch whole_;
  int64_t done_ = 0;
  int64_t step_ = 0;
};

class ArrowIpc final : public TableFormat {
 public:
  Result<TableLayout> Inspect(const OpenFile& file, int64_t piece_bytes) const override {
    ARROW_ASSIGN_OR_RAISE(const Source source, OpenSource(file, {}));
    ARROW_ASSIGN_OR_RAISE(const int64_t size, file->GetSize());
    arrow::FieldVector fields;
    int64_t row_bytes = 1;
    for (const auto& field : source.schema->fields()) {
      fields.push_back(arrow::field(field->name(), CarriedType(field->type())));
      row_bytes += ValueBytes(*fields.back()->type());
    }
    TableLayout layout{arrow::schema(fields)};
    if (source.file) {
      ARROW_ASSIGN_OR_RAISE(const Source narrow, OpenSource(file, Cheapest(*source.schema)));
      ARROW_RETURN_NOT_OK(CutPieces(*narrow.file, size, piece_bytes, layout));
    } else {
      layout.rows = size / row_bytes;
      layout.pieces.push_back({.bytes = size});
    }
    // What the file holds beyond these sizes belongs to the values of varying size.
    auto varies = [](const auto& field) { return !arrow::is_fixed_width(field->type()->id()); };
    const int64_t extra = std::max<int64_t>(size - layout.rows * row_bytes, 0) /
                          std::max<int64_t>(std::ranges::count_if(fields, varies), 1);
    for (const auto& field : fields) {
      layout.column_bytes.push_back(layout.rows * ValueBytes(*field->type()) +
                                    (varies(field) ? extra : 0));
    }
    return layout;
  }

  Result<std::unique_ptr<Reader>> Open(const OpenFile& file, const TablePiece& piece,
                                       const ColumnSet& wanted, Context& context) const override {
    std::vector<int> fields;
    for (int field = 0; field < std::ssize(wanted); ++field) {
      if (wanted[field]) fields.push_back(field);
    }
    ARROW_ASSIGN_OR_RAISE(Source source, OpenSource(file, fields));
    if (fields.empty()) {
      ARROW_ASSIGN_OR_RAISE(source, OpenSource(file, Cheapest(*source.schema)));
    }
    return std::make_unique<ArrowReader>(std::move(source), piece, std::move(fields), wanted.size(),
                                         context.job.batch_rows);
  }
};

}  // namespace

const TableFormat& ArrowFormat() {
  static const ArrowIpc format;
  return format;
}

}  // namespace tenon
