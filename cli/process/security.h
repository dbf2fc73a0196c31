#pragma once

#include "cli/options.h"
#include "net/address.h"

namespace tenon {

/// Reads and checks the files that the security flags name. Fails with Invalid.
Result<NetOptions> NetOptionsFrom(const Options::Security& files, bool insecure);

}  // namespace tenon
