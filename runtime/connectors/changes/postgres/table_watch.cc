#include "runtime/connectors/changes/postgres/table_watch.h"

#include <algorithm>
#include <utility>

#include "runtime/base/names.h"
#include "runtime/values/json.h"
#include "runtime/values/parse.h"

namespace tenon::sql::pg {
namespace {

/// A condition: that a transaction came after another. One that is frozen may seem to be yet to
/// come.
std::string After(const std::string& later, const std::string& earlier) {
  return "age(" + later + ") BETWEEN 0 AND age(" + earlier + ")";
}

std::string Xid(uint32_t xid) { return "'" + std::to_string(xid) + "'::xid"; }

Status PartitionGone(const TableName& table) {
  return Missed("a partition of table " + table.Shown() + " that had rows was detached or dropped");
}

}  // namespace

TableWatch::TableWatch(Database& database, const Slot& slot, TableName name, uint32_t id,
                       const SqlColumns& columns)
    : database_(database), slot_(slot), name_(std::move(name)), id_(id) {
  for (const SqlColumn& column : columns) needed_.push_back(column.name);
}

std::string TableWatch::Shown(uint32_t id, const Part& part) const {
  return (id == id_ ? "" : "partition " + Quote(part.name) + " of ") + "table " + name_.Shown();
}

std::string TableWatch::Publication() const {
  return "the publication " + Quote(slot_.publication());
}

Result<TableTraces> TableWatch::ReadTraces() const {
  ARROW_RETURN_NOT_OK(database_.BeginSnapshot(""));
  ARROW_ASSIGN_OR_RAISE(TableTraces now, TableTraces::Read(database_, id_, slot_.publication()));
  ARROW_RETURN_NOT_OK(database_.Commit());
  return now;
}

// Older servers have no row filters or column lists, nor columns for them.
Result<TableWatch::Published> TableWatch::ReadPublished(const TableTraces& now) const {
  std::string ids = "{" + std::to_string(id_);
  for (const auto& [id, part] : now.parts) ids += "," + std::to_string(id);
  std::string names;
  for (const std::string& name : needed_)
    AppendJsonString(name, names += names.empty() ? '[' : ',');
  ARROW_ASSIGN_OR_RAISE(
      const auto found,
      database_.Ask(
          "SELECT c.oid::text, (pubinsert AND pubupdate AND pubdelete AND pubtruncate)::text, "
          "to_jsonb(t) ->> 'rowfilter', (SELECT min(name) FROM jsonb_array_elements_text("
          "?::text::jsonb) name WHERE NOT to_jsonb(t) -> 'attnames' @> to_jsonb(name)) FROM "
          "pg_publication p JOIN pg_publication_tables t USING (pubname) JOIN pg_class c ON "
          "relname "
          "= tablename JOIN pg_namespace n ON n.oid = relnamespace AND nspname = schemaname WHERE "
          "pubname::text = ? AND c.oid = ANY(?::text::oid[])",
          4, {names + "]", slot_.publication(), ids + "}"}));
  Published published;
  for (const std::vector<std::string>& row : found) {
    std::string& gap = published[ParseInteger(row[0]).value_or(0)];
    if (!row[3].empty()) gap = " leaves out column " + Quote(row[3]) + " of table " + name_.Shown();
    if (!row[2].empty()) gap = " filters the rows of table " + name_.Shown();
    if (row[1] != "true") gap = " leaves out inserts, updates, deletes or truncates";
  }
  return published;
}

std::string TableWatch::GapOf(const Published& published, uint32_t id, const Part& part) const {
  const auto found = published.find(published.contains(id_) ? id_ : id);
  if (found != published.end()) return found->second.empty() ? "" : Publication() + found->second;
  return Publication() + " does not have " + Shown(id, part);
}

Result<std::string> TableWatch::FindGap() const {
  ARROW_ASSIGN_OR_RAISE(const TableTraces now, ReadTraces());
  ARROW_ASSIGN_OR_RAISE(const Published published, ReadPublished(now));
  for (const auto& [id, part] : now.parts) {
    if (std::string gap = GapOf(published, id, part); !gap.empty()) return gap;
  }
  return "";
}

Status TableWatch::Begin() {
  TableTraces& known = known_.traces;
  ARROW_ASSIGN_OR_RAISE(known, TableTraces::Read(database_, id_, slot_.publication()));
  std::erase_if(known.parts, [](const auto& part) { return part.second.route == 0; });
  for (auto& [id, part] : known.parts) {
    ARROW_ASSIGN_OR_RAISE(
        const auto now,
        database_.Ask("SELECT pg_relation_filenode(id)::text, pg_relation_size(id)::text "
                      "FROM (SELECT ?::oid AS id) q",
                      2, {std::to_string(id)}));
    // A new file looks empty to an older snapshot.
    if (now[0][0] != std::to_string(part.file)) {
      return StartOver(Shown(id, part) + " was rewritten before its snapshot");
    }
    part.used = now[0][1] != "0";
  }
  return Status::OK();
}

// It goes through the table, since the user may have no right to a partition. That is locked first,
// as by other sessions, which could else be caught in a deadlock.
Result<bool> TableWatch::HasRow(uint32_t part, const std::string& condition) const {
  const std::string id = std::to_string(part);
  ARROW_ASSIGN_OR_RAISE(const auto bounds,
                        database_.AskList("SELECT coalesce(pg_get_partition_constraintdef(" + id +
                                          "), 'true') WHERE NOT EXISTS (SELECT FROM ONLY " +
                                          database_.Name(name_) + " LIMIT 0)"));
  ARROW_ASSIGN_OR_RAISE(const auto found,
                        database_.AskList("SELECT EXISTS (SELECT FROM " + database_.Name(name_) +
                                          " r WHERE r.tableoid = " + id + " AND (" +
                                          bounds.front() + ") AND (" + condition + "))::text"));
  return found.front() == "true";
}

Status TableWatch::Look() {
  TableTraces now;
  Published published;
  bool named = false;
  // Names and publications are not read from the traces' snapshot, so a fault may be newer than
  // that.
  for (int tries = 0; tries < 2; ++tries) {
    ARROW_ASSIGN_OR_RAISE(now, ReadTraces());
    ARROW_ASSIGN_OR_RAISE(published, ReadPublished(now));
    ARROW_ASSIGN_OR_RAISE(
        const auto found,
        database_.AskList("SELECT to_regclass(?::text)::oid::text", {database_.Name(name_)}));
    named = found.front() == std::to_string(id_);
    const auto sound = [&](const auto& part) {
      return GapOf(published, part.first, part.second).empty();
    };
    if (named && std::ranges::all_of(now.parts, sound)) break;
  }
  TableTraces& known = known_.traces;
  seen_ = now.seen;
  known.partitioned = now.partitioned;
  if (now.columns.empty()) return Missed(GapOf({}, id_, {}) + " now");
  if (!named) return Missed("table " + name_.Shown() + " was renamed or replaced");
  ARROW_RETURN_NOT_OK(CheckColumns(now));
  for (const auto& [id, part] : now.parts) ARROW_RETURN_NOT_OK(CheckPart(id, part, published));
  if (now.publication_stamp != known.publication_stamp &&
      now.publication_owner == known.publication_owner) {
    return Missed(Publication() + " was altered");
  }
  known.publication_stamp = now.publication_stamp;
  known.publication_owner = now.publication_owner;
  for (const auto& [id, part] : known.parts) {
    if (part.used && !now.parts.contains(id)) return PartitionGone(name_);
  }
  std::erase_if(known.parts, [&](const auto& part) { return !now.parts.contains(part.first); });
  return doubts_ ? Status::OK() : CheckFiles(now, published);
}

Status TableWatch::CheckColumns(const TableTraces& now) const {
  for (const std::string& name : needed_) {
    const auto is = now.columns.find(name);
    const auto was = known_.traces.columns.find(name);
    const std::string column = "column " + Quote(name) + " of table " + name_.Shown();
    if (is == now.columns.end()) return Missed(column + " was dropped or renamed");
    if (was == known_.traces.columns.end() || is->second.number != was->second.number) {
      return Missed(column + " was replaced by another");
    }
    if (!std::ranges::includes(is->second.labels, was->second.labels)) {
      return Missed(column + " has changed its type, or a value of its enum was renamed");
    }
  }
  return Status::OK();
}

Status TableWatch::CheckPart(uint32_t id, const Part& part, const Published& published) {
  if (!part.logged) return Missed(Shown(id, part) + " is unlogged or foreign now");
  if (id != id_ && !partitioned()) {
    return Missed("table " + name_.Shown() + " is inherited by " + Quote(part.name) + " now");
  }
  const auto known = known_.traces.parts.find(id);
  const bool is_new = known == known_.traces.parts.end();
  if (is_new && part.route == 0) return Publish(id, part);
  if (const std::string gap = GapOf(published, id, part); !gap.empty()) return Missed(gap + " now");
  if (!part.updatable) {
    ARROW_ASSIGN_OR_RAISE(const bool kept, slot_.KeepsPublication());
    if (kept) {
      ARROW_RETURN_NOT_OK(database_.Run("ALTER PUBLICATION " + database_.Name(slot_.publication()) +
                                        " DROP TABLE ONLY " +
                                        (part.listed ? part.name : database_.Name(name_))));
      return Status::IOError(
          Shown(id, part), " has no replica identity that can be published, so it ",
          "was taken out of ", Publication(), " lest its updates fail; give it a ",
          "primary key, and run with --resnapshot");
    }
  }
  if (is_new) {
    ARROW_RETURN_NOT_OK(CheckNewPart(id, part));
    // A table's first file is named for it.
    known_.traces.parts[id] = {
        .file = id, .joined = part.joined, .route = part.route, .name = part.name};
    return Status::OK();
  }
  known->second.name = part.name;
  if (part.joined != known->second.joined) {
    return Missed(Shown(id, part) + " was detached for a while");
  }
  if (std::ranges::count(part.routes, known->second.route) == 0) {
    return Missed(Shown(id, part) + " was taken out of " + Publication() + " and put back");
  }
  return Status::OK();
}

// The log lacks the rows that it had when it was attached or published. If it was made in that
// transaction, the rows of any other came later, whatever their ids.
Status TableWatch::CheckNewPart(uint32_t id, const Part& part) const {
  const std::string own = std::to_string(id);
  ARROW_ASSIGN_OR_RAISE(
      const auto steps,
      database_.Ask(
          "SELECT s.xmin::text, s.cmin::text, (s.xmin = t.xmin)::text FROM (SELECT xmin, cmin "
          "FROM pg_inherits WHERE inhrelid IN (SELECT pg_partition_ancestors(" +
              own + ")) UNION ALL SELECT xmin, cmin FROM pg_publication_rel WHERE oid::int8 = " +
              std::to_string(part.route) + ") s, pg_type t WHERE typrelid = " + own + " AND " +
              After("s.xmin", Xid(known_.traces.seen.first)),
          3));
  for (const std::vector<std::string>& step : steps) {
    const std::string xid = "'" + step[0] + "'::xid";
    ARROW_ASSIGN_OR_RAISE(
        const bool earlier,
        HasRow(id, "r.xmin = " + xid + " AND r.cmin::text::int8 < " + step[1] +
                       (step[2] == "true" ? "" : " OR NOT " + After("r.xmin", xid))));
    if (earlier) return Missed(Shown(id, part) + " had rows before it was attached or published");
  }
  return Status::OK();
}

// Nothing is missed while it is empty. It is looked at again until it can be published.
Status TableWatch::Publish(uint32_t id, const Part& part) const {
  ARROW_ASSIGN_OR_RAISE(const bool kept, slot_.KeepsPublication());
  bool locked = false;
  ARROW_RETURN_NOT_OK(database_.Begin(slot_.name(), /*guarded=*/false));
  ARROW_RETURN_NOT_OK(
      database_.Run("LOCK ONLY " + database_.Name(name_) + " IN ACCESS SHARE MODE"));
  if (kept && part.updatable) {
    const auto lock = [&] {
      return database_.Run("LOCK " + part.name + " IN SHARE ROW EXCLUSIVE MODE NOWAIT");
    };
    locked = database_.Try(lock).ok();
  }
  ARROW_ASSIGN_OR_RAISE(const bool filled, HasRow(id, "true"));
  if (filled) return Missed(GapOf({}, id, part) + ", which has rows");
  if (locked) {
    ARROW_RETURN_NOT_OK(database_.Run("ALTER PUBLICATION " + database_.Name(slot_.publication()) +
                                      " ADD TABLE ONLY " + part.name));
  }
  return database_.Commit();
}

// VACUUM FULL and CLUSTER keep the ids of the transactions that wrote the rows. ALTER TABLE gives
// them its own, and wipes out the traces of a truncate. So it is excused only for a part whose
// truncates are in the log.
Status TableWatch::CheckFiles(const TableTraces& now, const Published& published) {
  TableTraces& known = known_.traces;
  Doubts doubts{.seen = now.seen};
  const std::string old_rows = "NOT " + After("r.xmin", Xid(known.seen.first));
  const std::string altered_rows =
      " OR r.xmin = ANY(ARRAY(SELECT xmin FROM pg_attribute WHERE attrelid = " +
      std::to_string(id_) + " AND attnum > 0))";
  for (const std::string& name : needed_) {
    if (now.columns.at(name).stamp != known.columns.at(name).stamp) doubts.column = name;
  }
  for (auto& [id, was] : known.parts) {
    const Part& part = now.parts.at(id);
    if (part.file == was.file) continue;
    const bool excused = doubts.column.empty() && published.contains(id);
    bool harmless = excused && part.listed;
    if (!harmless)
      ARROW_RETURN_NOT_OK(
          HasRow(id, excused ? old_rows + altered_rows : old_rows).Value(&harmless));
    if (harmless) {
      was.file = part.file;
      continue;
    }
    ARROW_ASSIGN_OR_RAISE(const bool filled, HasRow(id, "true"));
    doubts.parts.push_back({id, part, !filled, !published.contains(id)});
    doubts.at_once &= part.writer == doubts.parts.front().part.writer;
  }
  if (doubts.parts.empty()) {
    known.columns = now.columns;
    known.seen = now.seen;
    if (now.seen.Has(known_.truncated_by)) known_.truncated_by = 0;
    return Status::OK();
  }
  ARROW_ASSIGN_OR_RAISE(doubts.until, EndOfLog(database_));
  doubts_ = std::move(doubts);
  return Status::OK();
}

Status TableWatch::Reached(Lsn position) {
  if (!doubts_ || position < doubts_->until) return Status::OK();
  const Doubts doubts = std::move(*doubts_);
  doubts_.reset();
  const bool truncated = known_.truncated_by != 0 && doubts.at_once && doubts.column.empty();
  for (const auto& [id, part, empty, rooted] : doubts.parts) {
    const auto known = known_.traces.parts.find(id);
    if (known == known_.traces.parts.end()) continue;
    // What has altered it since the truncate may hide another.
    const bool hidden =
        rooted && part.writer != known_.truncated_by && doubts.seen.Has(known_.truncated_by);
    if ((truncated && !hidden) || (empty && !known->second.used)) {
      known->second.file = part.file;
    } else if (doubts.column.empty()) {
      return Missed(Shown(id, part) + " was truncated, rewritten or unlogged for a while");
    } else {
      return Missed("column " + Quote(doubts.column) + " of table " + name_.Shown() +
                    " has changed its type, or was altered while the table was rewritten");
    }
  }
  if (doubts.seen.Has(known_.truncated_by)) known_.truncated_by = 0;
  return Status::OK();
}

Status TableWatch::NoteChange(uint32_t part) {
  const auto known = known_.traces.parts.find(part);
  if (known == known_.traces.parts.end()) return PartitionGone(name_);
  known->second.used = true;
  return Status::OK();
}

Result<bool> TableWatch::NoteTruncate(const std::vector<uint32_t>& relations, uint32_t xid) {
  const bool whole = std::ranges::count(relations, id_) > 0;
  std::string taken;
  bool leaves = false;
  for (auto& [id, part] : known_.traces.parts) {
    if (whole || std::ranges::count(relations, id) > 0) {
      if (std::exchange(part.used, false)) taken = Shown(id, part);
      known_.truncated_by = xid;
    }
    leaves |= part.used;
  }
  if (!taken.empty() && leaves) return Missed(taken + " was truncated by itself");
  return whole || !taken.empty();
}

}  // namespace tenon::sql::pg
