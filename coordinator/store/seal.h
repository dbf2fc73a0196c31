#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "runtime/base/status.h"

namespace google::protobuf {
class Message;
}

/// Keeps passwords that authors wrote out in their pipelines from lying readable in the job store.
namespace tenon {

/// Whether any text in it seems to hold a password or a key, in a URL or an HTTP header, in place
/// of a ${secret:NAME}.
bool HoldsPassword(const google::protobuf::Message& message);

/// Encrypts with a key that comes from `token`. docs/scheduling.md has the format.
Result<std::string> Seal(std::string_view bytes, const std::string& token);

/// No protobuf message starts as sealed bytes do.
bool IsSealed(std::string_view bytes);

/// Gives nothing if the token is another, or the bytes have changed.
std::optional<std::string> Unseal(std::string_view sealed, const std::string& token);

}  // namespace tenon
