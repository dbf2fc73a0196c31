#include "runtime/transforms/hold/held_rows.h"

namespace tenon {

Status HeldRows::Add(Batch batch) {
  rows_ += batch.rows;
  ARROW_RETURN_NOT_OK(recent_.Add(std::move(batch)));
  if (memory_.TryResize(recent_.bytes())) return Status::OK();
  ARROW_ASSIGN_OR_RAISE(const std::vector<Batch> batches, recent_.Take());
  for (const Batch& held : batches) {
    context_.counters.spilled_bytes += held.Bytes();
    ARROW_RETURN_NOT_OK(earlier_.Append(held));
  }
  memory_.Resize(0);
  return Status::OK();
}

Status HeldRows::Replay(const std::function<Status(Batch)>& take) {
  ARROW_RETURN_NOT_OK(earlier_.ForEach([&](Batch batch) {
    ARROW_RETURN_NOT_OK(context_.CheckCancelled());
    return take(std::move(batch));
  }));
  ARROW_ASSIGN_OR_RAISE(std::vector<Batch> batches, recent_.Take());
  for (Batch& batch : batches) ARROW_RETURN_NOT_OK(take(std::move(batch)));
  memory_.Resize(0);
  return Status::OK();
}

}  // namespace tenon
