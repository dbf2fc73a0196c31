#pragma once

#include "runtime/base/access.h"
#include "runtime/connectors/sql/database.h"

namespace tenon::sql {

/// Fails with Invalid if a server's URL leads to a host or a file that `access` does not allow, by
/// any of its parameters too. A URL that cannot be read passes, since nothing can open it.
Status CheckReach(const Target& target, const Access& access);

}  // namespace tenon::sql
