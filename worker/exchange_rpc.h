#pragma once

#include <chrono>
#include <functional>
#include <memory>

#include "net/address.h"
#include "runtime/exchange/peers.h"

namespace grpc {
class Service;
}

/// Both ends of tenon.v1.Exchange.
namespace tenon {

/// Says how long a peer may be silent before it counts as lost. Thread-safe.
using Patience = std::function<std::chrono::milliseconds()>;

/// Opens the answer to a fetch. Thread-safe.
using FrameSource = std::function<Result<std::unique_ptr<FrameStream>>(const v1::FetchRequest&)>;

/// Gives a service that sends frames without copying them, and empty ones while `source` is slow.
std::unique_ptr<grpc::Service> MakeExchangeService(FrameSource source, Patience patience);

/// Gives a client with a channel to each peer. It copies a frame once, into aligned memory.
std::unique_ptr<Peers> MakeExchangeClient(NetOptions options, Patience patience);

}  // namespace tenon
