#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <optional>

#include "runtime/exchange/peers.h"
#include "runtime/exchange/store.h"
#include "tenon/v1/cluster.pb.h"

namespace tenon {

/// Gives the pieces that this worker holds of some producers and buckets, in order.
class LocalPieces {
 public:
  /// Fails with InputLost if the worker lacks one of `tasks`.
  static Result<LocalPieces> Find(const ExchangeStore& store, const std::string& worker_id,
                                  const v1::ExchangeRead& rows, std::span<const uint32_t> tasks);

  /// Gives nothing at the end.
  Result<std::optional<StoredOutput::Content>> Next();

  /// The producer of the last piece.
  uint32_t task() const { return outputs_[next_].first; }

 private:
  std::vector<std::pair<uint32_t, std::shared_ptr<const StoredOutput>>> outputs_;
  size_t next_ = 0;
  StoredOutput::Cursor start_;
  StoredOutput::Cursor cursor_;
};

/// Reads stored rows in the order of their producers, wherever those ran.
class ExchangeReader {
 public:
  /// `request` names the run and the rows. With no `placement`, all are on this worker.
  ExchangeReader(const ExchangeStore& store, Peers* peers, v1::FetchRequest request,
                 std::shared_ptr<const v1::Placement> placement, std::atomic<int64_t>& received,
                 const std::atomic<bool>& cancelled);

  /// Asks the next few peers for their rows, without waiting. Next does so too.
  void OpenStreams();

  /// Gives a batch, made of several pieces if they are small; nothing at the end.
  Result<std::optional<Batch>> Next();

 private:
  /// One stream brings all that is wanted of a peer.
  struct Remote {
    std::vector<uint32_t> tasks;
    std::unique_ptr<FrameStream> stream;
    std::optional<Frame> ahead;
    bool ended = false;
  };

  Result<std::optional<Batch>> NextPiece();
  Result<std::optional<Batch>> NextLocal();
  Result<std::optional<Batch>> NextRemote(Remote& remote);

  const ExchangeStore& store_;
  Peers* const peers_;
  const v1::FetchRequest request_;
  const std::shared_ptr<const v1::Placement> placement_;
  std::atomic<int64_t>& received_;
  const std::atomic<bool>& cancelled_;

  uint32_t task_;
  std::optional<LocalPieces> local_;
  std::map<uint32_t, Remote> remotes_;  // By place in the placement's peers.
  uint32_t opened_through_;
  int open_streams_ = 0;
};

}  // namespace tenon
