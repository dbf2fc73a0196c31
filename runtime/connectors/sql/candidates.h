#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "runtime/connectors/sql/database.h"
#include "runtime/keys/group_table.h"
#include "runtime/operator/context.h"

namespace tenon::sql {

/// How an input's rows find a table's. The table's rows come in batches with an entry for each of
/// its columns, null where not fetched.
struct KeyQuery {
  Table table;

  /// The columns to fetch, the key's among them.
  ColumnSet columns;

  /// Bound together by BindKeys, over the input's schema and Table::schema. They may be empty.
  KeySpec input_key;
  KeySpec table_key;

  /// Only rows where these columns are NULL, and these are not.
  std::vector<int> null_columns;
  std::vector<int> filled_columns;

  /// The key's places whose values the server must respell first: see MatchAsStored.
  std::vector<size_t> respelt;
};

/// A batch's different keys, leaving out those that match nothing.
struct DistinctKeys {
  static Result<DistinctKeys> Of(const KeySpec& key, const Batch& batch);

  /// The first row of each, with only the key's columns.
  Batch rows;

  /// Numbers the keys by their places in `rows`.
  GroupTable numbers;
};

/// Gives keys in a table column's type. Any key that equals a value of that type becomes it.
Result<Column> KeysAs(const Column& keys, const TypePtr& type);

using RowSink = std::function<Status(Batch)>;

/// Hands `take` each row of the table whose key equals one of `keys`, once, in no promised order.
/// Equal means by tenon's rules: the database is asked for at least those rows, as a rule in one
/// query, and any others that it gives are dropped. Counts the queries.
Status FetchCandidates(Database& database, const KeyQuery& query, const DistinctKeys& keys,
                       Context& context, const RowSink& take);

/// Starts reading all rows, or else all rows of the keys that some `first_rows` rows have. Its
/// batches need Spread with `query.columns`.
Result<std::unique_ptr<Cursor>> FetchTable(Database& database, const KeyQuery& query,
                                           std::optional<int64_t> first_rows = std::nullopt);

}  // namespace tenon::sql
