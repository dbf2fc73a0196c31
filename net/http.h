#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "net/address.h"

namespace tenon {

struct HttpResponse {
  int status = 200;
  std::string body;
  std::string content_type = "text/plain; charset=utf-8";
};

/// What answers a GET, by exact path; a query is ignored. Handlers share one thread: be quick.
using HttpRoutes = std::map<std::string, std::function<HttpResponse()>, std::less<>>;

/// A small server for probes and status. It answers GET and HEAD, one request to a connection, and
/// drops clients that are slow or send too much.
class HttpServer {
 public:
  /// Invalid means a bad or forbidden address, IOError a taken one.
  static Result<std::unique_ptr<HttpServer>> Start(std::string_view listen,
                                                   const NetOptions& options, HttpRoutes routes);

  /// No handler runs after this.
  virtual ~HttpServer() = default;

  /// Where it listens, with the port that it got if it asked for 0.
  virtual const Address& address() const = 0;
};

/// Gives /healthz, which always answers 200, and /readyz, which answers 503 unless `ready`.
HttpRoutes HealthRoutes(std::function<bool()> ready);

}  // namespace tenon
