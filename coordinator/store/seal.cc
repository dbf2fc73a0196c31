#include "coordinator/store/seal.h"

#include <google/protobuf/message.h>
#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <openssl/rand.h>
#include <re2/re2.h>

#include <array>
#include <memory>
#include <vector>

namespace tenon {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

/// A zero, then the format's version.
constexpr std::string_view kMark("\0\1", 2);
constexpr int kSaltBytes = 32;
constexpr int kTagBytes = 16;
constexpr size_t kTagAt = kMark.size() + kSaltBytes;
constexpr size_t kHeadBytes = kTagAt + kTagBytes;

constexpr const char* kTellingName =
    R"([\w.-]*(?:auth|cookie|key|pass|pwd|secret|sig|token)[\w.-]*)";

bool UrlHoldsPassword(std::string text) {
  static const RE2 reference(R"(\$\{secret:[^}]*\})");
  static const RE2 password(std::string(R"((?i)://(?:[^/@:]*:[^@/]+@|.*[?&])") + kTellingName +
                            "=[^&])");
  if (text.find("://") == std::string::npos) return false;
  RE2::GlobalReplace(&text, reference, "");
  return RE2::PartialMatch(text, password);
}

bool IsPasswordEntry(const Message& entry) {
  static const RE2 telling(std::string("(?i)") + kTellingName);
  const FieldDescriptor* name = entry.GetDescriptor()->map_key();
  const FieldDescriptor* value = entry.GetDescriptor()->map_value();
  return name != nullptr && name->type() == FieldDescriptor::TYPE_STRING &&
         value->type() == FieldDescriptor::TYPE_STRING &&
         RE2::FullMatch(entry.GetReflection()->GetString(entry, name), telling) &&
         entry.GetReflection()->GetString(entry, value).find("${secret:") == std::string::npos;
}

unsigned char* BytesAt(std::string& text, size_t at) {
  return reinterpret_cast<unsigned char*>(text.data() + at);
}

/// Encrypts or decrypts what follows the head in place, and writes or checks the head's tag.
bool Crypt(std::string& text, const std::string& token, bool encrypt) {
  std::array<unsigned char, EVP_MAX_MD_SIZE> key{};
  // Each salt gives a key of its own, so one nonce will do for all.
  const std::array<unsigned char, 12> nonce{};
  const std::unique_ptr<EVP_CIPHER_CTX, decltype(&EVP_CIPHER_CTX_free)> owner(EVP_CIPHER_CTX_new(),
                                                                              EVP_CIPHER_CTX_free);
  EVP_CIPHER_CTX* cipher = owner.get();
  unsigned char* body = BytesAt(text, kHeadBytes);
  int size = static_cast<int>(text.size() - kHeadBytes);
  auto pass_tag = [&](int way) {
    return EVP_CIPHER_CTX_ctrl(cipher, way, kTagBytes, BytesAt(text, kTagAt)) == 1;
  };
  return HMAC(EVP_sha256(), token.data(), static_cast<int>(token.size()), BytesAt(text, 0), kTagAt,
              key.data(), nullptr) != nullptr &&
         EVP_CipherInit(cipher, EVP_aes_256_gcm(), key.data(), nonce.data(), encrypt) == 1 &&
         EVP_CipherUpdate(cipher, body, &size, body, size) == 1 &&
         (encrypt || pass_tag(EVP_CTRL_GCM_SET_TAG)) &&
         EVP_CipherFinal_ex(cipher, body + size, &size) == 1 &&
         (!encrypt || pass_tag(EVP_CTRL_GCM_GET_TAG));
}

}  // namespace

bool HoldsPassword(const Message& message) {
  if (IsPasswordEntry(message)) return true;
  const auto& reflection = *message.GetReflection();
  std::vector<const FieldDescriptor*> fields;
  reflection.ListFields(message, &fields);
  for (const FieldDescriptor* field : fields) {
    const bool list = field->is_repeated();
    for (int i = 0; i < (list ? reflection.FieldSize(message, field) : 1); ++i) {
      if (field->type() == FieldDescriptor::TYPE_STRING &&
          UrlHoldsPassword(list ? reflection.GetRepeatedString(message, field, i)
                                : reflection.GetString(message, field))) {
        return true;
      }
      if (field->type() == FieldDescriptor::TYPE_MESSAGE &&
          HoldsPassword(list ? reflection.GetRepeatedMessage(message, field, i)
                             : reflection.GetMessage(message, field))) {
        return true;
      }
    }
  }
  return false;
}

Result<std::string> Seal(std::string_view bytes, const std::string& token) {
  std::string sealed(kMark);
  sealed.resize(kHeadBytes);
  sealed += bytes;
  if (RAND_bytes(BytesAt(sealed, kMark.size()), kSaltBytes) == 1 &&
      Crypt(sealed, token, /*encrypt=*/true)) {
    return sealed;
  }
  return Status::IOError("cannot encrypt the job; check OpenSSL's configuration");
}

bool IsSealed(std::string_view bytes) { return bytes.starts_with(kMark); }

std::optional<std::string> Unseal(std::string_view sealed, const std::string& token) {
  std::string text(sealed);
  if (text.size() < kHeadBytes || !Crypt(text, token, /*encrypt=*/false)) return std::nullopt;
  return text.substr(kHeadBytes);
}

}  // namespace tenon
