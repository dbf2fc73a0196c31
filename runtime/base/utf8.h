#pragma once

#include <string_view>

namespace tenon {

bool IsUtf8(std::string_view text);

}  // namespace tenon
