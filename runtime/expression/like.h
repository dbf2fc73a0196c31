#pragma once

#include <optional>
#include <string_view>

namespace tenon::expression {

/// SQL's LIKE. Gives nothing for a pattern that ends in its escape, which may be empty.
std::optional<bool> Like(std::string_view text, std::string_view pattern, std::string_view escape);

}  // namespace tenon::expression
