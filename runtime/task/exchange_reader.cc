#include "runtime/task/exchange_reader.h"

#include <arrow/buffer.h>

#include <utility>

#include "runtime/batch/frame.h"
#include "runtime/batch/packing.h"

namespace tenon {
namespace {

/// Streams are opened before their turn, up to this many, so that peers send while we work.
constexpr int kStreamsAhead = 4;

}  // namespace

Result<LocalPieces> LocalPieces::Find(const ExchangeStore& store, const std::string& worker_id,
                                      const v1::ExchangeRead& rows,
                                      std::span<const uint32_t> tasks) {
  LocalPieces pieces;
  pieces.cursor_ = pieces.start_ = {rows.first_bucket(), rows.end_bucket()};
  for (uint32_t task : tasks) {
    auto output = store.Find({rows.exchange().stage(), rows.exchange().port(), task});
    if (!output) {
      return InputLost(worker_id, "worker " + worker_id + " no longer holds rows of stage " +
                                      std::to_string(rows.exchange().stage()));
    }
    pieces.outputs_.emplace_back(task, std::move(output));
  }
  return pieces;
}

Result<std::optional<StoredOutput::Content>> LocalPieces::Next() {
  for (; next_ < outputs_.size(); ++next_, cursor_ = start_) {
    ARROW_ASSIGN_OR_RAISE(auto content, outputs_[next_].second->Next(cursor_));
    if (content) return content;
  }
  return std::nullopt;
}

ExchangeReader::ExchangeReader(const ExchangeStore& store, Peers* peers, v1::FetchRequest request,
                               std::shared_ptr<const v1::Placement> placement,
                               std::atomic<int64_t>& received, const std::atomic<bool>& cancelled)
    : store_(store),
      peers_(peers),
      request_(std::move(request)),
      placement_(std::move(placement)),
      received_(received),
      cancelled_(cancelled),
      task_(request_.rows().first_task()),
      opened_through_(task_) {
  for (uint32_t task = task_; placement_ && task < request_.rows().end_task(); ++task) {
    const uint32_t peer = placement_->peer_of_task(static_cast<int>(task));
    if (placement_->peers(static_cast<int>(peer)).id() != request_.worker_id()) {
      remotes_[peer].tasks.push_back(task);
    }
  }
}

void ExchangeReader::OpenStreams() {
  if (remotes_.empty()) return;
  for (; opened_through_ < request_.rows().end_task() &&
         (opened_through_ <= task_ || open_streams_ < kStreamsAhead);
       ++opened_through_) {
    const uint32_t place = placement_->peer_of_task(static_cast<int>(opened_through_));
    const auto remote = remotes_.find(place);
    if (remote == remotes_.end() || remote->second.stream || remote->second.ended) continue;
    const v1::Peer& peer = placement_->peers(static_cast<int>(place));
    v1::FetchRequest request = request_;
    request.set_worker_id(peer.id());
    request.mutable_tasks()->Assign(remote->second.tasks.begin(), remote->second.tasks.end());
    remote->second.stream = peers_->Fetch(peer, request, cancelled_);
    ++open_streams_;
  }
}

Result<std::optional<Batch>> ExchangeReader::Next() {
  return Reassemble([this] { return NextPiece(); });
}

Result<std::optional<Batch>> ExchangeReader::NextPiece() {
  for (; task_ < request_.rows().end_task(); ++task_) {
    auto remote = remotes_.end();
    if (!remotes_.empty()) {
      OpenStreams();
      remote = remotes_.find(placement_->peer_of_task(static_cast<int>(task_)));
    }
    ARROW_ASSIGN_OR_RAISE(std::optional<Batch> piece,
                          remote == remotes_.end() ? NextLocal() : NextRemote(remote->second));
    if (piece) return piece;
  }
  return std::nullopt;
}

Result<std::optional<Batch>> ExchangeReader::NextLocal() {
  if (!local_) {
    ARROW_ASSIGN_OR_RAISE(LocalPieces pieces, LocalPieces::Find(store_, request_.worker_id(),
                                                                request_.rows(), {&task_, 1}));
    local_ = std::move(pieces);
  }
  ARROW_ASSIGN_OR_RAISE(auto content, local_->Next());
  if (!content) {
    local_.reset();
    return std::nullopt;
  }
  return content->frame ? DecodeFrame(content->frame) : std::move(content->batch);
}

Result<std::optional<Batch>> ExchangeReader::NextRemote(Remote& remote) {
  if (!remote.ahead && !remote.ended) {
    ARROW_ASSIGN_OR_RAISE(remote.ahead, remote.stream->Next());
    if (!remote.ahead) {
      remote.ended = true;
      remote.stream = nullptr;
      --open_streams_;
    }
  }
  if (!remote.ahead || remote.ahead->task != task_) return std::nullopt;
  const std::shared_ptr<arrow::Buffer> frame = std::move(remote.ahead->data);
  remote.ahead.reset();
  received_ += frame->size();
  return DecodeFrame(frame);
}

}  // namespace tenon
