#include "net/rpc.h"

#include <absl/log/globals.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>

#include <array>
#include <chrono>
#include <cstdlib>
#include <mutex>
#include <utility>

#include "net/rpc_credentials.h"

namespace tenon {
namespace {

constexpr int kUnlimited = -1;

constexpr std::array<std::pair<arrow::StatusCode, grpc::StatusCode>, 5> kCodes = {{
    {arrow::StatusCode::OK, grpc::StatusCode::OK},
    {arrow::StatusCode::Invalid, grpc::StatusCode::INVALID_ARGUMENT},
    {arrow::StatusCode::KeyError, grpc::StatusCode::NOT_FOUND},
    {arrow::StatusCode::Cancelled, grpc::StatusCode::CANCELLED},
    {arrow::StatusCode::NotImplemented, grpc::StatusCode::UNIMPLEMENTED},
}};

/// What gRPC says of a failed handshake, and what that means.
constexpr std::array<std::pair<std::string_view, std::string_view>, 3> kTlsFailures = {{
    {"certificate verify failed",
     "its certificate is not trusted, or has expired; give the authority that signed it as "
     "--tls-ca"},
    {"certificate does not name",
     "its certificate is for another host; use a name that it holds, or add this one to it"},
    {"wrong version number",
     "it does not speak TLS; start it with --tls-cert and --tls-key, or leave out --tls-ca"},
}};

void PrepareGrpc() {
  static std::once_flag once;
  std::call_once(once, [] {
    // gRPC's log only repeats errors that tenon explains itself.
    if (std::getenv("GRPC_VERBOSITY") == nullptr) {
      absl::SetMinLogLevel(absl::LogSeverityAtLeast::kFatal);
    }
    grpc::EnableDefaultHealthCheckService(true);
    grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  });
}

}  // namespace

Result<std::unique_ptr<RpcServer>> RpcServer::Start(std::string_view listen,
                                                    const NetOptions& options,
                                                    const std::vector<grpc::Service*>& services) {
  ARROW_ASSIGN_OR_RAISE(Address address, ListenAddress(listen, options));
  PrepareGrpc();
  grpc::ServerBuilder builder;
  int port = 0;
  builder.AddListeningPort(address.ToString(), CredentialsToServe(options), &port);
  // By default a second server would share the port, and get half of its clients.
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  builder.SetMaxReceiveMessageSize(kMostRequestBytes);
  for (grpc::Service* service : services) builder.RegisterService(service);

  std::unique_ptr<grpc::Server> server = builder.BuildAndStart();
  if (!server || port == 0) {
    return Status::IOError("cannot listen on ", listen,
                           ": the port is in use, or the address is not this machine's; stop what "
                           "holds the port, or choose another with --listen");
  }
  address.port = port;
  return std::unique_ptr<RpcServer>(new RpcServer(std::move(server), std::move(address)));
}

RpcServer::RpcServer(std::unique_ptr<grpc::Server> server, Address address)
    : server_(std::move(server)), address_(std::move(address)) {}

RpcServer::~RpcServer() { server_->Shutdown(std::chrono::system_clock::now()); }

Result<std::shared_ptr<grpc::Channel>> Dial(std::string_view address, const NetOptions& options) {
  ARROW_ASSIGN_OR_RAISE(const Address parsed, Address::Parse(address));
  PrepareGrpc();
  ARROW_ASSIGN_OR_RAISE(const auto credentials, CredentialsToDial(parsed, options));
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(kUnlimited);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 1000);
  arguments.SetInt(GRPC_ARG_DNS_MIN_TIME_BETWEEN_RESOLUTIONS_MS, 1000);
  // A new channel gets a new connection, not the failed one of an older channel.
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  // The scheme keeps a host called "unix" from naming a socket file.
  return grpc::CreateCustomChannel("dns:///" + parsed.ToString(), credentials, arguments);
}

grpc::Status ToRpcStatus(const Status& status) {
  for (const auto& [ours, theirs] : kCodes) {
    if (status.code() == ours) return {theirs, status.message()};
  }
  return {grpc::StatusCode::INTERNAL, status.message()};
}

Status FromRpcStatus(const grpc::Status& status) {
  if (status.ok()) return Status::OK();
  for (const auto& [ours, theirs] : kCodes) {
    if (status.error_code() == theirs) return {ours, status.error_message()};
  }
  if (status.error_code() == grpc::StatusCode::UNAUTHENTICATED) {
    return Status::Invalid(status.error_message());
  }
  return Status::IOError(TlsFailure(status).value_or(status.error_message()));
}

std::optional<std::string> TlsFailure(const grpc::Status& status) {
  if (status.error_code() != grpc::StatusCode::UNAVAILABLE) return std::nullopt;
  for (const auto& [sign, meaning] : kTlsFailures) {
    if (status.error_message().find(sign) != std::string::npos) return std::string(meaning);
  }
  return std::nullopt;
}

}  // namespace tenon
