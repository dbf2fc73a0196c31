#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>

#include "runtime/batch/batch.h"

namespace tenon {

namespace v1 {
class FetchRequest;
class Peer;
}  // namespace v1

/// One encoded batch of one producer.
struct Frame {
  uint32_t task = 0;
  std::shared_ptr<arrow::Buffer> data;
};

/// The answer to a fetch, in the order asked for.
class FrameStream {
 public:
  virtual ~FrameStream() = default;

  /// Gives nothing at the end.
  virtual Result<std::optional<Frame>> Next() = 0;
};

/// tenon.v1.Exchange as calls. Thread-safe.
class Peers {
 public:
  virtual ~Peers() = default;

  /// The stream's Next blocks, but gives up when the peer is silent for too long, or soon after
  /// `cancelled` is set. Any failure of the peer or the network is an InputLost.
  virtual std::unique_ptr<FrameStream> Fetch(const v1::Peer& peer, const v1::FetchRequest& request,
                                             const std::atomic<bool>& cancelled) = 0;
};

}  // namespace tenon
