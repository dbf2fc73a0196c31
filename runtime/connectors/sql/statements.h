#pragma once

#include "runtime/connectors/sql/sql_text.h"

namespace tenon::sql {

/// Cuts a script at each semicolon outside quotes and comments.
Result<std::vector<std::string>> SplitScript(Dialect dialect, std::string_view script);

/// As SplitScript, and fails if a statement would begin or end a transaction.
Result<std::vector<std::string>> Statements(Dialect dialect, std::string_view script);

}  // namespace tenon::sql
