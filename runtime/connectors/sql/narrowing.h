#pragma once

#include "runtime/connectors/sql/database.h"
#include "runtime/sieve/sieve.h"

namespace tenon::sql {

/// Gives a condition that every row of the table meets which can pass the sieve, with its list of
/// parameters. It has only what the database compares as tenon does, and may be empty.
Result<Statement> Narrowing(Database& database, const Table& table, const Sieve& sieve);

/// About how many rows a table has, or 0. A server estimates them, and SQLite counts them.
int64_t EstimateRows(Database& database, const Table& table);

}  // namespace tenon::sql
