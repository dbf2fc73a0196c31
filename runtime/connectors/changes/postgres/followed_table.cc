#include "runtime/connectors/changes/postgres/followed_table.h"

#include <arrow/type.h>

#include <algorithm>
#include <numeric>
#include <utility>

#include "runtime/base/names.h"
#include "runtime/connectors/changes/postgres/text_form.h"
#include "runtime/connectors/sql/postgres_codec.h"
#include "runtime/values/cast.h"
#include "runtime/values/parse.h"

namespace tenon::sql::pg {
namespace {

using Sent = pgoutput::Value::Kind;

/// Whether altering a column from one type to the other leaves its values as they are read.
bool ReadAlike(uint32_t a, uint32_t b) {
  const auto both = [&](uint32_t one, uint32_t other) {
    return (a == one && b == other) || (a == other && b == one);
  };
  return a == b || both(kText, kVarchar) || both(kInt2, kInt4) || both(kInet, kMaskedInet);
}

/// Whether `now`, as ColumnOf gives it, is of the type that `known` was.
bool IsStill(const SqlColumn& known, const SqlColumn& now) {
  return ReadAlike(known.type_id, now.type_id) && known.type->Equals(*now.type);
}

Result<bool> IsDomainOver(uint32_t type_id, uint32_t base_id, Database& database) {
  ARROW_ASSIGN_OR_RAISE(
      const auto bases,
      database.AskList("WITH RECURSIVE bases(id) AS (SELECT ?::oid UNION SELECT typbasetype FROM "
                       "pg_type JOIN bases ON oid = id) SELECT id::text FROM bases",
                       {std::to_string(type_id)}));
  return type_id != base_id && std::ranges::count(bases, std::to_string(base_id)) > 0;
}

/// A numeric may be NaN, which fits no decimal but may fit the type that it is declared as.
SqlColumns AsRead(SqlColumns columns, const arrow::Schema& output) {
  for (int i = 0; i < output.num_fields(); ++i) {
    const TypePtr& type = output.field(i)->type();
    const bool holds_all = type->id() == arrow::Type::STRING || type->id() == arrow::Type::DOUBLE;
    if (columns[i].type_id == kNumeric && holds_all) columns[i].type = type;
  }
  return columns;
}

}  // namespace

FollowedTable::FollowedTable(const ChangeSource::Table& output, Table table, uint32_t id)
    : output_(output),
      table_(std::move(table)),
      id_(id),
      rows_(AsRead(table_.columns, *output.columns)) {}

Result<FollowedTable> FollowedTable::Of(const LogSource& source, Database& database) {
  ARROW_ASSIGN_OR_RAISE(Table table, Table::Decode(source.discovery().detail()));
  // Those that were added after the checkpoint began come last.
  table.columns.resize(source.table().columns->num_fields());
  ARROW_ASSIGN_OR_RAISE(const auto id, database.AskList("SELECT ?::text::regclass::oid::text",
                                                        {database.Name(table.name)}));
  return FollowedTable(source.table(), std::move(table), ParseInteger(id.front()).value_or(0));
}

Status FollowedTable::Altered(size_t column, const std::string& how) const {
  return Status::Invalid("column ", Quote(table_.columns[column].name), " of table ",
                         name().Shown(), " ", how, "; start afresh with 'tenon reset'");
}

Result<std::unique_ptr<Cursor>> FollowedTable::Scan(Database& database) const {
  const std::string from = database.Name(name());
  ARROW_ASSIGN_OR_RAISE(
      SqlColumns now,
      database.DescribeQuery("SELECT " + database.Names(table_.columns) + " FROM " + from, false));
  if (!std::ranges::equal(table_.columns, now, IsStill)) {
    return StartOver("table " + name().Shown() + " was altered before its snapshot");
  }
  for (size_t i = 0; i < now.size(); ++i) {
    if (table_.columns[i].type_id == kMaskedInet) now[i].type_id = kMaskedInet;
  }
  const SqlColumns columns = AsRead(now, *output_.columns);
  return database.Query({.sql = database.Select(columns, from)}, columns);
}

Result<Batch> FollowedTable::AsDeclared(Batch rows) const {
  for (int i = 0; i < std::ssize(rows.columns); ++i) {
    const arrow::Field& field = *output_.columns->field(i);
    ARROW_RETURN_NOT_OK(Prefix("column " + Quote(field.name()) + " of table " + name().Shown(),
                               Cast(rows.columns[i], field.type()).Value(&rows.columns[i])));
  }
  return rows;
}

Result<Events> FollowedTable::Inserts(Batch scanned, int64_t& place) const {
  Events events{.kinds = std::vector(scanned.rows, Event::kInsert),
                .places = std::vector<int64_t>(scanned.rows)};
  std::iota(events.places.begin(), events.places.end(), place);
  place += scanned.rows;
  ARROW_ASSIGN_OR_RAISE(events.rows, AsDeclared(std::move(scanned)));
  return events;
}

Status FollowedTable::SetLayout(const std::vector<pgoutput::Column>& sent, Database& database) {
  sent_at_.clear();
  sent_width_ = sent.size();
  for (int i = 0; i < std::ssize(table_.columns); ++i) {
    const SqlColumn& known = table_.columns[i];
    const auto now = std::ranges::find(sent, known.name, &pgoutput::Column::name);
    if (now == sent.end()) return Altered(i, "was dropped or renamed, or is no longer published");
    if (!IsStill(known, ColumnOf(known.name, now->type_id, now->modifier))) {
      ARROW_ASSIGN_OR_RAISE(
          const bool same,
          IsDomainOver(now->type_id, known.type_id == kMaskedInet ? kInet : known.type_id,
                       database));
      if (!same) return Altered(i, "has changed its type");
    }
    if (!now->identifies && std::ranges::count(output_.primary_key, i) > 0) {
      return Altered(i, "is in 'primary_key', but no longer in the table's replica identity");
    }
    sent_at_.push_back(now - sent.begin());
  }
  return Status::OK();
}

Status FollowedTable::Add(const pgoutput::Message& change, int64_t& place) {
  using Kind = pgoutput::Message::Kind;
  switch (change.kind) {
    case Kind::kInsert:
      return AddRow(Event::kInsert, change.new_row, place);
    case Kind::kUpdate:
      if (!change.old_row.empty())
        ARROW_RETURN_NOT_OK(AddRow(Event::kOldKey, change.old_row, place));
      return AddRow(Event::kUpdate, change.new_row, place);
    case Kind::kDelete:
      return AddRow(Event::kDelete, change.old_row, place);
    default:
      return AddRow(Event::kTruncate, std::vector<pgoutput::Value>(sent_width_), place);
  }
}

Status FollowedTable::AddRow(Event kind, const std::vector<pgoutput::Value>& values,
                             int64_t& place) {
  if (sent_at_.empty() || values.size() != sent_width_) {
    return Status::IOError("the server sent a change of table ", name().Shown(),
                           " that does not fit the columns that it announced");
  }
  for (int i = 0; i < std::ssize(sent_at_); ++i) {
    const pgoutput::Value& value = values[sent_at_[i]];
    const SqlColumn& column = table_.columns[i];
    if (value.kind == Sent::kUnchanged) {
      events_.unchanged.push_back({static_cast<uint32_t>(events_.kinds.size()), i});
    }
    const std::optional<Datum> cell =
        value.kind == Sent::kText ? DecodeText(column.type_id, value.text, room_) : Datum();
    if (cell && rows_.Add(i, *cell).ok()) continue;
    return Altered(i, "got the value " + Quote(value.text) +
                          ", which its type in tenon cannot hold; mend it, or see 'columns'");
  }
  rows_.EndRow(0);
  events_.kinds.push_back(kind);
  events_.places.push_back(place++);
  return Status::OK();
}

Result<Events> FollowedTable::Take() {
  std::vector<uint32_t> runs;
  ARROW_ASSIGN_OR_RAISE(Batch rows, rows_.Take(runs));
  ARROW_ASSIGN_OR_RAISE(events_.rows, AsDeclared(std::move(rows)));
  return std::exchange(events_, {});
}

}  // namespace tenon::sql::pg
