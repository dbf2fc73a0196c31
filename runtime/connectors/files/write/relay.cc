#include "runtime/connectors/files/write/relay.h"

namespace tenon {

Status Relay::Add(Batch pieces, Backlog& backlog, Context& context) {
  if (turn_ != context.task) return Hold(std::move(pieces), backlog, context);
  ARROW_RETURN_NOT_OK(Write(backlog, context));
  return file_.Add(pieces, context);
}

Status Relay::EndTask(Backlog backlog, Context& context) {
  std::unique_lock lock(mutex_);
  if (context.task < turn_ || !ended_.emplace(context.task, std::move(backlog)).second) {
    return StartOver("a task that writes a file ran twice");
  }
  if (context.task != turn_) return Status::OK();
  while (auto next = ended_.extract(turn_)) {
    lock.unlock();
    ARROW_RETURN_NOT_OK(Write(next.mapped(), context));
    lock.lock();
    ++turn_;
  }
  return Status::OK();
}

Status Relay::Finish(Context& context) {
  const std::scoped_lock lock(mutex_);
  if (!ended_.empty()) return Status::IOError("task ", turn_.load(), " never gave its rows");
  return file_.Finish(context);
}

Status Relay::Hold(Batch pieces, Backlog& backlog, Context& context) {
  // An ended task's backlog cannot be asked to spill, so all together get a small share.
  const int64_t bytes = pieces.Footprint();
  if (held_bytes_ + bytes <= context.memory().limit() / 4 &&
      backlog.memory_.TryResize(backlog.memory_.bytes() + bytes)) {
    held_bytes_ += bytes;
    backlog.pieces_.emplace_back(std::move(pieces));
    return Status::OK();
  }
  if (!backlog.spilled_) backlog.spilled_ = std::make_unique<SpillFile>(context.spill());
  ARROW_ASSIGN_OR_RAISE(const SpillFile::Extent extent, backlog.spilled_->Append(pieces));
  context.counters.spilled_bytes += extent.size;
  backlog.pieces_.emplace_back(extent);
  return Status::OK();
}

Status Relay::Write(Backlog& backlog, Context& context) {
  for (; !backlog.pieces_.empty(); backlog.pieces_.pop_front()) {
    auto& next = backlog.pieces_.front();
    if (const auto* extent = std::get_if<SpillFile::Extent>(&next)) {
      ARROW_ASSIGN_OR_RAISE(next, backlog.spilled_->Read(*extent));
    }
    ARROW_RETURN_NOT_OK(file_.Add(std::get<Batch>(next), context));
  }
  held_bytes_ -= backlog.memory_.bytes();
  backlog.memory_.Resize(0);
  backlog.spilled_.reset();
  return Status::OK();
}

}  // namespace tenon
