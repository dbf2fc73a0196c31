#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/base/status.h"

namespace tenon::sql {

enum class Dialect { kPostgres, kSqlite, kMysql };

/// Gives a name as an identifier, whatever it holds.
std::string QuoteName(Dialect dialect, std::string_view name);

/// Gives `item(0)` to `item(count - 1)` with a separator between them.
std::string ListOf(size_t count, const std::function<std::string(size_t)>& item,
                   std::string_view separator = ", ");

/// Gives a user's SQL without closing semicolons and comments, ready to go in brackets. Fails if
/// it is empty, has an open quote, or is more than one statement.
Result<std::string> OneStatement(Dialect dialect, std::string_view sql);

/// Cuts SQL at each ? outside quotes and comments. In PostgreSQL, ?? stands for the operator ?.
std::vector<std::string> CutAtMarkers(Dialect dialect, std::string_view sql);

}  // namespace tenon::sql
