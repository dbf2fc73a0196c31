#include "runtime/connectors/sql/reach.h"

#include <arrow/util/uri.h>
#include <libpq-fe.h>

#include <algorithm>
#include <cctype>
#include <cstdlib>
#include <filesystem>
#include <map>
#include <sstream>
#include <vector>

#include "runtime/base/names.h"
#include "runtime/values/parse.h"

namespace tenon::sql {
namespace {

using Parameters = std::map<std::string, std::string>;

constexpr int kPostgresPort = 5432;
constexpr int kMysqlPort = 3306;

/// The client libraries start a relative path at the process's folder.
Status CheckFile(const std::string& path, const Access& access) {
  if (path.empty()) return Status::OK();
  std::error_code error;
  return access.Path(std::filesystem::absolute(path, error).string()).status();
}

Status Unchecked(std::string_view parameter, std::string_view flag) {
  return Status::Invalid("its URL's ", Quote(parameter), " is not allowed: ", flag,
                         " cannot tell where it leads; leave it out");
}

/// One of libpq's lists, in which an empty entry stands for a default.
std::vector<std::string> Entries(const std::string& list) {
  std::vector<std::string> entries;
  std::istringstream stream(list + ",");
  for (std::string entry; std::getline(stream, entry, ',');) entries.push_back(entry);
  return entries;
}

Status CheckPostgresHosts(Parameters& given, const Access& access) {
  for (const char* parameter : {"service", "oauth_issuer"}) {
    if (!given[parameter].empty()) return Unchecked(parameter, "--allow-host");
  }
  if (const char* port = std::getenv("PGPORT")) given.emplace("port", port);
  std::vector<std::string> names = Entries(given["host"]);
  std::vector<std::string> addresses = Entries(given["hostaddr"]);
  std::vector<std::string> ports = Entries(given["port"]);
  const size_t count = std::max(names.size(), addresses.size());
  names.resize(count);
  addresses.resize(count);
  ports.resize(count, std::string(ports.front()));
  for (size_t i = 0; i < count; ++i) {
    // libpq connects to the address, if there is one, and takes the name only for TLS.
    const std::string& host = addresses[i].empty() ? names[i] : addresses[i];
    if (host.empty()) {
      return Status::Invalid("a URL with no host is not allowed under --allow-host; name the host");
    }
    const int64_t port = ports[i].empty() ? kPostgresPort : ParseInteger(ports[i]).value_or(-1);
    ARROW_RETURN_NOT_OK(access.Host(host, static_cast<int>(port)));
  }
  return Status::OK();
}

Status CheckPostgres(const std::string& url, const Access& access) {
  const std::unique_ptr<PQconninfoOption, decltype(&PQconninfoFree)> parsed(
      PQconninfoParse(url.c_str(), nullptr), PQconninfoFree);
  if (!parsed) return Status::OK();
  Parameters given;
  for (const PQconninfoOption* option = parsed.get(); option->keyword != nullptr; ++option) {
    if (option->val != nullptr) given[option->keyword] = option->val;
  }
  if (access.confines_hosts()) ARROW_RETURN_NOT_OK(CheckPostgresHosts(given, access));
  if (!access.confines_paths()) return Status::OK();
  // With a colon it names an OpenSSL engine to load.
  if (given["sslkey"].find(':') != std::string::npos) return Unchecked("sslkey", "--allow-path");
  if (given["sslrootcert"] == "system") given.erase("sslrootcert");
  for (const char* file :
       {"passfile", "sslcert", "sslcrl", "sslcrldir", "sslkey", "sslkeylogfile", "sslrootcert"}) {
    ARROW_RETURN_NOT_OK(CheckFile(given[file], access));
  }
  return Status::OK();
}

Status CheckMysql(const std::string& url, const Access& access) {
  arrow::util::Uri uri;
  if (!uri.Parse(url).ok()) return Status::OK();
  const std::string host = uri.host();
  // The library reads some hosts as a list of hosts, or of options that name files.
  if (!std::ranges::all_of(host, [](unsigned char c) {
        return std::isalnum(c) != 0 || c == '.' || c == '-' || c == '_' || c == ':';
      })) {
    return Status::Invalid("its URL's host is not allowed; write one name or address");
  }
  ARROW_RETURN_NOT_OK(access.Host(host, uri.port() > 0 ? uri.port() : kMysqlPort));
  ARROW_ASSIGN_OR_RAISE(const auto parameters, uri.query_items());
  for (const auto& [name, value] : parameters) {
    if (name == "ssl_ca" || name == "ssl_cert" || name == "ssl_key") {
      ARROW_RETURN_NOT_OK(CheckFile(value, access));
    }
  }
  return Status::OK();
}

}  // namespace

Status CheckReach(const Target& target, const Access& access) {
  if (!access.confines_hosts() && !access.confines_paths()) return Status::OK();
  const auto check = target.dialect == Dialect::kPostgres ? CheckPostgres : CheckMysql;
  return Prefix("connection " + Quote(target.connection), check(target.url, access));
}

}  // namespace tenon::sql
