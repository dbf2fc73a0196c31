#include "runtime/connectors/sql/narrowing.h"

#include <arrow/array/array_base.h>
#include <arrow/type.h>

#include <algorithm>

#include "runtime/batch/gather.h"
#include "runtime/connectors/sql/candidates.h"
#include "runtime/values/columns.h"
#include "runtime/values/format.h"
#include "runtime/values/parse.h"
#include "runtime/values/types.h"

namespace tenon::sql {
namespace {

/// Gives a limit as SQL, or nothing unless the database orders the column's values as tenon does.
Result<std::string> LimitText(Database& database, const SqlColumn& column, const Column& limit) {
  const Kind kind = KindOf(*column.type);
  const bool typed = database.dialect() != Dialect::kSqlite && !column.loose;
  const bool time = typed && IsTime(kind) && !IsZoned(*column.type);
  const bool ordered = kind == Kind::kInteger || (typed && kind == Kind::kDecimal) || time;
  if (!limit || !ordered) return "";
  ARROW_ASSIGN_OR_RAISE(const Datums datums, Datums::Of(limit, Datums::Forms::kAll));
  ARROW_ASSIGN_OR_RAISE(const bool held, database.CouldHold(column, datums[0]));
  ARROW_ASSIGN_OR_RAISE(const Column texts, FormatColumn(limit));
  const std::string text{Values<std::string_view>(*texts)[0]};
  // Far years and infinities are spelt in other ways.
  const bool usual =
      !time || (text.size() >= 10 && text[0] >= '1' && text[0] <= '9' && text[4] == '-');
  return !held || !usual ? "" : time ? "'" + text + "'" : text;
}

/// Gives those of the values that the column could hold, in its type.
Result<Batch> Possible(Database& database, const SqlColumn& column, const Column& values) {
  ARROW_ASSIGN_OR_RAISE(const Column cast, KeysAs(values, column.type));
  ARROW_ASSIGN_OR_RAISE(const Datums datums, Datums::Of(cast, Datums::Forms::kAll));
  std::vector<uint32_t> rows;
  for (uint32_t row = 0; row < cast->length(); ++row) {
    ARROW_ASSIGN_OR_RAISE(const bool held,
                          cast->IsNull(row) ? false : database.CouldHold(column, datums[row]));
    if (held) rows.push_back(row);
  }
  return Take({cast->length(), {cast}}, rows);
}

}  // namespace

Result<Statement> Narrowing(Database& database, const Table& table, const Sieve& sieve) {
  Statement where;
  // Any row may show that such a column is not what it seems.
  if (std::ranges::any_of(table.columns, &SqlColumn::guessed)) return where;
  std::vector<std::string> conditions;
  std::optional<Condition::Bounds> shortest;
  for (const Condition::Bounds& bounds : sieve.bounds()) {
    const SqlColumn& column = table.columns[bounds.column];
    if (!column.searchable) continue;
    if (bounds.values && KindOf(*bounds.values->type()) == KindOf(*column.type) &&
        (!shortest || bounds.values->length() < shortest->values->length())) {
      shortest = bounds;
    }
    for (const auto& [limit, word] : {std::pair(bounds.low, " >= "), {bounds.high, " <= "}}) {
      ARROW_ASSIGN_OR_RAISE(const std::string text, LimitText(database, column, limit));
      if (!text.empty()) conditions.push_back(database.Name(column.name) + word + text);
    }
  }
  if (shortest) {
    const SqlColumn& column = table.columns[shortest->column];
    ARROW_ASSIGN_OR_RAISE(Batch values, Possible(database, column, shortest->values));
    conditions.push_back(values.rows == 0 ? "1 = 0" : database.Among({column}, values.rows));
    if (values.rows > 0) where = {.parameters = std::move(values), .list_of = {column}};
  }
  where.sql = ListOf(conditions.size(), [&](size_t i) { return conditions[i]; }, " AND ");
  return where;
}

int64_t EstimateRows(Database& database, const Table& table) {
  const std::string name = database.Name(table.name);
  Result<std::vector<std::string>> answer;
  if (database.dialect() == Dialect::kPostgres) {
    answer = database.AskList("EXPLAIN SELECT FROM " + name);
  } else if (database.dialect() == Dialect::kSqlite) {
    answer = database.AskList("SELECT CAST(count(*) AS TEXT) FROM " + name);
  } else {
    answer = database.AskList(
        "SELECT CAST(table_rows AS CHAR) FROM information_schema.tables "
        "WHERE table_schema = COALESCE(NULLIF(?, ''), DATABASE()) AND table_name = ?",
        {table.name.schema, table.name.name});
  }
  if (!answer.ok() || answer->empty()) return 0;
  std::string_view text = answer->front();
  constexpr std::string_view kLabel = " rows=";
  if (const size_t at = text.rfind(kLabel); at != text.npos) text.remove_prefix(at + kLabel.size());
  return ParseInteger(text.substr(0, text.find(' '))).value_or(0);
}

}  // namespace tenon::sql
