#pragma once

#include <string_view>

#include "runtime/base/status.h"

namespace tenon::fuzz {

/// Gives any bytes to the parser that has this folder under inputs/. A refusal is fine; it fails
/// only if a rule is broken, such as that a file's splits do not change its rows.
Status Try(std::string_view parser, std::string_view bytes);

}  // namespace tenon::fuzz
