#include "net/certificate.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include <algorithm>
#include <memory>
#include <vector>

namespace tenon {
namespace {

template <class T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

Owned<BIO> Reader(std::string_view pem) {
  return {BIO_new_mem_buf(pem.data(), static_cast<int>(pem.size())), BIO_free_all};
}

/// OpenSSL would otherwise ask at the terminal.
int NoPassphrase(char* /*buffer*/, int /*size*/, int /*writing*/, void* /*data*/) { return -1; }

std::vector<Owned<X509>> ReadCertificates(std::string_view pem) {
  std::vector<Owned<X509>> certificates;
  const Owned<BIO> reader = Reader(pem);
  while (X509* next = PEM_read_bio_X509(reader.get(), nullptr, NoPassphrase, nullptr)) {
    certificates.emplace_back(next, X509_free);
  }
  // The end of the text counts as an error, which the thread's next handshake would take as its
  // own.
  ERR_clear_error();
  return certificates;
}

Owned<GENERAL_NAMES> NamesOf(const X509* certificate) {
  void* names = X509_get_ext_d2i(certificate, NID_subject_alt_name, nullptr, nullptr);
  return {static_cast<GENERAL_NAMES*>(names), GENERAL_NAMES_free};
}

bool ShareName(const X509* first, const X509* second) {
  const Owned<GENERAL_NAMES> these = NamesOf(first);
  const Owned<GENERAL_NAMES> those = NamesOf(second);
  for (int i = 0; i < sk_GENERAL_NAME_num(these.get()); ++i) {
    for (int j = 0; j < sk_GENERAL_NAME_num(those.get()); ++j) {
      if (GENERAL_NAME_cmp(sk_GENERAL_NAME_value(these.get(), i),
                           sk_GENERAL_NAME_value(those.get(), j)) == 0) {
        return true;
      }
    }
  }
  return X509_cmp(first, second) == 0;
}

}  // namespace

Status CheckTlsFiles(const NetOptions& options) {
  if (!options.tls_ca.empty() && ReadCertificates(options.tls_ca).empty()) {
    return Status::Invalid("--tls-ca holds no certificate; give a PEM file");
  }
  if (options.tls_cert.empty() != options.tls_key.empty()) {
    return Status::Invalid("--tls-cert and --tls-key go together; give both");
  }
  if (options.tls_cert.empty()) return Status::OK();
  const std::vector<Owned<X509>> chain = ReadCertificates(options.tls_cert);
  if (chain.empty()) return Status::Invalid("--tls-cert holds no certificate; give a PEM file");
  const Owned<EVP_PKEY> key(
      PEM_read_bio_PrivateKey(Reader(options.tls_key).get(), nullptr, NoPassphrase, nullptr),
      EVP_PKEY_free);
  if (!key) {
    return Status::Invalid("--tls-key holds no private key; give a PEM file with no passphrase");
  }
  if (X509_check_private_key(chain.front().get(), key.get()) == 1) return Status::OK();
  return Status::Invalid("--tls-key is not the key of --tls-cert; give the pair that match");
}

Status CheckOwnCertificate(const NetOptions& options) {
  const std::vector<Owned<X509>> chain = ReadCertificates(options.tls_cert);
  if (chain.empty()) return Status::OK();
  const Owned<X509_STORE> trusted(X509_STORE_new(), X509_STORE_free);
  for (const Owned<X509>& authority : ReadCertificates(options.authorities())) {
    X509_STORE_add_cert(trusted.get(), authority.get());
  }
  const Owned<STACK_OF(X509)> others(sk_X509_new_null(),
                                     [](STACK_OF(X509) * stack) { sk_X509_free(stack); });
  for (const Owned<X509>& link : chain) sk_X509_push(others.get(), link.get());
  const Owned<X509_STORE_CTX> check(X509_STORE_CTX_new(), X509_STORE_CTX_free);
  X509_STORE_CTX_init(check.get(), trusted.get(), chain.front().get(), others.get());
  X509_STORE_CTX_set_purpose(check.get(), X509_PURPOSE_SSL_SERVER);
  if (X509_verify_cert(check.get()) == 1) return Status::OK();
  return Status::Invalid("other workers would not trust the certificate of --tls-cert: ",
                         X509_verify_cert_error_string(X509_STORE_CTX_get_error(check.get())),
                         "; give a valid one, and the authority that signed it as --tls-ca");
}

bool CertificateFits(std::string_view certificate, const std::string& host, std::string_view own) {
  const std::vector<Owned<X509>> theirs = ReadCertificates(certificate);
  if (theirs.empty()) return false;
  X509* server = theirs.front().get();
  constexpr int kNotAnAddress = -2;
  int named = X509_check_ip_asc(server, host.c_str(), 0);
  if (named == kNotAnAddress) named = X509_check_host(server, host.data(), host.size(), 0, nullptr);
  if (named == 1) return true;
  const std::vector<Owned<X509>> ours = ReadCertificates(own);
  return !ours.empty() && ShareName(server, ours.front().get());
}

}  // namespace tenon
