#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "runtime/connectors/sql/written_table.h"
#include "runtime/operator/context.h"

namespace tenon::sql {

/// Where an incremental read_sql keeps its watermark: in each database that its job writes, so that
/// it commits with the rows; and if there is none, in a file.
class WatermarkStore {
 public:
  static Result<WatermarkStore> Of(const v1::Pipeline& pipeline, const std::string& transform);

  /// Waits for other runs of the pipeline, and keeps them out until this one ends. Gives nothing
  /// before the first run. For a pinned task.
  Result<std::string> Load(Context& context) const;

  /// It counts once the job has committed.
  Status Save(const std::string& bytes, Context& context) const;

  /// The `settle` of its transform.
  static Status Settle(bool publish, std::span<const std::string> staged, Context& context);

  /// Sets `dropped` if there was a watermark, even if it then fails.
  Status Reset(Context& context, bool& dropped) const;

 private:
  std::string token_;
  std::vector<WrittenTable> homes_;

  /// Whether the job is a preview, which has no transaction in its homes.
  bool previews_ = false;
};

/// Drops the watermarks of a pipeline. Names each that was there in `dropped`, even if it then
/// fails. Fails if it has no incremental read_sql.
Status ResetWatermarks(const v1::Pipeline& pipeline, Context& context,
                       std::vector<std::string>& dropped);

}  // namespace tenon::sql
