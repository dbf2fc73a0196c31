#pragma once

#include "runtime/connectors/sql/database.h"
#include "runtime/keys/key_spec.h"

/// A column rounds or respells some values. Only what it would give back compares with what it has.
namespace tenon::sql {

/// Does what needs no server. `values` are of the column's type.
Result<Column> Rounded(const SqlColumn& column, const Column& values);

/// Does what only the server can, for Form::kAskServer. `values` keep their type, and one that the
/// column cannot hold stays as it is.
Result<Column> Respelt(Database& database, const Table& table, const SqlColumn& column,
                       const Column& values);

/// Makes an input's keys find the rows that they would be stored as, as far as that needs no
/// server: by spelling, and if it `rounds` by value too. Gives the key's places that need Respelt.
std::vector<size_t> MatchAsStored(const arrow::Schema& input, KeySpec& input_key,
                                  const Table& table, const KeySpec& table_key, bool rounds);

}  // namespace tenon::sql
