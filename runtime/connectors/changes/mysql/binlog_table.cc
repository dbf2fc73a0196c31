#include "runtime/connectors/changes/mysql/binlog_table.h"

#include <arrow/array/array_base.h>
#include <arrow/type.h>
#include <mysql.h>

#include <algorithm>
#include <utility>

#include "runtime/base/names.h"
#include "runtime/batch/gather.h"
#include "runtime/connectors/changes/mysql/cell_values.h"
#include "runtime/values/cast.h"
#include "runtime/values/columns.h"
#include "runtime/values/format.h"
#include "runtime/values/json.h"
#include "runtime/values/types.h"

namespace tenon::sql::binlog {
namespace {

/// The same for the types, in a result or in the log, whose values are read alike.
int FamilyOf(uint32_t type) {
  switch (type) {
    case MYSQL_TYPE_TINY:
    case MYSQL_TYPE_SHORT:
    case MYSQL_TYPE_INT24:
    case MYSQL_TYPE_LONG:
    case MYSQL_TYPE_LONGLONG:
      return MYSQL_TYPE_LONG;
    case MYSQL_TYPE_TIME2:
      return MYSQL_TYPE_TIME;
    case MYSQL_TYPE_DATETIME2:
      return MYSQL_TYPE_DATETIME;
    case MYSQL_TYPE_TIMESTAMP2:
      return MYSQL_TYPE_TIMESTAMP;
    case MYSQL_TYPE_FLOAT:
    case MYSQL_TYPE_DOUBLE:
    case MYSQL_TYPE_NEWDECIMAL:
    case MYSQL_TYPE_BIT:
    case MYSQL_TYPE_YEAR:
    case MYSQL_TYPE_DATE:
    case MYSQL_TYPE_TIME:
    case MYSQL_TYPE_DATETIME:
    case MYSQL_TYPE_TIMESTAMP:
    case MYSQL_TYPE_JSON:
      return static_cast<int>(type);
    default:
      return MYSQL_TYPE_STRING;
  }
}

/// Whether it is of a type of MariaDB's that is text in a result, and bytes in the log.
bool IsSpelt(const SqlColumn& column) {
  return column.declared == "uuid" || column.declared == "inet4" || column.declared == "inet6";
}

/// A date may have a month of 0, and a TINYINT(1) be 2.
SqlColumn Widened(SqlColumn column) {
  if (IsTime(KindOf(*column.type))) column.type = arrow::utf8();
  if (column.guessed()) column.type = arrow::int32();
  return column;
}

}  // namespace

BinlogTable::BinlogTable(const LogSource& source, int index, TableName name,
                         std::vector<Wanted> wanted)
    : source_(&source),
      index_(index),
      wanted_(std::move(wanted)),
      reliance_{std::move(name)},
      rows_(WideColumns()) {
  for (const Wanted& column : wanted_) {
    const SqlColumn& exact = column.exact;
    const int family = FamilyOf(exact.type_id);
    reliance_.columns.push_back({.name = exact.name,
                                 .text = family == MYSQL_TYPE_STRING &&
                                         KindOf(*exact.type) == Kind::kText && !IsSpelt(exact),
                                 .integer = family == MYSQL_TYPE_LONG});
    reliance_.generated = reliance_.generated || exact.always_generated;
  }
}

Result<BinlogTable> BinlogTable::Of(const LogSource& source, int index) {
  ARROW_ASSIGN_OR_RAISE(const Table table, Table::Decode(source.discovery().detail()));
  std::vector<Wanted> wanted;
  for (int i = 0; i < source.table().columns->num_fields(); ++i) {
    if (!source.needed()[i]) continue;
    ARROW_ASSIGN_OR_RAISE(const int found, table.Find(source.table().columns->field(i)->name()));
    wanted.push_back({.output = i,
                      .key = std::ranges::count(source.table().primary_key, i) > 0,
                      .exact = table.columns[found],
                      .wide = Widened(table.columns[found])});
  }
  return BinlogTable(source, index, table.name, std::move(wanted));
}

SqlColumns BinlogTable::WideColumns() const {
  SqlColumns columns;
  for (const Wanted& column : wanted_) columns.push_back(column.wide);
  return columns;
}

Status BinlogTable::Altered(const Wanted& column, const std::string& how) const {
  return Status::Invalid("column ", Quote(column.exact.name), " of table ", name().Shown(), " ",
                         how, "; run with --resnapshot");
}

Status BinlogTable::Snapshot(Database& database, EventOutlet& outlet) {
  const SqlColumns columns = WideColumns();
  const std::string select = database.Select(columns, database.Name(name()));
  ARROW_ASSIGN_OR_RAISE(const SqlColumns now, database.DescribeQuery(select, false));
  if (!std::ranges::equal(columns, now, {}, &SqlColumn::type_id, &SqlColumn::type_id)) {
    return StartOver("table " + name().Shown() + " was altered before its snapshot");
  }
  ARROW_ASSIGN_OR_RAISE(const auto cursor, database.Query({.sql = select}, columns));
  return cursor->ForEach([&](const Batch& rows) {
    for (int64_t row = 0; row < rows.rows; ++row) Note(Event::kInsert, outlet);
    return Give(rows, outlet);
  });
}

Status BinlogTable::SetLayout(const std::vector<LoggedColumn>& logged, ServerCharsets& charsets) {
  logged_ = logged;
  if (logged.front().name.empty()) {
    return Missed("table " + name().Shown() +
                  " was changed while binlog_row_metadata was not FULL");
  }
  for (Wanted& column : wanted_) {
    const auto found = std::ranges::find_if(logged_, [&](const LoggedColumn& each) {
      return SameIgnoringCase(each.name, column.exact.name);
    });
    if (found == logged_.end()) return Altered(column, "was dropped, renamed or added");
    if (FamilyOf(found->type) != FamilyOf(column.exact.type_id)) {
      return Altered(column, "has changed its type");
    }
    column.logged_at = found - logged_.begin();
    ARROW_ASSIGN_OR_RAISE(column.charset, charsets.Of(found->collation));
    if (column.charset == nullptr || found->labels.empty()) continue;
    for (std::string& label : found->labels) {
      ARROW_ASSIGN_OR_RAISE(label, column.charset->Decode(label, room_));
    }
    column.charset = nullptr;
  }
  return Status::OK();
}

Status BinlogTable::AddRows(const LogEntry& rows, EventOutlet& outlet) {
  return ForEachRow(rows, logged_, [&](const RowImage& before, const RowImage& after) {
    if (rows_.full()) ARROW_RETURN_NOT_OK(Flush(outlet));
    if (before.empty()) return AddRow(Event::kInsert, after, outlet);
    // The whole old row tells apart those that share a key within a transaction.
    ARROW_RETURN_NOT_OK(AddRow(after.empty() ? Event::kDelete : Event::kOldKey, before, outlet));
    return after.empty() ? Status::OK() : AddRow(Event::kUpdate, after, outlet);
  });
}

Status BinlogTable::AddTruncate(EventOutlet& outlet) {
  if (rows_.full()) ARROW_RETURN_NOT_OK(Flush(outlet));
  return AddRow(Event::kTruncate, {}, outlet);
}

Status BinlogTable::AddRow(Event kind, const RowImage& image, EventOutlet& outlet) {
  for (size_t i = 0; i < wanted_.size(); ++i) {
    const Wanted& column = wanted_[i];
    Datum datum;
    if (!image.empty()) {
      const LoggedCell& cell = image[column.logged_at];
      if (!cell.present) {
        return Missed("a session whose binlog_row_image was not FULL changed table " +
                      name().Shown());
      }
      if (!cell.null) ARROW_RETURN_NOT_OK(DatumOf(column, cell.bytes).Value(&datum));
    }
    const Status added = rows_.Add(i, datum);
    if (added.IsTypeError()) return Altered(column, "has changed its type");
    ARROW_RETURN_NOT_OK(added);
  }
  rows_.EndRow(0);
  Note(kind, outlet);
  return Status::OK();
}

Result<Datum> BinlogTable::DatumOf(const Wanted& column, std::string_view bytes) {
  const LoggedColumn& logged = logged_[column.logged_at];
  ARROW_ASSIGN_OR_RAISE(Datum datum, DecodeValue(logged, bytes, room_));
  if (column.charset != nullptr) {
    ARROW_ASSIGN_OR_RAISE(datum.text, column.charset->Decode(datum.text, text_room_));
  } else if (IsSpelt(column.exact)) {
    datum.text = text_room_ = SpellBinary(column.exact.declared, datum.text);
  } else if (column.exact.loose && column.exact.declared.ends_with("zerofill")) {
    const size_t width = std::max<size_t>(logged.size + (logged.scale > 0), datum.text.size());
    datum.text = text_room_.assign(width - datum.text.size(), '0').append(datum.text);
  }
  return datum;
}

void BinlogTable::Note(Event kind, EventOutlet& outlet) {
  origins_.try_emplace(outlet.first_place, outlet.origin);
  events_.kinds.push_back(kind);
  events_.places.push_back(outlet.next_place++);
}

Status BinlogTable::Flush(EventOutlet& outlet) {
  if (events_.kinds.empty()) return Status::OK();
  std::vector<uint32_t> runs;
  ARROW_ASSIGN_OR_RAISE(const Batch wide, rows_.Take(runs));
  return Give(wide, outlet);
}

Status BinlogTable::Give(const Batch& wide, EventOutlet& outlet) {
  Flaws flaws;
  events_.rows = {wide.rows, std::vector<Column>(source_->needed().size())};
  for (size_t i = 0; i < wanted_.size(); ++i) {
    ARROW_ASSIGN_OR_RAISE(events_.rows.columns[wanted_[i].output],
                          Narrow(wanted_[i], wide.columns[i], flaws));
  }
  if (!flaws.empty()) ARROW_RETURN_NOT_OK(Reject(wide, flaws));
  events_.locate = [this, places = events_.places](uint32_t row) {
    return PositionOf(places[row]);
  };
  Status taken = outlet.take(index_, std::exchange(events_, {}));
  origins_.clear();
  return taken;
}

std::string BinlogTable::PositionOf(int64_t place) const {
  const auto& [first_place, origin] = *std::prev(origins_.upper_bound(place));
  return "row " + std::to_string(place - first_place + 1) + " at " + origin.Shown();
}

Result<Column> BinlogTable::Narrow(const Wanted& column, const Column& wide, Flaws& flaws) const {
  const auto blame = [&](int64_t row, const TypePtr& type) {
    flaws.try_emplace(row, "column " + Quote(column.exact.name) + " holds " +
                               DescribeValue(*wide, row) + ", which is no " + TypeName(*type));
  };
  Column exact = wide;
  if (!column.exact.type->Equals(*wide->type())) {
    ARROW_ASSIGN_OR_RAISE(const Datums datums, Datums::Of(wide, Datums::Forms::kNumbers));
    RowBuilder rows({column.exact});
    for (int64_t row = 0; row < wide->length(); ++row) {
      const Datum datum = datums[row];
      if (!rows.Add(0, datum.text.starts_with("0000-00-00") ? Datum() : datum).ok()) {
        blame(row, column.exact.type);
        ARROW_RETURN_NOT_OK(rows.Add(0, {}));
      }
      rows.EndRow(0);
    }
    std::vector<uint32_t> runs;
    ARROW_ASSIGN_OR_RAISE(const Batch narrowed, rows.Take(runs));
    exact = narrowed.columns.front();
  }
  const TypePtr& declared = source_->table().columns->field(column.output)->type();
  if (Result<Column> cast = Cast(exact, declared); cast.ok()) return cast;
  ARROW_ASSIGN_OR_RAISE(Column cast, Cast(exact, declared, OnBadValue::kNull));
  for (int64_t row = 0; row < cast->length(); ++row) {
    if (cast->IsNull(row) && exact->IsValid(row)) blame(row, declared);
  }
  return cast;
}

Result<Events::Unread> BinlogTable::UnreadAt(const Batch& wide, uint32_t row,
                                             const std::string& flaw) const {
  Events::Unread unread{.place = events_.places[row], .error = flaw};
  unread.position = PositionOf(unread.place);
  for (size_t i = 0; i < wanted_.size(); ++i) {
    const std::string& column = wanted_[i].exact.name;
    if (wanted_[i].key)
      unread.position += ", " + column + " = " + DescribeValue(*wide.columns[i], row);
    ARROW_ASSIGN_OR_RAISE(const Column json, FormatAsJson(wide.columns[i]->Slice(row, 1)));
    AppendJsonString(column, unread.text += i == 0 ? '{' : ',');
    unread.text.append(":").append(Values<std::string_view>(*json)[0]);
  }
  unread.text += '}';
  if (source_->rejects()) return unread;
  return Status::Invalid("table ", name().Shown(), ", in ", unread.position, ": ", flaw,
                         "; send such rows somewhere with .rejected, or mend the row or 'columns' ",
                         "and run with --resnapshot");
}

// A row that cannot be read never enters the engine's table, and so never leaves it.
Status BinlogTable::Reject(const Batch& wide, const Flaws& flaws) {
  std::vector<Event>& kinds = events_.kinds;
  for (const auto& [row, flaw] : flaws) {
    if (kinds[row] == Event::kOldKey) {
      kinds[row + 1] = Event::kInsert;
    } else if (kinds[row] != Event::kDelete) {
      if (kinds[row] == Event::kUpdate) kinds[row - 1] = Event::kDelete;
      ARROW_ASSIGN_OR_RAISE(events_.unread.emplace_back(), UnreadAt(wide, row, flaw));
    }
  }
  std::vector<uint32_t> kept;
  for (uint32_t row = 0; row < kinds.size(); ++row) {
    if (flaws.contains(row)) continue;
    kinds[kept.size()] = kinds[row];
    events_.places[kept.size()] = events_.places[row];
    kept.push_back(row);
  }
  kinds.resize(kept.size());
  events_.places.resize(kept.size());
  return Take(events_.rows, kept).Value(&events_.rows);
}

}  // namespace tenon::sql::binlog
