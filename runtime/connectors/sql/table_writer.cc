#include "runtime/connectors/sql/table_writer.h"

#include <arrow/type.h>

#include <algorithm>
#include <utility>

#include "runtime/base/names.h"

namespace tenon::sql {
namespace {

/// What MySQL allows in an index; and how much of each text then fits.
constexpr size_t kIndexColumns = 16;
constexpr const char* kIndexPrefix = "(48)";

}  // namespace

Result<std::unique_ptr<TableWriter>> TableWriter::Open(Context& context,
                                                       const std::string& connection,
                                                       const std::string& table,
                                                       const NewTable& if_absent, Sharing sharing) {
  ARROW_ASSIGN_OR_RAISE(Transaction::Joined joined, Transaction::Join(context, connection, table));
  return Open(context, std::move(joined), if_absent, sharing);
}

Result<std::unique_ptr<TableWriter>> TableWriter::Open(Context& context, Transaction::Joined joined,
                                                       const NewTable& if_absent, Sharing sharing) {
  ARROW_ASSIGN_OR_RAISE(Database * database, joined.transaction->Use(context));
  auto writer = std::make_unique<TableWriter>(context, std::move(joined.transaction), *database);
  ARROW_RETURN_NOT_OK(writer->Prepare(joined.table, if_absent, sharing));
  return writer;
}

Status TableWriter::Prepare(const TableName& name, const NewTable& if_absent, Sharing sharing) {
  ARROW_ASSIGN_OR_RAISE(table_, transaction_->Describe(name));
  if (!table_.exists && if_absent.fields.empty()) {
    return Status::Invalid("there is no table ", name.Shown(), "; create it first");
  }
  if (!table_.exists) {
    // Another job may be creating it.
    ARROW_RETURN_NOT_OK(database_.Lock(table_));
    ARROW_ASSIGN_OR_RAISE(table_, transaction_->Describe(name));
  }
  if (!table_.exists) return Create(name, if_absent);
  if (!table_.transactional) {
    return Status::Invalid("table ", name.Shown(),
                           " has an engine that cannot undo a failed job; make it InnoDB");
  }
  return sharing == Sharing::kExclusive ? database_.Lock(table_) : Status::OK();
}

Status TableWriter::Create(const TableName& name, const NewTable& layout) {
  const bool mysql = database_.dialect() == Dialect::kMysql;
  std::vector<std::string> types;
  for (int i = 0; i < std::ssize(layout.fields); ++i) {
    const auto keys =
        std::ranges::count(layout.primary_key, i) + std::ranges::count(layout.unique_key, i);
    types.push_back(database_.ColumnType(*layout.fields[i], keys > 0));
  }
  const auto column = [&](size_t i) { return database_.Name(layout.fields[i]->name()); };
  const auto list = [&](const std::vector<int>& columns) {
    return "(" + ListOf(columns.size(), [&](size_t i) { return column(columns[i]); }) + ")";
  };
  const std::string index = ListOf(std::min(layout.index.size(), kIndexColumns), [&](size_t i) {
    return column(layout.index[i]) +
           (types[layout.index[i]].starts_with("LONG") ? kIndexPrefix : "");
  });
  std::string definition =
      ListOf(types.size(), [&](size_t i) { return column(i) + " " + types[i]; });
  if (!layout.primary_key.empty()) definition += ", PRIMARY KEY " + list(layout.primary_key);
  if (!layout.unique_key.empty()) definition += ", UNIQUE " + list(layout.unique_key);
  if (mysql && !index.empty()) definition += ", KEY (" + index + ")";
  ARROW_RETURN_NOT_OK(
      transaction_->Create(context_, name, "(" + definition + (mysql ? ") ENGINE = InnoDB" : ")")));
  if (!mysql && !index.empty()) {
    const std::string on = database_.dialect() == Dialect::kPostgres
                               ? "ON " + database_.Name(name)
                               : "IF NOT EXISTS " + database_.Name(name.name + "_keys") + " ON " +
                                     database_.Name(name.name);
    ARROW_RETURN_NOT_OK(database_.Run("CREATE INDEX " + on + " (" + index + ")"));
  }
  return transaction_->Describe(name).Value(&table_);
}

Database& TableWriter::database() {
  // Another writer in this task may have gone, and taken the watch with it.
  database_.Watch([&cancelled = context_.cancelled] { return cancelled.load(); });
  return database_;
}

Result<Column> TableWriter::Conform(int column, const Column& values) const {
  return database_.Conform(values, table_.columns[column]);
}

Result<Batch> TableWriter::Conform(const std::vector<int>& columns, Batch rows) const {
  for (size_t i = 0; i < columns.size(); ++i) {
    ARROW_ASSIGN_OR_RAISE(rows.columns[i], Conform(columns[i], rows.columns[i]));
  }
  return rows;
}

Status TableWriter::Insert(const std::vector<int>& columns, Batch rows) {
  if (rows.rows == 0) return Status::OK();
  ARROW_ASSIGN_OR_RAISE(rows, Conform(columns, std::move(rows)));
  ++context_.counters.queries;
  return database().Insert(table_, table_.Pick(columns), rows);
}

Status TableWriter::Update(std::vector<int> columns, int key, Batch rows) {
  if (rows.rows == 0 || columns.empty()) return Status::OK();
  columns.push_back(key);
  ARROW_ASSIGN_OR_RAISE(rows, Conform(columns, std::move(rows)));
  ++context_.counters.queries;
  return database().Update(table_, table_.Pick(columns), rows);
}

}  // namespace tenon::sql
