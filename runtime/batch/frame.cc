#include "runtime/batch/frame.h"

#include <arrow/array/array_base.h>
#include <arrow/buffer.h>
#include <arrow/io/memory.h>
#include <arrow/ipc/dictionary.h>
#include <arrow/ipc/reader.h>
#include <arrow/ipc/writer.h>
#include <arrow/record_batch.h>
#include <arrow/util/compression.h>
#include <arrow/util/key_value_metadata.h>

namespace tenon {
namespace {

/// The schema's one metadata value has a character for each column: whether the frame holds it.
constexpr char kPresent = '1';
constexpr char kAbsent = '0';

}  // namespace

Result<std::shared_ptr<arrow::Buffer>> EncodeFrame(const Batch& batch, bool compress) {
  arrow::FieldVector fields;
  arrow::ArrayVector present;
  std::string layout;
  for (const Column& column : batch.columns) {
    layout += column ? kPresent : kAbsent;
    if (!column) continue;
    fields.push_back(arrow::field("", column->type()));
    present.push_back(column);
  }
  const auto schema = arrow::schema(fields, arrow::key_value_metadata({"columns"}, {layout}));

  auto options = arrow::ipc::IpcWriteOptions::Defaults();
  options.use_threads = false;
  if (compress) {
    ARROW_ASSIGN_OR_RAISE(options.codec, arrow::util::Codec::Create(arrow::Compression::LZ4_FRAME));
  }
  const int64_t expected = batch.Bytes() + 256 * static_cast<int64_t>(fields.size()) + 1024;
  ARROW_ASSIGN_OR_RAISE(auto sink, arrow::io::BufferOutputStream::Create(expected));
  ARROW_ASSIGN_OR_RAISE(auto writer, arrow::ipc::MakeStreamWriter(sink, schema, options));
  ARROW_RETURN_NOT_OK(
      writer->WriteRecordBatch(*arrow::RecordBatch::Make(schema, batch.rows, present)));
  ARROW_RETURN_NOT_OK(writer->Close());
  return sink->Finish();
}

Result<Batch> DecodeFrame(const std::shared_ptr<arrow::Buffer>& frame) {
  auto options = arrow::ipc::IpcReadOptions::Defaults();
  options.use_threads = false;
  options.ensure_alignment = arrow::ipc::Alignment::kDataTypeSpecificAlignment;
  arrow::io::BufferReader source(frame);
  ARROW_ASSIGN_OR_RAISE(auto reader, arrow::ipc::RecordBatchStreamReader::Open(&source, options));
  ARROW_ASSIGN_OR_RAISE(auto rows, reader->Next());
  const auto& metadata = reader->schema()->metadata();
  if (!rows || !metadata || metadata->size() != 1 ||
      std::ranges::count(metadata->value(0), kPresent) != rows->num_columns()) {
    return Status::IOError("a frame of stored rows is damaged");
  }
  Batch batch{rows->num_rows(), {}};
  int next = 0;
  for (char mark : metadata->value(0)) {
    batch.columns.push_back(mark == kPresent ? rows->column(next++) : nullptr);
  }
  return batch;
}

Result<std::string> EncodeSchema(const arrow::Schema& schema) {
  ARROW_ASSIGN_OR_RAISE(auto bytes, arrow::ipc::SerializeSchema(schema));
  return bytes->ToString();
}

Result<SchemaPtr> DecodeSchema(std::string_view bytes) {
  arrow::io::BufferReader source(arrow::Buffer::FromString(std::string(bytes)));
  arrow::ipc::DictionaryMemo dictionaries;
  return arrow::ipc::ReadSchema(&source, &dictionaries);
}

}  // namespace tenon
