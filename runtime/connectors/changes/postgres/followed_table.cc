#include "runtime/connectors/changes/postgres/followed_table.h"

#include <arrow/array/array_base.h>
#include <arrow/type.h>

#include <algorithm>
#include <numeric>
#include <utility>

#include "runtime/base/names.h"
#include "runtime/batch/gather.h"
#include "runtime/connectors/changes/postgres/slot.h"
#include "runtime/connectors/changes/postgres/text_form.h"
#include "runtime/connectors/sql/postgres_codec.h"
#include "runtime/values/cast.h"
#include "runtime/values/columns.h"
#include "runtime/values/format.h"
#include "runtime/values/json.h"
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
SqlColumns AsRead(SqlColumns columns) {
  for (SqlColumn& column : columns) {
    if (column.type_id == kNumeric) column.type = arrow::utf8();
  }
  return columns;
}

/// Gives NULL for a value that does not convert, and notes why under its row.
Result<Column> CastEach(const Column& values, const TypePtr& type, const std::string& name,
                        std::map<uint32_t, std::string>& faults) {
  if (Result<Column> all = Cast(values, type); all.ok()) return all;
  ARROW_ASSIGN_OR_RAISE(Column cast, Cast(values, type, OnBadValue::kNull));
  for (uint32_t row = 0; row < values->length(); ++row) {
    if (values->IsNull(row) || cast->IsValid(row)) continue;
    const Status one = Cast(values->Slice(row, 1), type).status();
    if (!one.ok()) faults.try_emplace(row, "column " + Quote(name) + ": " + one.message());
  }
  return cast;
}

/// A snapshot has no sources.
std::string PositionOf(const std::vector<FollowedTable::Source>& sources, uint32_t row) {
  if (sources.empty()) return "the snapshot";
  return "change " + std::to_string(sources[row].change) + " at " + ShowLsn(sources[row].commit);
}

/// Leaves only the events at `rows`, which rise.
Status KeepEvents(const std::vector<uint32_t>& rows, Events& events) {
  std::erase_if(events.unchanged,
                [&](Events::CellRef cell) { return !std::ranges::binary_search(rows, cell.row); });
  for (Events::CellRef& cell : events.unchanged) {
    cell.row = std::ranges::lower_bound(rows, cell.row) - rows.begin();
  }
  for (size_t i = 0; i < rows.size(); ++i) {
    events.kinds[i] = events.kinds[rows[i]];
    events.places[i] = events.places[rows[i]];
  }
  events.kinds.resize(rows.size());
  events.places.resize(rows.size());
  return Take(events.rows, rows).Value(&events.rows);
}

}  // namespace

FollowedTable::FollowedTable(const ChangeSource& source, TableName name, SqlColumns columns,
                             uint32_t id)
    : source_(&source),
      name_(std::move(name)),
      id_(id),
      columns_(std::move(columns)),
      read_(AsRead(columns_)),
      rows_(read_) {
  const ChangeSource::Table& output = source.table();
  for (int i = 0; i < output.columns->num_fields(); ++i) {
    if (std::ranges::count(output.primary_key, i) > 0) key_.push_back(types_.size());
    if (source.needed()[i]) types_.push_back(output.columns->field(i)->type());
  }
}

Result<FollowedTable> FollowedTable::Of(const LogSource& source, Database& database) {
  ARROW_ASSIGN_OR_RAISE(const Table table, Table::Decode(source.discovery().detail()));
  SqlColumns needed;
  for (int i = 0; i < source.table().columns->num_fields(); ++i) {
    if (!source.needed()[i]) continue;
    const std::string& name = source.table().columns->field(i)->name();
    const auto column = std::ranges::find(table.columns, name, &SqlColumn::name);
    if (column == table.columns.end()) {
      return Status::Invalid("column ", Quote(name), " of table ", table.name.Shown(),
                             " was dropped or renamed; run with --resnapshot");
    }
    needed.push_back(*column);
  }
  ARROW_ASSIGN_OR_RAISE(const auto id, database.AskList("SELECT ?::text::regclass::oid::text",
                                                        {database.Name(table.name)}));
  return FollowedTable(source, table.name, std::move(needed), ParseInteger(id.front()).value_or(0));
}

Status FollowedTable::Altered(size_t column, const std::string& how) const {
  return Status::Invalid("column ", Quote(columns_[column].name), " of table ", name_.Shown(), " ",
                         how, "; run with --resnapshot");
}

Result<std::unique_ptr<Cursor>> FollowedTable::Scan(Database& database,
                                                    const std::string& where) const {
  const std::string from = database.Name(name_);
  ARROW_ASSIGN_OR_RAISE(
      SqlColumns now,
      database.DescribeQuery("SELECT " + database.Names(columns_) + " FROM " + from, false));
  if (!std::ranges::equal(columns_, now, IsStill)) {
    return StartOver("table " + name_.Shown() + " was altered before its snapshot");
  }
  for (size_t i = 0; i < now.size(); ++i) {
    if (columns_[i].type_id == kMaskedInet) now[i].type_id = kMaskedInet;
  }
  const SqlColumns columns = AsRead(now);
  return database.Query({.sql = database.Select(columns, from) + " WHERE " + where}, columns);
}

Result<Events> FollowedTable::Inserts(Batch scanned, int64_t& place) const {
  Events events{.kinds = std::vector(scanned.rows, Event::kInsert),
                .places = std::vector<int64_t>(scanned.rows)};
  std::iota(events.places.begin(), events.places.end(), place);
  place += scanned.rows;
  events.rows = std::move(scanned);
  return Convert({std::move(events)});
}

// The server also describes partitions whose rows come as the table's, so a fault waits for a row.
void FollowedTable::SetLayout(const pgoutput::Message& relation, Database& database) {
  Layout& layout = layouts_[relation.tables.front()] = {.width = relation.columns.size()};
  layout.fit = Fit(relation.columns, database, layout);
  for (const size_t i : key_) {
    const auto now = std::ranges::find(relation.columns, columns_[i].name, &pgoutput::Column::name);
    if (now == relation.columns.end() || now->identifies) continue;
    layout.identity =
        Altered(i, relation.tables.front() == id_
                       ? "is in 'primary_key', but no longer in the table's replica identity"
                       : "is in 'primary_key', but not in a partition's replica identity");
  }
}

Status FollowedTable::Fit(const std::vector<pgoutput::Column>& sent, Database& database,
                          Layout& layout) const {
  for (size_t i = 0; i < columns_.size(); ++i) {
    const SqlColumn& known = columns_[i];
    const auto now = std::ranges::find(sent, known.name, &pgoutput::Column::name);
    if (now == sent.end()) return Altered(i, "was dropped or renamed, or is no longer published");
    if (!IsStill(known, ColumnOf(known.name, now->type_id, now->modifier))) {
      ARROW_ASSIGN_OR_RAISE(
          const bool same,
          IsDomainOver(now->type_id, known.type_id == kMaskedInet ? kInet : known.type_id,
                       database));
      if (!same) return Altered(i, "has changed its type");
    }
    layout.places.push_back(now - sent.begin());
  }
  return Status::OK();
}

Status FollowedTable::CheckIdentity(uint32_t relation) const {
  const auto layout = layouts_.find(relation);
  return layout == layouts_.end() ? Status::OK() : layout->second.identity;
}

Status FollowedTable::Add(const pgoutput::Message& change, Source source, int64_t& place) {
  using Kind = pgoutput::Message::Kind;
  switch (change.kind) {
    case Kind::kInsert:
      return AddRow(Event::kInsert, change, source, place);
    case Kind::kUpdate:
      if (!change.old_row.empty())
        ARROW_RETURN_NOT_OK(AddRow(Event::kOldKey, change, source, place));
      return AddRow(Event::kUpdate, change, source, place);
    case Kind::kDelete:
      return AddRow(Event::kDelete, change, source, place);
    default:
      return AddRow(Event::kTruncate, change, source, place);
  }
}

Status FollowedTable::AddRow(Event kind, const pgoutput::Message& change, Source source,
                             int64_t& place) {
  const bool is_new = kind == Event::kInsert || kind == Event::kUpdate;
  const std::vector<pgoutput::Value>& values = is_new ? change.new_row : change.old_row;
  const auto layout = layouts_.find(change.tables.front());
  if (kind != Event::kTruncate) {
    if (layout == layouts_.end() || values.size() != layout->second.width) {
      return Status::IOError("the server sent a change of table ", name_.Shown(),
                             " that does not fit the columns that it announced");
    }
    ARROW_RETURN_NOT_OK(layout->second.fit);
    ARROW_RETURN_NOT_OK(layout->second.identity);
  }
  Events& events = gathered_.events;
  const auto row = static_cast<uint32_t>(events.kinds.size());
  for (int i = 0; i < std::ssize(columns_); ++i) {
    pgoutput::Value value;
    if (kind != Event::kTruncate) {
      const size_t at = layout->second.places[i];
      const bool had = !change.old_row.empty() && change.old_row[at].kind == Sent::kText;
      value = values[at].kind == Sent::kUnchanged && had ? change.old_row[at] : values[at];
    }
    if (value.kind == Sent::kUnchanged) events.unchanged.push_back({row, i});
    const std::optional<Datum> cell =
        value.kind == Sent::kText ? DecodeText(columns_[i].type_id, value.text, room_) : Datum();
    if (cell && rows_.Add(i, *cell).ok()) continue;
    ARROW_RETURN_NOT_OK(rows_.Add(i, Datum()));
    gathered_.faults.try_emplace(row, "column " + Quote(columns_[i].name) + ": " +
                                          Quote(value.text) + " is beyond what tenon can hold");
  }
  rows_.EndRow(0);
  events.kinds.push_back(kind);
  events.places.push_back(place++);
  gathered_.sources.push_back(source);
  return Status::OK();
}

Result<Events> FollowedTable::Take() {
  std::vector<uint32_t> runs;
  ARROW_ASSIGN_OR_RAISE(gathered_.events.rows, rows_.Take(runs));
  return Convert(std::exchange(gathered_, {}));
}

Result<Events::Unread> FollowedTable::UnreadAt(const Gathered& gathered, uint32_t row) const {
  const std::vector<Column>& values = gathered.events.rows.columns;
  Events::Unread unread{.place = gathered.events.places[row],
                        .position = PositionOf(gathered.sources, row)};
  for (const size_t i : key_) {
    unread.position += ", " + columns_[i].name + " = " + DescribeValue(*values[i], row);
  }
  for (size_t i = 0; i < columns_.size(); ++i) {
    ARROW_ASSIGN_OR_RAISE(const Column json, FormatAsJson(values[i]->Slice(row, 1)));
    AppendJsonString(columns_[i].name, unread.text += i == 0 ? '{' : ',');
    unread.text.append(":").append(Values<std::string_view>(*json)[0]);
  }
  unread.text += '}';
  unread.error = gathered.faults.at(row);
  if (!source_->rejects()) {
    unread.error =
        "table " + name_.Shown() + ", in " + unread.position + ": " + unread.error +
        "; send such rows somewhere with .rejected, or mend the row or 'columns' and run " +
        "with --resnapshot";
  }
  return unread;
}

Result<Events> FollowedTable::Convert(Gathered gathered) const {
  Events& events = gathered.events;
  Batch rows = events.rows;
  for (size_t i = 0; i < columns_.size(); ++i) {
    Column& values = rows.columns[i];
    const bool holds_nan =
        types_[i]->id() == arrow::Type::STRING || types_[i]->id() == arrow::Type::DOUBLE;
    for (const TypePtr& type : {holds_nan ? read_[i].type : columns_[i].type, types_[i]}) {
      ARROW_ASSIGN_OR_RAISE(values, CastEach(values, type, columns_[i].name, gathered.faults));
    }
  }
  // A row that cannot be read is not in the engine's table: it neither enters that, nor leaves it.
  std::vector<uint32_t> kept;
  for (uint32_t row = 0; row < rows.rows && !gathered.faults.empty(); ++row) {
    Event& kind = events.kinds[row];
    if (!gathered.faults.contains(row)) {
      kept.push_back(row);
    } else if (kind == Event::kOldKey) {
      if (!gathered.faults.contains(row + 1)) events.kinds[row + 1] = Event::kInsert;
    } else if (kind != Event::kDelete) {
      ARROW_ASSIGN_OR_RAISE(events.unread.emplace_back(), UnreadAt(gathered, row));
      const auto has = [&](size_t i) { return rows.columns[i]->IsValid(row); };
      if (row > 0 && events.kinds[row - 1] == Event::kOldKey) {
        events.kinds[row - 1] = Event::kTombstone;
      } else if (kind == Event::kUpdate && std::ranges::all_of(key_, has)) {
        kind = Event::kTombstone;
        kept.push_back(row);
      }
    }
  }
  events.rows = std::move(rows);
  if (!gathered.faults.empty()) ARROW_RETURN_NOT_OK(KeepEvents(kept, events));
  events.locate = [sources = std::move(gathered.sources), kept = std::move(kept)](uint32_t row) {
    return PositionOf(sources, kept.empty() ? row : kept[row]);
  };

  const ColumnSet& needed = source_->needed();
  events.rows = Spread(std::move(events.rows), needed);
  std::vector<int> places;
  for (int i = 0; i < std::ssize(needed); ++i) {
    if (needed[i]) places.push_back(i);
  }
  for (Events::CellRef& cell : events.unchanged) cell.column = places[cell.column];
  return std::move(events);
}

}  // namespace tenon::sql::pg
