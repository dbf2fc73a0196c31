#include "runtime/connectors/sql/candidates.h"

#include <arrow/type.h>

#include <algorithm>
#include <charconv>
#include <map>
#include <span>
#include <utility>

#include "runtime/batch/gather.h"
#include "runtime/values/cast.h"
#include "runtime/values/columns.h"
#include "runtime/values/parse.h"
#include "runtime/values/types.h"

namespace tenon::sql {
namespace {

using Rows = std::vector<uint32_t>;

std::string SelectRows(const Database& database, const KeyQuery& query,
                       std::vector<std::string> conditions) {
  const auto is_null = [&](int column) { return database.IsNull(query.table.columns[column]); };
  for (int column : query.null_columns) conditions.push_back(is_null(column));
  for (int column : query.filled_columns) conditions.push_back("NOT (" + is_null(column) + ")");
  return database.Select(query.table.Pick(query.columns), database.Name(query.table.name)) +
         (conditions.empty() ? "" : " WHERE ") +
         ListOf(conditions.size(), [&](size_t i) { return conditions[i]; }, " AND ");
}

/// Asks for a batch's keys, by the key columns that the database can search.
class Search {
 public:
  Search(Database& database, const KeyQuery& query, const DistinctKeys& keys, Context& context)
      : database_(database), query_(query), keys_(keys), context_(context) {}

  Status Run(const RowSink& take) {
    ARROW_ASSIGN_OR_RAISE(const auto by_nulls, Sort());
    const auto step =
        static_cast<size_t>(database_.max_list_values()) / std::max<size_t>(1, columns_.size());
    for (const auto& [nulls, rows] : by_nulls) {
      const bool lists = std::ranges::count(nulls, false) > 0;
      for (std::span<const uint32_t> rest = rows; !rest.empty();) {
        const size_t count = lists ? std::min(step, rest.size()) : rest.size();
        ARROW_RETURN_NOT_OK(Ask(nulls, rest.first(count), take));
        rest = rest.subspan(count);
      }
    }
    return Status::OK();
  }

 private:
  /// Sorts the keys by which of their columns are NULL, and drops those that no row can have.
  Result<std::map<ColumnSet, Rows>> Sort() {
    std::vector<Column> given;
    for (size_t i = 0; i < query_.table_key.size(); ++i) {
      const SqlColumn& column = query_.table.columns[query_.table_key[i].column];
      if (!column.searchable) continue;
      const KeyColumn& key = query_.input_key[i];
      const Column& own = keys_.rows.columns[key.column];
      ARROW_ASSIGN_OR_RAISE(given.emplace_back(), key.respell ? key.respell(own) : own);
      ARROW_ASSIGN_OR_RAISE(Column cast, KeysAs(given.back(), column.type));
      columns_.push_back(column);
      values_.push_back(std::move(cast));
    }
    ARROW_ASSIGN_OR_RAISE(const auto datums,
                          Datums::Of({keys_.rows.rows, values_}, Datums::Forms::kAll));
    std::map<ColumnSet, Rows> by_nulls;
    ColumnSet nulls(columns_.size());
    for (uint32_t row = 0; row < keys_.rows.rows; ++row) {
      bool possible = true;
      for (size_t i = 0; i < columns_.size() && possible; ++i) {
        nulls[i] = given[i]->IsNull(row);
        if (nulls[i]) continue;
        ARROW_ASSIGN_OR_RAISE(possible, values_[i]->IsNull(row)
                                            ? false
                                            : database_.CouldHold(columns_[i], datums[i][row]));
      }
      if (possible) by_nulls[nulls].push_back(row);
    }
    return by_nulls;
  }

  Status Ask(const ColumnSet& nulls, std::span<const uint32_t> rows, const RowSink& take) {
    Statement statement{.parameters = {.rows = keys_.rows.rows}};
    std::vector<std::string> conditions;
    for (size_t i = 0; i < columns_.size(); ++i) {
      if (nulls[i]) {
        conditions.push_back(database_.IsNull(columns_[i]));
      } else {
        statement.list_of.push_back(columns_[i]);
        statement.parameters.columns.push_back(values_[i]);
      }
    }
    if (!statement.list_of.empty()) {
      ARROW_ASSIGN_OR_RAISE(statement.parameters, Take(statement.parameters, rows));
      conditions.push_back(database_.Among(statement.list_of, std::ssize(rows)));
    }
    statement.sql = SelectRows(database_, query_, std::move(conditions));
    std::vector<bool> asked(keys_.rows.rows);
    for (uint32_t row : rows) asked[row] = true;
    ++context_.counters.queries;
    ARROW_ASSIGN_OR_RAISE(const auto cursor,
                          database_.Query(statement, query_.table.Pick(query_.columns)));
    return cursor->ForEach([&](Batch fetched) {
      return KeepAsked(Spread(std::move(fetched), query_.columns), asked, take);
    });
  }

  /// A collation may give the rows of other keys too, which another query may give again.
  Status KeepAsked(Batch fetched, const std::vector<bool>& asked, const RowSink& take) const {
    ARROW_ASSIGN_OR_RAISE(const Keys keys, Keys::Encode(query_.table_key, fetched));
    Rows numbers;
    keys_.numbers.Find(keys, numbers);
    Rows kept;
    for (uint32_t row = 0; row < fetched.rows; ++row) {
      if (numbers[row] != GroupTable::kNoGroup && asked[numbers[row]]) kept.push_back(row);
    }
    if (kept.empty()) return Status::OK();
    if (std::ssize(kept) < fetched.rows) {
      ARROW_ASSIGN_OR_RAISE(fetched, Take(fetched, kept));
    }
    return take(std::move(fetched));
  }

  Database& database_;
  const KeyQuery& query_;
  const DistinctKeys& keys_;
  Context& context_;
  SqlColumns columns_;
  std::vector<Column> values_;
};

}  // namespace

Result<Column> KeysAs(const Column& keys, const TypePtr& type) {
  if (!CanCast(*keys->type(), *type)) return Nulls(type, keys->length());
  if (!arrow::is_floating(keys->type_id()) || KindOf(*type) != Kind::kDecimal) {
    return Cast(keys, type, OnBadValue::kNull);
  }
  // A cast would cut a large whole number to the digits that a double shows.
  ARROW_ASSIGN_OR_RAISE(const Column reals, Cast(keys, arrow::float64()));
  return MapColumn<double, Int128>(*reals, type, [digits = DigitsOf(*type)](double real) {
    char text[2 * kMaxDecimalDigits + 4];
    const auto [end, error] = std::to_chars(text, std::end(text), real, std::chars_format::fixed);
    return ParseDecimal({text, error == std::errc() ? end : text}, digits.precision, digits.scale);
  });
}

Result<DistinctKeys> DistinctKeys::Of(const KeySpec& key, const Batch& batch) {
  ARROW_ASSIGN_OR_RAISE(const Keys keys, Keys::Encode(key, batch));
  DistinctKeys distinct;
  Rows numbers;
  distinct.numbers.Insert(keys, numbers);
  Rows firsts;
  for (uint32_t row = 0; row < batch.rows; ++row) {
    if (numbers[row] == firsts.size()) firsts.push_back(row);
  }
  ColumnSet kept(batch.columns.size());
  MarkKeys(key, kept);
  ARROW_ASSIGN_OR_RAISE(distinct.rows, Take(batch.Keep(kept), firsts));
  return distinct;
}

Status FetchCandidates(Database& database, const KeyQuery& query, const DistinctKeys& keys,
                       Context& context, const RowSink& take) {
  return Search(database, query, keys, context).Run(take);
}

Result<std::unique_ptr<Cursor>> FetchTable(Database& database, const KeyQuery& query,
                                           std::optional<int64_t> first_rows) {
  std::vector<std::string> conditions;
  SqlColumns key;
  for (const KeyColumn& part : query.table_key) {
    const SqlColumn& column = query.table.columns[part.column];
    if (column.searchable && std::ranges::count(key, column.name, &SqlColumn::name) == 0) {
      key.push_back(column);
    }
  }
  if (first_rows && !key.empty()) {
    conditions.push_back("(" + database.Comparable(key) + ") IN (SELECT * FROM (SELECT " +
                         database.Comparable(key) + " FROM " + database.Name(query.table.name) +
                         " LIMIT " + std::to_string(*first_rows) + ") AS q)");
  }
  return database.Query({.sql = SelectRows(database, query, std::move(conditions))},
                        query.table.Pick(query.columns));
}

}  // namespace tenon::sql
