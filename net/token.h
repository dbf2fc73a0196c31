#pragma once

#include <string>
#include <string_view>

#include "runtime/base/status.h"

namespace tenon {

/// Gives the token in a token file's text. Fails with Invalid unless a header could carry it.
Result<std::string> ParseToken(std::string_view text);

/// Gives one that nobody could guess.
std::string RandomToken();

/// Whether an Authorization header holds `token`: as Bearer, or as the password of Basic.
bool HoldsToken(std::string_view authorization, std::string_view token);

}  // namespace tenon
