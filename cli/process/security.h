#pragma once

#include "cli/options.h"
#include "net/address.h"

namespace tenon {

/// Reads and checks the files that the security flags name. Fails with Invalid.
Result<NetOptions> NetOptionsFrom(const Options::Security& files, bool insecure);

/// Gives empty text for no path. `flag` is for the error.
Result<std::string> ReadToken(const std::string& flag, const std::string& path);

}  // namespace tenon
