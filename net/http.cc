#include "net/http.h"

#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/empty_body.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/string_body.hpp>
#include <boost/beast/http/write.hpp>
#include <chrono>
#include <thread>
#include <utility>

namespace tenon {
namespace {

namespace asio = boost::asio;
namespace http = boost::beast::http;
using asio::ip::tcp;
using boost::system::error_code;

constexpr auto kTimeLimit = std::chrono::seconds(10);
constexpr auto kAcceptPause = std::chrono::milliseconds(100);
constexpr size_t kMaxHeaderBytes = 16 << 10;

/// Reads one request and answers it. Pending operations keep it alive.
class Connection : public std::enable_shared_from_this<Connection> {
 public:
  Connection(tcp::socket socket, const HttpRoutes& routes)
      : socket_(std::move(socket)),
        deadline_(socket_.get_executor(), kTimeLimit),
        routes_(routes) {}

  void Start() {
    deadline_.async_wait([weak = weak_from_this()](error_code error) {
      if (const auto self = weak.lock()) error = self->socket_.close(error);
    });
    request_.header_limit(kMaxHeaderBytes);
    http::async_read_header(
        socket_, buffer_, request_, [self = shared_from_this()](error_code error, size_t) {
          self->Send(error ? HttpResponse{400, "bad request\n"} : self->Answer());
        });
  }

 private:
  HttpResponse Answer() const {
    const http::verb method = request_.get().method();
    if (method != http::verb::get && method != http::verb::head) return {405, "use GET\n"};
    const std::string_view target = request_.get().target();
    const auto route = routes_.find(target.substr(0, target.find('?')));
    return route == routes_.end() ? HttpResponse{404, "not found\n"} : route->second();
  }

  void Send(HttpResponse answer) {
    response_.result(answer.status);
    response_.keep_alive(false);
    response_.set(http::field::allow, "GET, HEAD");
    response_.set(http::field::cache_control, "no-store");
    response_.set(http::field::content_type, answer.content_type);
    response_.content_length(answer.body.size());
    if (request_.get().method() != http::verb::head) response_.body() = std::move(answer.body);
    http::async_write(socket_, response_, [self = shared_from_this()](error_code, size_t) {});
  }

  tcp::socket socket_;
  asio::steady_timer deadline_;
  const HttpRoutes& routes_;
  boost::beast::flat_buffer buffer_;
  http::request_parser<http::empty_body> request_;
  http::response<http::string_body> response_;
};

class AsioServer final : public HttpServer {
 public:
  AsioServer(Address address, HttpRoutes routes)
      : address_(std::move(address)), routes_(std::move(routes)) {}

  ~AsioServer() override { io_.stop(); }

  /// Throws if it cannot.
  void Listen() {
    const auto found = tcp::resolver(io_).resolve(address_.host, std::to_string(address_.port));
    acceptor_ = tcp::acceptor(io_, found.begin()->endpoint());
    address_.port = acceptor_.local_endpoint().port();
    Accept();
    thread_ = std::jthread([this] { io_.run(); });
  }

  const Address& address() const override { return address_; }

 private:
  void Accept() {
    acceptor_.async_accept([this](error_code error, tcp::socket socket) {
      if (error) {  // Most likely the process is out of descriptors for now.
        pause_.expires_after(kAcceptPause);
        pause_.async_wait([this](error_code) { Accept(); });
        return;
      }
      std::make_shared<Connection>(std::move(socket), routes_)->Start();
      Accept();
    });
  }

  Address address_;
  const HttpRoutes routes_;
  asio::io_context io_;
  tcp::acceptor acceptor_{io_};
  asio::steady_timer pause_{io_};
  std::jthread thread_;
};

}  // namespace

Result<std::unique_ptr<HttpServer>> HttpServer::Start(std::string_view listen,
                                                      const NetOptions& options,
                                                      HttpRoutes routes) {
  ARROW_ASSIGN_OR_RAISE(Address address, ListenAddress(listen, options));
  try {
    auto server = std::make_unique<AsioServer>(std::move(address), std::move(routes));
    server->Listen();
    return server;
  } catch (const boost::system::system_error& error) {
    return Status::IOError("cannot serve HTTP on ", listen, ": ", error.code().message(),
                           "; choose another address with --http");
  }
}

HttpRoutes HealthRoutes(std::function<bool()> ready) {
  return {
      {"/healthz", [] { return HttpResponse{200, "ok\n"}; }},
      {"/readyz",
       [ready = std::move(ready)] {
         return ready() ? HttpResponse{200, "ready\n"} : HttpResponse{503, "not ready\n"};
       }},
  };
}

}  // namespace tenon
