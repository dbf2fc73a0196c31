#include "runtime/transforms/steps/divide.h"

#include <utility>
#include <vector>

#include "runtime/batch/gather.h"

namespace tenon {
namespace {

Status EmitRows(int port, Batch batch, std::span<const uint32_t> rows, Output& out) {
  if (rows.empty()) return Status::OK();
  if (std::ssize(rows) < batch.rows) {
    ARROW_ASSIGN_OR_RAISE(batch, Take(batch, rows));
  }
  return out.Emit(port, std::move(batch));
}

}  // namespace

ColumnSet WantedOfEither(const Demand& demand) {
  ColumnSet wanted = demand.columns;
  for (size_t i = 0; demand.rejected_used && i < wanted.size(); ++i) {
    if (demand.rejected_columns[i]) wanted[i] = true;
  }
  return wanted;
}

Status Divide(const Batch& batch, std::span<const uint32_t> kept, const Demand& demand,
              Output& out) {
  ARROW_RETURN_NOT_OK(EmitRows(kMainPort, batch.Keep(demand.columns), kept, out));
  if (!demand.rejected_used) return Status::OK();
  std::vector<uint32_t> rejected;
  rejected.reserve(batch.rows - kept.size());
  for (uint32_t row = 0; row < batch.rows; ++row) {
    const size_t next_kept = row - rejected.size();
    if (next_kept == kept.size() || kept[next_kept] != row) rejected.push_back(row);
  }
  return EmitRows(kRejectedPort, batch.Keep(demand.rejected_columns), rejected, out);
}

}  // namespace tenon
