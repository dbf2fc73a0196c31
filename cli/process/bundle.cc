#include "cli/process/bundle.h"

#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <string>

namespace tenon {
namespace {

namespace fs = std::filesystem;

/// Where Debian and Alpine, Red Hat, and SUSE keep the authorities that their owner trusts.
constexpr const char* kSystemCertificates[] = {"/etc/ssl/certs/ca-certificates.crt",
                                               "/etc/pki/tls/certs/ca-bundle.crt",
                                               "/etc/ssl/ca-bundle.pem"};

void SetDefault(const char* variable, const fs::path& path) {
  setenv(variable, path.c_str(), /*replace=*/0);
}

}  // namespace

void FindBundledFiles() {
  std::error_code error;
  const fs::path root = fs::read_symlink("/proc/self/exe", error).parent_path().parent_path();
  const fs::path certificates = root / "share/tenon/cacert.pem";
  if (error || !fs::exists(certificates, error)) return;

  SetDefault("MARIADB_PLUGIN_DIR", root / "lib/mariadb/plugin");
  SetDefault("SASL_PATH", root / "lib/sasl2");
  for (const char* file : kSystemCertificates) {
    if (access(file, R_OK) == 0) SetDefault("SSL_CERT_FILE", file);
  }
  SetDefault("SSL_CERT_FILE", certificates);
}

}  // namespace tenon
