#include "worker/exchange_rpc.h"

#include <arrow/buffer.h>
#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/wire_format_lite.h>
#include <grpcpp/support/proto_buffer_reader.h>

#include <array>
#include <climits>
#include <condition_variable>
#include <map>
#include <mutex>
#include <thread>
#include <utility>

#include "net/rpc.h"
#include "runtime/base/names.h"
#include "tenon/v1/cluster.grpc.pb.h"
#include "worker/pause_point.h"

namespace tenon {
namespace {

using Clock = std::chrono::steady_clock;
using google::protobuf::internal::WireFormatLite;
using google::protobuf::io::CodedInputStream;
using google::protobuf::io::CodedOutputStream;

// A generated v1::Frame would copy its bytes twice at each end. So both ends register the method
// as the generated stubs do, but with raw bytes for its answer.
constexpr const char* kFetchMethod = "/tenon.v1.Exchange/Fetch";
constexpr auto kFetchType = grpc::internal::RpcMethod::SERVER_STREAMING;
constexpr uint32_t kTaskTag =
    WireFormatLite::MakeTag(v1::Frame::kTaskFieldNumber, WireFormatLite::WIRETYPE_VARINT);
constexpr uint32_t kDataTag =
    WireFormatLite::MakeTag(v1::Frame::kDataFieldNumber, WireFormatLite::WIRETYPE_LENGTH_DELIMITED);
constexpr int kMaxHeadBytes = 12;
constexpr int64_t kMaxFrameBytes = INT_MAX - kMaxHeadBytes;

constexpr auto kCancelCheckInterval = std::chrono::milliseconds(20);
constexpr auto kUnusedChannelLife = std::chrono::minutes(5);

/// Gives a v1::Frame that shares the frame's buffer.
grpc::ByteBuffer ToWire(const Frame& frame) {
  std::array<uint8_t, kMaxHeadBytes> head{};
  uint8_t* end = head.data();
  for (const uint32_t word :
       {kTaskTag, frame.task, kDataTag, static_cast<uint32_t>(frame.data->size())}) {
    end = CodedOutputStream::WriteVarint32ToArray(word, end);
  }
  using Owner = std::shared_ptr<arrow::Buffer>;
  const std::array slices = {
      grpc::Slice(head.data(), end - head.data()),
      grpc::Slice(
          const_cast<uint8_t*>(frame.data->data()), frame.data->size(),
          [](void* owner) { delete static_cast<Owner*>(owner); }, new Owner(frame.data)),
  };
  return {slices.data(), slices.size()};
}

/// Consumes a v1::Frame.
Result<Frame> FromWire(grpc::ByteBuffer& received) {
  grpc::ByteBuffer wire;
  wire.Swap(&received);
  grpc::ProtoBufferReader reader(&wire);
  CodedInputStream input(&reader);
  Frame frame;
  for (uint32_t tag = input.ReadTag(); tag != 0; tag = input.ReadTag()) {
    uint32_t size = 0;
    bool whole = false;
    if (tag == kTaskTag) {
      whole = input.ReadVarint32(&frame.task);
    } else if (tag != kDataTag) {
      whole = WireFormatLite::SkipField(&input, tag);
    } else if (input.ReadVarint32(&size) && size <= wire.Length()) {
      ARROW_ASSIGN_OR_RAISE(frame.data, arrow::AllocateBuffer(size));
      whole = input.ReadRaw(frame.data->mutable_data(), static_cast<int>(size));
    }
    if (!whole) return Status::IOError("it sent a broken frame");
  }
  return frame;
}

/// Writes one answer, and an empty frame whenever an interval passes without a real one.
class FrameWriter {
 public:
  FrameWriter(grpc::ServerWriter<grpc::ByteBuffer>& writer, Clock::duration interval)
      : writer_(writer),
        ticker_([this, interval](const std::stop_token& stop) { KeepAlive(interval, stop); }) {}

  Status Write(const Frame& frame) {
    if (frame.data->size() > kMaxFrameBytes) {
      return Status::CapacityError("a batch of ", FormatBytes(frame.data->size()),
                                   " is too large to send; the limit is 2 GiB");
    }
    const std::scoped_lock lock(mutex_);
    wrote_ = true;
    return writer_.Write(ToWire(frame)) ? Status::OK() : Status::Cancelled("the peer has gone");
  }

 private:
  void KeepAlive(Clock::duration interval, const std::stop_token& stop) {
    std::condition_variable_any sleep;
    std::unique_lock lock(mutex_);
    while (!sleep.wait_for(lock, stop, interval, [&] { return stop.stop_requested(); })) {
      if (std::exchange(wrote_, false)) continue;
      writer_.Write(ToWire({.data = std::make_shared<arrow::Buffer>("")}));
    }
  }

  grpc::ServerWriter<grpc::ByteBuffer>& writer_;
  std::mutex mutex_;
  bool wrote_ = false;
  std::jthread ticker_;
};

class ExchangeService final : public grpc::Service {
 public:
  ExchangeService(FrameSource source, Patience patience)
      : source_(std::move(source)), patience_(std::move(patience)) {
    using Handler =
        grpc::internal::ServerStreamingHandler<ExchangeService, v1::FetchRequest, grpc::ByteBuffer>;
    const auto fetch = [](ExchangeService* self, grpc::ServerContext*,
                          const v1::FetchRequest* request,
                          grpc::ServerWriter<grpc::ByteBuffer>* writer) {
      return ToRpcStatus(self->Fetch(*request, *writer));
    };
    AddMethod(
        new grpc::internal::RpcServiceMethod(kFetchMethod, kFetchType, new Handler(fetch, this)));
  }

 private:
  Status Fetch(const v1::FetchRequest& request, grpc::ServerWriter<grpc::ByteBuffer>& wire) {
    FrameWriter writer(wire, patience_() / 5);
    ARROW_ASSIGN_OR_RAISE(const std::unique_ptr<FrameStream> frames, source_(request));
    while (true) {
      ARROW_ASSIGN_OR_RAISE(const std::optional<Frame> frame, frames->Next());
      if (!frame) return Status::OK();
      ARROW_RETURN_NOT_OK(writer.Write(*frame));
      PausePoint("exchange");
    }
  }

  const FrameSource source_;
  const Patience patience_;
};

/// One Fetch call. It starts at once, so the peer sends while the caller is busy with others.
class FetchCall final : public FrameStream {
 public:
  FetchCall(v1::Peer peer, Result<std::shared_ptr<grpc::Channel>> channel,
            const v1::FetchRequest& request, std::chrono::milliseconds patience,
            const std::atomic<bool>& cancelled)
      : peer_(std::move(peer)), patience_(patience), cancelled_(cancelled) {
    if (!channel.ok()) {
      end_ = channel.status();
      return;
    }
    reader_.reset(grpc::internal::ClientAsyncReaderFactory<grpc::ByteBuffer>::Create(
        channel->get(), &queue_, {kFetchMethod, kFetchType}, &context_, request, true, this));
  }

  ~FetchCall() override {
    context_.TryCancel();
    queue_.Shutdown();
    void* tag = nullptr;
    bool ok = false;
    while (queue_.Next(&tag, &ok)) {
    }
  }

  Result<std::optional<Frame>> Next() override {
    while (!end_) {
      Result<Frame> frame = Receive();
      if (!frame.ok()) {
        end_ = frame.status();
      } else if (frame->data && frame->data->size() > 0) {
        return std::move(*frame);
      }
    }
    if (end_->ok()) return std::nullopt;
    if (cancelled_) return Status::Cancelled("the task was cancelled");
    if (end_->IsOutOfMemory()) return *end_;
    return InputLost(peer_.id(), "cannot fetch rows from worker " + peer_.id() + " at " +
                                     peer_.address() + ": " + end_->message());
  }

 private:
  /// Gives the next message, or notes that there is none.
  Result<Frame> Receive() {
    if (!std::exchange(started_, true)) ARROW_RETURN_NOT_OK(Await());
    reader_->Read(&wire_, this);
    ARROW_ASSIGN_OR_RAISE(const bool read, Await());
    if (read) return FromWire(wire_);
    reader_->Finish(&status_, this);
    ARROW_RETURN_NOT_OK(Await());
    end_ = FromRpcStatus(status_);
    return Frame{};
  }

  /// Waits for the one operation in progress, and says whether it succeeded.
  Result<bool> Await() {
    const Clock::time_point deadline = Clock::now() + patience_;
    void* tag = nullptr;
    bool ok = false;
    while (!cancelled_) {
      const auto event =
          queue_.AsyncNext(&tag, &ok, std::chrono::system_clock::now() + kCancelCheckInterval);
      if (event == grpc::CompletionQueue::GOT_EVENT) return ok;
      if (Clock::now() > deadline) {
        return Status::IOError("it was silent for ", patience_.count(), " ms");
      }
    }
    return Status::Cancelled("the task was cancelled");
  }

  const v1::Peer peer_;
  const std::chrono::milliseconds patience_;
  const std::atomic<bool>& cancelled_;
  grpc::CompletionQueue queue_;
  grpc::ClientContext context_;
  grpc::ByteBuffer wire_;
  grpc::Status status_;
  std::unique_ptr<grpc::ClientAsyncReader<grpc::ByteBuffer>> reader_;
  bool started_ = false;
  std::optional<Status> end_;
};

class ExchangeClient final : public Peers {
 public:
  ExchangeClient(NetOptions options, Patience patience)
      : options_(std::move(options)), patience_(std::move(patience)) {}

  std::unique_ptr<FrameStream> Fetch(const v1::Peer& peer, const v1::FetchRequest& request,
                                     const std::atomic<bool>& cancelled) override {
    return std::make_unique<FetchCall>(peer, ChannelTo(peer), request, patience_(), cancelled);
  }

 private:
  struct Link {
    std::shared_ptr<grpc::Channel> channel;
    Clock::time_point last_used;
  };

  Result<std::shared_ptr<grpc::Channel>> ChannelTo(const v1::Peer& peer) {
    const Clock::time_point now = Clock::now();
    const std::scoped_lock lock(mutex_);
    Link& link = links_[peer.address()];
    link.last_used = now;
    // A failed channel would refuse calls until its backoff ends, though the peer may be back.
    if (!link.channel || link.channel->GetState(false) == GRPC_CHANNEL_TRANSIENT_FAILURE) {
      ARROW_ASSIGN_OR_RAISE(link.channel, Dial(peer.address(), options_));
      std::erase_if(links_, [&](const auto& entry) {
        return now - entry.second.last_used > kUnusedChannelLife;
      });
    }
    return link.channel;
  }

  const NetOptions options_;
  const Patience patience_;
  std::mutex mutex_;
  std::map<std::string, Link> links_;
};

}  // namespace

std::unique_ptr<grpc::Service> MakeExchangeService(FrameSource source, Patience patience) {
  return std::make_unique<ExchangeService>(std::move(source), std::move(patience));
}

std::unique_ptr<Peers> MakeExchangeClient(NetOptions options, Patience patience) {
  return std::make_unique<ExchangeClient>(std::move(options), std::move(patience));
}

}  // namespace tenon
