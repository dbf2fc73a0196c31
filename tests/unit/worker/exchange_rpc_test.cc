#include "worker/exchange_rpc.h"

#include <arrow/buffer.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <latch>
#include <thread>

#include "net/rpc.h"
#include "tenon/v1/cluster.grpc.pb.h"

namespace tenon {
namespace {

using std::chrono::milliseconds;
using testing::HasSubstr;

constexpr milliseconds kLong{60'000};

/// The frame of task N has N bytes.
std::string BytesOf(uint32_t task) {
  std::string bytes(task, '\0');
  for (size_t i = 0; i < bytes.size(); ++i) bytes[i] = static_cast<char>(i % 251);
  return bytes;
}

class FakeFrames final : public FrameStream {
 public:
  FakeFrames(v1::FetchRequest request, std::function<Status()> before_frame)
      : request_(std::move(request)), before_frame_(std::move(before_frame)) {}

  Result<std::optional<Frame>> Next() override {
    if (next_ == request_.tasks_size()) return std::nullopt;
    ARROW_RETURN_NOT_OK(before_frame_());
    const uint32_t task = request_.tasks(next_++);
    return Frame{task, arrow::Buffer::FromString(BytesOf(task))};
  }

 private:
  const v1::FetchRequest request_;
  const std::function<Status()> before_frame_;
  int next_ = 0;
};

class ExchangeRpc : public testing::Test {
 protected:
  void Serve(milliseconds patience, const std::function<Status()>& before_frame) {
    service_ = MakeExchangeService(
        [before_frame](const v1::FetchRequest& request) -> Result<std::unique_ptr<FrameStream>> {
          return std::make_unique<FakeFrames>(request, before_frame);
        },
        [patience] { return patience; });
    server_ = RpcServer::Start("127.0.0.1:0", {}, {service_.get()}).ValueOrDie();
    peer_.set_id("w7");
    peer_.set_address(server_->address().ToString());
  }

  /// Serves frames only once `gate_` opens, and shows no sign of life until then.
  void ServeNothing() {
    Serve(kLong, [this] {
      gate_.wait();
      return Status::OK();
    });
  }

  /// Fetches and checks the frames of `tasks`.
  Status Fetch(const std::vector<uint32_t>& tasks, milliseconds patience = kLong) {
    v1::FetchRequest request;
    request.mutable_tasks()->Assign(tasks.begin(), tasks.end());
    const auto client = MakeExchangeClient({}, [patience] { return patience; });
    const auto frames = client->Fetch(peer_, request, cancelled_);
    std::vector<uint32_t> got;
    while (true) {
      ARROW_ASSIGN_OR_RAISE(const std::optional<Frame> frame, frames->Next());
      if (!frame) break;
      got.push_back(frame->task);
      EXPECT_TRUE(std::string_view(*frame->data) == BytesOf(frame->task));
      EXPECT_EQ(frame->data->address() % 8, 0);
    }
    EXPECT_EQ(got, tasks);
    return Status::OK();
  }

  void TearDown() override { gate_.count_down(); }

  std::latch gate_{1};
  std::atomic<bool> cancelled_ = false;
  v1::Peer peer_;
  std::unique_ptr<grpc::Service> service_;
  std::unique_ptr<RpcServer> server_;
};

TEST_F(ExchangeRpc, CarriesFramesOfAnySizeInOrder) {
  Serve(kLong, [] { return Status::OK(); });
  EXPECT_EQ(Fetch({1, 127, 128, 70'000, 40'000'000, 3}), Status::OK());
  EXPECT_EQ(Fetch({}), Status::OK());
}

TEST_F(ExchangeRpc, SpeaksTheDeclaredProtocol) {
  Serve(kLong, [] { return Status::OK(); });
  const auto stub = v1::Exchange::NewStub(Dial(peer_.address(), {}).ValueOrDie());
  grpc::ClientContext context;
  v1::FetchRequest request;
  request.add_tasks(300);
  const auto reader = stub->Fetch(&context, request);
  v1::Frame frame;
  ASSERT_TRUE(reader->Read(&frame));
  EXPECT_EQ(frame.task(), 300);
  EXPECT_EQ(frame.data(), BytesOf(300));
  EXPECT_FALSE(reader->Read(&frame));
  EXPECT_TRUE(reader->Finish().ok());
}

TEST_F(ExchangeRpc, WaitsForASlowPeer) {
  Serve(milliseconds(100), [] {
    std::this_thread::sleep_for(milliseconds(2000));
    return Status::OK();
  });
  EXPECT_EQ(Fetch({5}, milliseconds(1500)), Status::OK());
}

TEST_F(ExchangeRpc, GivesASilentPeerUp) {
  ServeNothing();
  const Status status = Fetch({5}, milliseconds(50));
  EXPECT_EQ(LostWorker(status), "w7");
  EXPECT_THAT(status.message(), HasSubstr("silent for 50 ms"));
}

TEST_F(ExchangeRpc, StopsWaitingWhenCancelled) {
  ServeNothing();
  const std::jthread canceller([this] {
    std::this_thread::sleep_for(milliseconds(50));
    cancelled_ = true;
  });
  EXPECT_TRUE(Fetch({5}).IsCancelled());
}

TEST_F(ExchangeRpc, BlamesThePeerForEveryFailure) {
  Serve(kLong, [sent = 0]() mutable {
    return sent++ == 0 ? Status::OK() : Status::Cancelled("it is leaving");
  });
  const Status cut_short = Fetch({5, 6});
  EXPECT_EQ(LostWorker(cut_short), "w7");
  EXPECT_THAT(cut_short.message(), HasSubstr("it is leaving"));

  peer_.set_address("no port");
  EXPECT_EQ(LostWorker(Fetch({5})), "w7");
}

TEST(Address, ParsesHostAndPort) {
  for (const char* good : {"127.0.0.1:0", "[::1]:65535", "tenon-0.tenon:7070"}) {
    EXPECT_EQ(Address::Parse(good).ValueOrDie().ToString(), good);
  }
  for (const char* bad : {"", "7070", ":7070", "host", "host:", "host:65536", "host:-1", "host:7x",
                          "::1:7070", "[]:1", "http://host:1"}) {
    EXPECT_TRUE(Address::Parse(bad).status().IsInvalid()) << bad;
  }
}

TEST(Address, LeavesLoopbackOnlyIfInsecure) {
  for (const char* near : {"127.0.0.1:1", "127.9.9.9:1", "[::1]:1", "localhost:1"}) {
    EXPECT_TRUE(ListenAddress(near, {}).ok()) << near;
  }
  for (const char* far : {"0.0.0.0:1", "[::]:1", "192.0.2.1:1", "127.0.0.1.example:1"}) {
    EXPECT_THAT(ListenAddress(far, {}).status().message(), HasSubstr("--insecure")) << far;
    EXPECT_TRUE(ListenAddress(far, {.insecure = true}).ok()) << far;
  }
}

}  // namespace
}  // namespace tenon
