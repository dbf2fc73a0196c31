#pragma once

#include <string>
#include <string_view>

#include "net/address.h"

/// What tenon checks of certificates, beside the TLS handshake. All are PEM text.
namespace tenon {

/// Fails with Invalid, naming the flag, unless the certificates and the key can be read and the key
/// belongs to the certificate.
Status CheckTlsFiles(const NetOptions& options);

/// Fails with Invalid if a process with the same options would not trust this one's certificate.
Status CheckOwnCertificate(const NetOptions& options);

/// Whether a server's certificate, whose signature is good, fits: it names `host`, or shares a name
/// with `own`, which may be empty. So workers with any addresses can use one certificate.
bool CertificateFits(std::string_view certificate, const std::string& host, std::string_view own);

}  // namespace tenon
