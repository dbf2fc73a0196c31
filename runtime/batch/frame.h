#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "runtime/batch/batch.h"

namespace tenon {

/// A batch as bytes, for a spill file or the network: an Arrow IPC stream of its present columns.
Result<std::shared_ptr<arrow::Buffer>> EncodeFrame(const Batch& batch, bool compress);

/// The batch may share the frame's memory.
Result<Batch> DecodeFrame(const std::shared_ptr<arrow::Buffer>& frame);

/// A schema as Arrow IPC bytes, as a Discovery holds it.
Result<std::string> EncodeSchema(const arrow::Schema& schema);
Result<SchemaPtr> DecodeSchema(std::string_view bytes);

}  // namespace tenon
