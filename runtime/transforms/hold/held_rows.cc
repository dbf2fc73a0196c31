#include "runtime/transforms/hold/held_rows.h"

namespace tenon {

Status HeldRows::Add(Batch batch) {
  rows_ += batch.rows;
  ARROW_RETURN_NOT_OK(recent_.Add(std::move(batch)));
  if (memory_.TryResize(recent_.bytes())) return Status::OK();
  ARROW_ASSIGN_OR_RAISE(const std::vector<Batch> batches, recent_.Take());
  const int64_t before = file_->size();
  for (const Batch& held : batches) ARROW_RETURN_NOT_OK(earlier_.Append(held));
  context_.counters.spilled_bytes += file_->size() - before;
  memory_.Resize(0);
  return Status::OK();
}

Status HeldRows::Replay(const std::function<Status(Batch)>& take) {
  for (size_t i = 0; i < earlier_.batches(); ++i) {
    ARROW_RETURN_NOT_OK(context_.CheckCancelled());
    ARROW_ASSIGN_OR_RAISE(Batch batch, earlier_.Read(i));
    ARROW_RETURN_NOT_OK(take(std::move(batch)));
  }
  ARROW_ASSIGN_OR_RAISE(std::vector<Batch> batches, recent_.Take());
  for (Batch& batch : batches) ARROW_RETURN_NOT_OK(take(std::move(batch)));
  memory_.Resize(0);
  return Status::OK();
}

}  // namespace tenon
