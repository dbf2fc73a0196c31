#include "runtime/base/allow_list.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cstdint>
#include <deque>
#include <filesystem>
#include <optional>
#include <sstream>

#include "runtime/base/names.h"

namespace tenon {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kS3Scheme = "s3://";
constexpr int kMostLinks = 40;

/// Follows a path as the kernel would, through links that lead nowhere too. Gives nothing for a
/// loop, or a way back out of a folder that is yet to be made.
std::optional<std::string> Destination(const fs::path& path) {
  std::deque<fs::path> ahead(path.begin(), path.end());
  fs::path at;
  for (int links = 0; !ahead.empty();) {
    const fs::path part = std::move(ahead.front());
    ahead.pop_front();
    std::error_code error;
    if (part == "..") {
      if (!fs::is_directory(at, error)) return std::nullopt;
      at = at.parent_path();
    } else if (!part.empty() && part != ".") {
      const fs::path target = fs::read_symlink(at / part, error);
      // A path that is too long to look at could hide a link.
      if (error == std::errc::filename_too_long) return std::nullopt;
      if (error) {
        at /= part;
      } else if (++links > kMostLinks) {
        return std::nullopt;
      } else {
        ahead.insert(ahead.begin(), target.begin(), target.end());
      }
    }
  }
  return at.string();
}

/// A client or a proxy may fold ".." in a key, so such a URL could lead anywhere.
std::optional<std::string> UrlDestination(std::string url) {
  if ((url + "/").find("/../") != std::string::npos) return std::nullopt;
  return url;
}

bool IsWithin(std::string_view path, std::string_view root) {
  return path.starts_with(root) &&
         (path.size() == root.size() || root.ends_with('/') || path[root.size()] == '/');
}

std::vector<std::string> SplitAtCommas(const std::string& text) {
  std::vector<std::string> parts;
  std::istringstream stream(text + ",");
  for (std::string part; std::getline(stream, part, ',');) parts.push_back(part);
  return parts;
}

Result<std::string> ParsePath(std::string text) {
  if (text.starts_with(kS3Scheme)) {
    while (text.size() > kS3Scheme.size() && text.ends_with('/')) text.pop_back();
    return text;
  }
  std::error_code error;
  std::string real = fs::canonical(text, error);
  if (!error) return real;
  return Status::Invalid("--allow-path cannot be ", Quote(text), ": ", error.message(),
                         "; give a folder or file that exists, or s3://BUCKET/PREFIX");
}

std::string NormalHost(std::string_view host) {
  if (host.starts_with('/')) return std::string(host);
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  if (host.ends_with('.')) host.remove_suffix(1);
  std::string lower(host);
  for (char& c : lower) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return lower;
}

bool IsName(std::string_view host) {
  return !host.empty() && std::ranges::all_of(host, [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '.' || c == '-' || c == '_';
  });
}

struct HostRule {
  static std::optional<HostRule> Parse(std::string_view text) {
    HostRule rule;
    const size_t colon = text.rfind(':');
    if (colon != std::string_view::npos && colon > 0 &&
        (text.find(':') == colon || text[colon - 1] == ']')) {
      const char* end = text.data() + text.size();
      const auto [stop, error] = std::from_chars(text.data() + colon + 1, end, rule.port);
      if (error != std::errc() || stop != end || rule.port == 0) return std::nullopt;
      text = text.substr(0, colon);
    }
    rule.host = NormalHost(text);
    const std::string& host = rule.host;
    const bool ipv6 = std::ranges::count(host, ':') > 1 &&
                      host.find_first_not_of("0123456789abcdef:.") == std::string::npos;
    if (ipv6 || host.starts_with('/') || IsName(host.substr(host.starts_with("*.") ? 2 : 0))) {
      return rule;
    }
    return std::nullopt;
  }

  bool Matches(const std::string& name, int wanted_port) const {
    if (port != 0 && port != wanted_port) return false;
    return host.starts_with('*') ? IsName(name) && name.ends_with(host.substr(1)) : name == host;
  }

  std::string host;

  /// 0 for any.
  uint16_t port = 0;
};

}  // namespace

Result<AllowList> AllowList::Parse(const std::vector<std::string>& paths,
                                   const std::vector<std::string>& hosts) {
  AllowList list;
  for (const std::string& value : paths) {
    std::error_code error;
    for (const std::string& path :
         fs::exists(value, error) ? std::vector{value} : SplitAtCommas(value)) {
      ARROW_ASSIGN_OR_RAISE(list.paths.emplace_back(), ParsePath(path));
    }
  }
  for (const std::string& value : hosts) {
    for (const std::string& host : SplitAtCommas(value)) {
      if (!HostRule::Parse(host)) {
        return Status::Invalid("--allow-host cannot be ", Quote(host),
                               "; write HOST, HOST:PORT or *.DOMAIN");
      }
      list.hosts.push_back(host);
    }
  }
  return list;
}

void AllowList::AlsoAllow(const std::string& path) {
  if (paths.empty()) return;
  if (const Result<std::string> real = ParsePath(path); real.ok()) paths.push_back(*real);
}

Status AllowList::CheckPath(std::string_view path) const {
  if (paths.empty()) return Status::OK();
  const std::optional<std::string> real =
      path.starts_with('/') ? Destination(path) : UrlDestination(std::string(path));
  auto holds = [&](const std::string& root) { return IsWithin(*real, root); };
  const bool whole = path.find('\0') == std::string_view::npos;
  if (whole && real && std::ranges::any_of(paths, holds)) return Status::OK();
  // Whatever follows the scheme of a URL with a colon or an @ may be a password.
  const size_t rest = path.starts_with('/') ? path.size() : path.find("://") + 3;
  const bool risky = path.find_first_of(":@", rest) != std::string_view::npos;
  return Status::Invalid("the path '", risky ? path.substr(0, rest) : path,
                         "' is not allowed: it leads outside every --allow-path; use a path within "
                         "one, or add this one to each worker's --allow-path");
}

Status AllowList::CheckHost(std::string_view host, int port) const {
  const std::string name = NormalHost(host);
  auto matches = [&](const std::string& text) {
    const std::optional<HostRule> rule = HostRule::Parse(text);
    return rule && rule->Matches(name, port);
  };
  if (hosts.empty() || std::ranges::any_of(hosts, matches)) return Status::OK();
  return Status::Invalid("the host ", Quote(host), " (port ", port,
                         ") is not allowed: no --allow-host names it; use one that is named, or "
                         "add this one to each worker's --allow-host");
}

}  // namespace tenon
