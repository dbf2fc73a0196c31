#include "runtime/connectors/sql/upsert.h"

#include <arrow/type.h>

#include <algorithm>
#include <atomic>
#include <utility>

#include "runtime/base/names.h"
#include "runtime/values/cast.h"
#include "runtime/values/columns.h"
#include "runtime/values/format.h"

namespace tenon::sql {
namespace {

/// The stage's column `action`.
enum Action : int64_t { kKeep = 0, kPut = 1, kDelete = 2 };

/// The most columns and characters in a MySQL index.
constexpr size_t kIndexColumns = 16;
constexpr int64_t kIndexLength = 750;

/// MySQL joins by nested loops, and the table's keys may have no index. Adding one later commits.
std::string MysqlIndex(const SqlColumns& keys) {
  const auto part = [&](size_t i) {
    const int64_t length = std::min(keys[i].indexed_length, kIndexLength / std::ssize(keys));
    return keys[i].name + (length > 0 ? "(" + std::to_string(length) + ")" : "");
  };
  return " (KEY (" + ListOf(std::min(keys.size(), kIndexColumns), part) + "))";
}

std::string Doing(Action action) { return "s.action = " + std::to_string(action); }

Result<std::vector<Action>> ActionsOf(const Column& flags, int64_t rows) {
  std::vector<Action> actions(rows, kPut);
  if (!flags) return actions;
  ARROW_ASSIGN_OR_RAISE(const Cells cells, Cells::Of(flags, Cells::Forms::kText));
  for (int64_t row = 0; row < rows; ++row) {
    const std::string_view flag = cells[row].text;
    if (flag == "new" || flag == "changed") continue;
    if (flag != "identical" && flag != "deleted") {
      return Status::Invalid("the flag ", DescribeValue(*flags, row),
                             " is unknown; use new, changed, identical or deleted");
    }
    actions[row] = flag == "deleted" ? kDelete : kKeep;
  }
  return actions;
}

}  // namespace

Result<std::unique_ptr<Upsert>> Upsert::Open(TableWriter& writer, std::vector<int> columns,
                                             std::vector<int> keys, std::vector<int> kept) {
  auto upsert =
      std::make_unique<Upsert>(writer, std::move(columns), std::move(keys), std::move(kept));
  ARROW_RETURN_NOT_OK(upsert->CreateStage());
  return upsert;
}

std::string Upsert::Target(size_t i) const {
  return writer_.database().Name(writer_.table().columns[columns_[i]].name);
}

Status Upsert::CreateStage() {
  static std::atomic<int64_t> stages = 0;
  Database& database = writer_.database();
  const Table& table = writer_.table();
  const Dialect dialect = database.dialect();
  stage_.name = {dialect == Dialect::kMysql    ? table.name.schema
                 : dialect == Dialect::kSqlite ? "temp"
                                               : "pg_temp",
                 "tenon_upsert_" + std::to_string(++stages)};
  stage_.columns = table.Pick(columns_);
  for (size_t i = 0; i < columns_.size(); ++i) stage_.columns[i].name = "c" + std::to_string(i);
  const std::string copied = ListOf(columns_.size(), [&](size_t i) {
    return "t." + Target(i) + " AS " + stage_.columns[i].name;
  });
  // The number is too large for 32 bits, and the outer join lets every column be NULL.
  const std::string wide = std::to_string(INT64_MAX);
  ARROW_RETURN_NOT_OK(database.Run(
      "CREATE TEMPORARY TABLE " + database.Name(stage_.name) +
      (dialect == Dialect::kMysql ? MysqlIndex(stage_.Pick(keys_)) : "") + " AS SELECT " + copied +
      ", " + wide + " AS action, " + wide + " AS place FROM (SELECT 1 AS x) AS q LEFT JOIN " +
      database.Name(table.name) + " AS t ON 1 = 0 LIMIT 0"));
  ARROW_ASSIGN_OR_RAISE(
      const SqlColumns own,
      database.DescribeQuery("SELECT action, place FROM " + database.Name(stage_.name), false));
  stage_.columns.insert(stage_.columns.end(), own.begin(), own.end());
  return Status::OK();
}

Status Upsert::Add(Batch rows, const Column& flags) {
  ARROW_ASSIGN_OR_RAISE(rows, writer_.Conform(columns_, std::move(rows)));
  ARROW_ASSIGN_OR_RAISE(const std::vector<Action> actions, ActionsOf(flags, rows.rows));
  deletes_ = deletes_ || std::ranges::count(actions, kDelete) > 0;
  ColumnSet nulls(keys_.size());
  for (int64_t row = 0; row < rows.rows; ++row) {
    for (size_t i = 0; i < keys_.size(); ++i) nulls[i] = rows.columns[keys_[i]]->IsNull(row);
    null_keys_.insert(nulls);
  }
  ARROW_ASSIGN_OR_RAISE(Column action,
                        MakeColumn<int64_t>(arrow::int64(), Validity(rows.rows),
                                            [&](int64_t row) -> int64_t { return actions[row]; }));
  ARROW_ASSIGN_OR_RAISE(Column place,
                        MakeColumn<int64_t>(arrow::int64(), Validity(rows.rows),
                                            [&](int64_t row) { return rows_ + row; }));
  rows.columns.push_back(std::move(action));
  rows.columns.push_back(std::move(place));
  rows_ += rows.rows;
  return writer_.database().Insert(stage_, stage_.columns, rows);
}

Status Upsert::CheckKeysDiffer() {
  Database& database = writer_.database();
  SqlColumns keys = stage_.Pick(keys_);
  const std::string query = database.Select(keys, database.Name(stage_.name)) + " GROUP BY " +
                            database.Names(keys) + " HAVING count(*) > 1 LIMIT 1";
  ARROW_RETURN_NOT_OK(database.Survey(query, keys));
  ARROW_ASSIGN_OR_RAISE(const auto cursor, database.Query({.sql = query}, keys));
  ARROW_ASSIGN_OR_RAISE(const Batch repeated, cursor->Next());
  if (repeated.rows == 0) return Status::OK();
  const auto shown = [&](size_t i) {
    return writer_.table().columns[columns_[keys_[i]]].name + " = " +
           DescribeValue(*repeated.columns[i], 0);
  };
  return Status::Invalid(
      "the key ", ListOf(keys.size(), shown),
      " is repeated in the input, so the upsert has no one row for it; deduplicate first");
}

Result<int64_t> Upsert::ApplyWhere(const ColumnSet& null_keys) {
  Database& database = writer_.database();
  const bool mysql = database.dialect() == Dialect::kMysql;
  const std::string name = database.Name(writer_.table().name);
  const std::string table = name + " AS t";
  const std::string stage = database.Name(stage_.name) + " AS s";
  const auto each_key = [&](const auto& test) { return ListOf(keys_.size(), test, " AND "); };
  const std::string own = each_key(
      [&](size_t i) { return Staged(keys_[i]) + (null_keys[i] ? " IS NULL" : " IS NOT NULL"); });
  const std::string meets = each_key([&](size_t i) {
    return "t." + Target(keys_[i]) + (null_keys[i] ? " IS NULL" : " = " + Staged(keys_[i]));
  });
  const auto matched = [&](Action action) {
    return meets + " AND " + own + " AND " + Doing(action);
  };

  int64_t deleted = 0;
  if (deletes_) {
    const std::string sql =
        mysql ? "DELETE t FROM " + table + ", " + stage + " WHERE " + matched(kDelete)
              : "DELETE FROM " + table + " WHERE EXISTS (SELECT 1 FROM " + stage + " WHERE " +
                    matched(kDelete) + ")";
    ARROW_ASSIGN_OR_RAISE(deleted, database.Execute({.sql = sql}));
  }

  std::vector<int> values;
  for (int i = 0; i < std::ssize(columns_); ++i) {
    if (std::ranges::count(keys_, i) + std::ranges::count(kept_, i) == 0) values.push_back(i);
  }
  const auto update = [&](const std::string& changed, const std::string& other,
                          const std::string& set) {
    return database.Run("UPDATE " + changed +
                        (mysql ? ", " + other + " SET " + set : " SET " + set + " FROM " + other) +
                        " WHERE " + matched(kPut));
  };
  const auto assign = [&](size_t i) {
    return (mysql ? "t." : "") + Target(values[i]) + " = " + Staged(values[i]);
  };
  if (!values.empty()) ARROW_RETURN_NOT_OK(update(table, stage, ListOf(values.size(), assign)));

  // Only PostgreSQL turns this subquery into a join, which needs no index on the table.
  std::string absent = " AND NOT EXISTS (SELECT 1 FROM " + table + " WHERE " + meets + ")";
  if (database.dialect() != Dialect::kPostgres) {
    ARROW_RETURN_NOT_OK(
        update(stage, table, (mysql ? "s.action = " : "action = ") + std::to_string(kKeep)));
    absent.clear();
  }
  const auto each_column = [&](const auto& text) { return ListOf(columns_.size(), text); };
  ARROW_RETURN_NOT_OK(database.Run(
      "INSERT INTO " + name + " (" + each_column([&](size_t i) { return Target(i); }) + ")" +
      (database.dialect() == Dialect::kPostgres ? " OVERRIDING SYSTEM VALUE" : "") + " SELECT " +
      each_column([&](size_t i) { return Staged(i); }) + " FROM " + stage + " WHERE " + own +
      " AND " + Doing(kPut) + absent + " ORDER BY s.place"));
  return deleted;
}

Result<int64_t> Upsert::Apply() {
  Database& database = writer_.database();
  const std::string stage = database.Name(stage_.name);
  if (database.dialect() == Dialect::kPostgres)
    ARROW_RETURN_NOT_OK(database.Run("ANALYZE " + stage));
  if (database.dialect() == Dialect::kSqlite) {
    ARROW_RETURN_NOT_OK(
        database.Run("CREATE INDEX " + database.Name({"temp", stage_.name.name + "_keys"}) +
                     " ON " + stage_.name.name + " (" + database.Names(stage_.Pick(keys_)) + ")"));
  }
  ARROW_RETURN_NOT_OK(CheckKeysDiffer());
  int64_t deleted = 0;
  for (const ColumnSet& null_keys : null_keys_) {
    ARROW_ASSIGN_OR_RAISE(const int64_t more, ApplyWhere(null_keys));
    deleted += more;
  }
  ARROW_RETURN_NOT_OK(database.Run(
      (database.dialect() == Dialect::kMysql ? "DROP TEMPORARY TABLE " : "DROP TABLE ") + stage));
  return deleted;
}

}  // namespace tenon::sql
