#include "cli/process/security.h"

#include <cerrno>
#include <cstring>
#include <fstream>

#include "net/certificate.h"
#include "net/token.h"

namespace tenon {
namespace {

/// Enough for a system's whole bundle of authorities.
constexpr size_t kMostBytes = 4 << 20;

/// Gives empty text only for no path. No error shows the path, lest it be the secret itself.
Result<std::string> ReadFile(std::string_view flag, const std::string& path) {
  std::string text;
  if (path.empty()) return text;
  std::ifstream file(path, std::ios::binary);
  for (char c = 0; text.size() <= kMostBytes && file.get(c);) text += c;
  if (file.eof() && !text.empty()) return text;
  const char* cause = file.eof() ? "it is empty" : file ? "it is too large" : std::strerror(errno);
  return Status::Invalid("cannot read the file of ", flag, ": ", cause, "; check its path");
}

}  // namespace

Result<NetOptions> NetOptionsFrom(const Options::Security& files, bool insecure) {
  NetOptions net{.insecure = insecure};
  ARROW_ASSIGN_OR_RAISE(net.tls_cert, ReadFile("--tls-cert", files.tls_cert));
  ARROW_ASSIGN_OR_RAISE(net.tls_key, ReadFile("--tls-key", files.tls_key));
  ARROW_ASSIGN_OR_RAISE(net.tls_ca, ReadFile("--tls-ca", files.tls_ca));
  ARROW_RETURN_NOT_OK(CheckTlsFiles(net));
  ARROW_ASSIGN_OR_RAISE(net.token, ReadToken("--token-file", files.token_file));
  return net;
}

Result<std::string> ReadToken(const std::string& flag, const std::string& path) {
  if (path.empty()) return path;
  ARROW_ASSIGN_OR_RAISE(const std::string text, ReadFile(flag, path));
  Result<std::string> token = ParseToken(text);
  if (!token.ok()) return Status::Invalid(flag, " ", token.status().message());
  return token;
}

}  // namespace tenon
