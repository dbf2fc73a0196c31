#include "cli/client/job_rows.h"

#include <arrow/array/array_binary.h>
#include <arrow/io/file.h>
#include <arrow/ipc/reader.h>
#include <arrow/record_batch.h>

#include <utility>

#include "runtime/base/names.h"
#include "runtime/pipeline/taps.h"
#include "runtime/values/format.h"

namespace tenon {
namespace {

Result<hop::Lines> ReadLines(const std::string& path, const std::string& output) {
  constexpr int64_t kMostBytes = int64_t{64} << 20;
  constexpr int64_t kMostValues = 4'000'000;
  const Status too_many = Status::IOError("the rows that ", Quote(output), " hands on are over ",
                                          FormatBytes(kMostBytes), " or ", kMostValues / 2,
                                          " values; pass them through a table or a file");
  ARROW_ASSIGN_OR_RAISE(const auto file, arrow::io::ReadableFile::Open(path));
  if (file->GetSize().ValueOr(0) > kMostBytes) return too_many;
  ARROW_ASSIGN_OR_RAISE(const auto reader, arrow::ipc::RecordBatchStreamReader::Open(file));
  ARROW_ASSIGN_OR_RAISE(const auto batches, reader->ToRecordBatches());
  hop::Lines lines;
  for (const auto& batch : batches) {
    const size_t first = lines.size();
    if ((std::ssize(lines) + batch->num_rows()) * batch->num_columns() > kMostValues) {
      return too_many;
    }
    lines.resize(first + batch->num_rows());
    for (const Column& column : batch->columns()) {
      ARROW_ASSIGN_OR_RAISE(const Column texts, FormatColumn(column));
      size_t row = first;
      for (const auto value : static_cast<const arrow::StringArray&>(*texts)) {
        lines[row++].emplace_back(value);
      }
    }
  }
  return lines;
}

}  // namespace

Result<std::vector<hop::Lines>> RunForRows(v1::Pipeline pipeline,
                                           const std::vector<std::string>& outputs,
                                           const std::string& folder,
                                           const std::function<Status(v1::Pipeline)>& run) {
  const auto name = [](size_t i) { return "rows-" + std::to_string(i) + ".arrows"; };
  for (size_t i = 0; i < outputs.size(); ++i) {
    ARROW_RETURN_NOT_OK(Capture(pipeline, outputs[i], folder + "/" + name(i), name(i)));
  }
  ARROW_RETURN_NOT_OK(run(std::move(pipeline)));
  std::vector<hop::Lines> all(outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i) {
    ARROW_ASSIGN_OR_RAISE(all[i], ReadLines(folder + "/" + name(i), outputs[i]));
  }
  return all;
}

}  // namespace tenon
