#include "runtime/connectors/changes/postgres/slot.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>
#include <chrono>
#include <sstream>
#include <thread>

#include "runtime/base/names.h"
#include "runtime/base/random.h"
#include "runtime/connectors/sql/connection.h"
#include "runtime/values/parse.h"
#include "tenon/v1/changes.pb.h"

namespace tenon::sql::pg {
namespace {

constexpr size_t kLongestName = 63;
constexpr std::chrono::milliseconds kEvictionPause{10};
constexpr int kTemporaryDigits = 16;

/// The comment on a publication that tenon has created.
constexpr const char* kMadeByTenon = "kept by tenon";

/// A server's databases share its slots' names, so the connection is part of it.
std::string OwnName(const std::string& connection, const std::string& owner) {
  return "tenon_" + owner + "_" + std::to_string(XXH32(connection.data(), connection.size(), 0));
}

/// How the name of a slot's mark ends, whoever owns it.
std::string MarkSuffix(const std::string& slot) {
  return "_owns_" + std::to_string(XXH64(slot.data(), slot.size(), 0));
}

Status Taken(const std::string& slot) {
  return Status::IOError("the replication slot ", Quote(slot), " is in use by another pipeline, ",
                         "program or database; give this one its own 'slot', or drop that one if ",
                         "nothing will read it again");
}

}  // namespace

Result<int> ServerVersion(Database& database) {
  ARROW_ASSIGN_OR_RAISE(const auto number,
                        database.AskList("SELECT current_setting('server_version_num')"));
  return static_cast<int>(ParseInteger(number.front()).value_or(0) / 10'000);
}

Status CheckIsPrimary(Database& database) {
  ARROW_ASSIGN_OR_RAISE(const auto standby, database.AskList("SELECT pg_is_in_recovery()::text"));
  if (standby.front() != "true") return Status::OK();
  return database.Error(arrow::StatusCode::IOError,
                        "the server is a standby, and tenon follows only a primary; name that in "
                        "the URL, or list both hosts and add target_session_attrs=primary");
}

// Only what is flushed is sent, and a commit may not have waited for that. This one does.
Result<Lsn> EndOfLog(Database& database) {
  ARROW_ASSIGN_OR_RAISE(
      const auto end,
      database.Ask("SELECT (CASE WHEN pg_current_wal_flush_lsn() < pg_current_wal_insert_lsn() "
                   "THEN pg_logical_emit_message(true, 'tenon', '') ELSE "
                   "pg_current_wal_flush_lsn() END - '0/0')::text, "
                   "set_config('synchronous_commit', 'local', true)",
                   2));
  return ParseInteger(end[0][0]).value_or(0);
}

std::string ShowLsn(Lsn lsn) {
  std::ostringstream text;
  text << std::hex << std::uppercase << (lsn >> 32) << '/' << (lsn & UINT32_MAX);
  return text.str();
}

// Older servers lack some of them.
std::string LiftTimeouts(const std::string& local) {
  return "SELECT set_config(name, '0', " + local +
         ") FROM pg_settings WHERE name IN ('statement_timeout', 'transaction_timeout', "
         "'idle_session_timeout')";
}

Status Missed(const std::string& cause) {
  return Status::IOError(cause, ", so changes may be missing; run with --resnapshot");
}

Status CheckSlotOptions(const v1::ReadChanges& options, const JobContext& job) {
  ARROW_ASSIGN_OR_RAISE(const Target target, FindTarget(job, options.connection()));
  if (target.dialect != Dialect::kPostgres) {
    return Status::Invalid("connection ", Quote(options.connection()),
                           " is SQLite, which keeps no ",
                           "log of changes; follow a table of PostgreSQL, MySQL or MariaDB");
  }
  const std::string& slot = options.slot();
  if (slot.size() > kLongestName ||
      slot.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_") != std::string::npos) {
    return Status::Invalid("bad 'slot' ", Quote(slot), "; use up to ", kLongestName,
                           " lower-case letters, digits and underscores");
  }
  const std::string& publication = options.publication();
  if (publication.size() > kLongestName || publication.find('\0') != std::string::npos) {
    return Status::Invalid("bad 'publication' ", Quote(publication), "; use up to ", kLongestName,
                           " bytes of text");
  }
  return Status::OK();
}

Slot::Slot(Database& database, const v1::ReadChanges& options, const std::string& owner,
           bool beside)
    : database_(database),
      temporary_(beside),
      mark_prefix_("tenon_" + owner),
      own_name_(OwnName(options.connection(), owner)),
      name_(beside                   ? "tenon_beside_" + RandomHex(kTemporaryDigits)
            : options.slot().empty() ? own_name_
                                     : options.slot()),
      publication_(options.publication().empty() ? own_name_ : options.publication()),
      reader_(beside ? "tenon beside " + owner : "tenon " + owner) {}

std::string Slot::MarkOf(const std::string& slot) const { return mark_prefix_ + MarkSuffix(slot); }

Result<Slot::Listing> Slot::List() const {
  ARROW_ASSIGN_OR_RAISE(
      const auto found,
      database_.Ask("SELECT slot_name::text, (database = current_database())::text "
                    "FROM pg_replication_slots",
                    2));
  Listing slots;
  for (const std::vector<std::string>& slot : found) slots[slot[0]] = slot[1] == "true";
  return slots;
}

Result<bool> Slot::HasPublication(const std::string& name) const {
  ARROW_ASSIGN_OR_RAISE(
      const auto found,
      database_.AskList("SELECT pubname::text FROM pg_publication WHERE pubname::text = ?",
                        {name}));
  return !found.empty();
}

Result<std::optional<Lsn>> Slot::Free() const {
  ARROW_ASSIGN_OR_RAISE(const Listing slots, List());
  for (const auto& [mark, here] : slots) {
    if (!slots.contains(name_) || !mark.ends_with(MarkSuffix(name_)) || mark == MarkOf(name_))
      continue;
    return Status::IOError(Taken(name_).message(),
                           "; if this pipeline's checkpoint has only moved, ", "drop the slot ",
                           Quote(mark), ", which marks the owner");
  }
  return Free(name_);
}

Result<std::optional<Lsn>> Slot::Free(const std::string& slot) const {
  for (;;) {
    ARROW_ASSIGN_OR_RAISE(
        const auto found,
        database_.Ask("SELECT (plugin = 'pgoutput' AND database = current_database())::text, "
                      "active_pid::text, (application_name = ?)::text, CASE WHEN wal_status <> "
                      "'lost' THEN confirmed_flush_lsn - '0/0' END::text FROM pg_replication_slots "
                      "LEFT JOIN pg_stat_activity ON pid = active_pid WHERE slot_name::text = ?",
                      4, {reader_, slot}));
    if (found.empty()) return std::nullopt;
    const std::string& holder = found[0][1];
    const std::string& is_ours = found[0][2];
    if (found[0][0] != "true" || is_ours == "false") return Taken(slot);
    if (holder.empty()) return std::optional<Lsn>(ParseInteger(found[0][3]));
    if (is_ours == "true") {
      ARROW_RETURN_NOT_OK(database_.Ask("SELECT pg_terminate_backend(?::int)", 0, {holder}));
    }
    std::this_thread::sleep_for(kEvictionPause);
  }
}

Status Slot::Mark() const {
  if (name_ == own_name_) return Status::OK();
  ARROW_ASSIGN_OR_RAISE(const Listing slots, List());
  for (const auto& [mark, here] : slots) {
    // Its slot was dropped by hand.
    if (mark.ends_with(MarkSuffix(name_)) && mark != MarkOf(name_))
      ARROW_RETURN_NOT_OK(DropSlot(mark));
  }
  if (slots.contains(MarkOf(name_))) return Status::OK();
  return database_.Ask("SELECT pg_create_physical_replication_slot(?::name)", 0, {MarkOf(name_)})
      .status();
}

Status Slot::DropSlot(const std::string& slot) const {
  return database_
      .Ask(
          "SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE NOT active "
          "AND slot_name::text = ?",
          0, {slot})
      .status();
}

Status Slot::Drop(std::vector<std::string>& dropped) const {
  ARROW_ASSIGN_OR_RAISE(const Listing slots, List());
  ARROW_ASSIGN_OR_RAISE(const bool published, HasPublication(own_name_));
  const auto is_own_mark = [&](const std::string& slot) {
    return slot.starts_with(mark_prefix_ + "_owns_");
  };
  // The first release made no marks, but its publication shows that the owner has a slot here.
  const bool unmarked = published && std::ranges::none_of(slots, [&](const auto& slot) {
                          return slot.first == own_name_ || is_own_mark(slot.first) ||
                                 slot.first.ends_with(MarkSuffix(name_));
                        });
  for (const auto& [slot, here] : slots) {
    const bool owned =
        slot == own_name_ || slots.contains(MarkOf(slot)) || (unmarked && slot == name_);
    if (!here || !owned) continue;
    // A job that is being replaced may take hold of it again.
    for (Listing left = slots; left.contains(slot);) {
      ARROW_RETURN_NOT_OK(Free(slot));
      ARROW_RETURN_NOT_OK(DropSlot(slot));
      ARROW_ASSIGN_OR_RAISE(left, List());
    }
    dropped.push_back("the replication slot " + Quote(slot));
  }
  ARROW_ASSIGN_OR_RAISE(const Listing left, List());
  for (const auto& slot : left) {
    const auto is_marked = [&](const auto& other) { return MarkOf(other.first) == slot.first; };
    if (is_own_mark(slot.first) && std::ranges::none_of(left, is_marked)) {
      ARROW_RETURN_NOT_OK(DropSlot(slot.first));
    }
  }
  if (published) {
    ARROW_RETURN_NOT_OK(database_.Run("DROP PUBLICATION IF EXISTS " + database_.Name(own_name_)));
    dropped.push_back("the publication " + Quote(own_name_));
  }
  return left.contains(name_) ? Taken(name_) : Status::OK();
}

Result<bool> Slot::KeepsPublication() const {
  if (temporary_) return false;
  ARROW_ASSIGN_OR_RAISE(
      const auto found,
      database_.AskList("SELECT pubname::text FROM pg_publication WHERE pubname::text = ? AND "
                        "pg_has_role(pubowner, 'USAGE') AND (pubname::text = ? OR "
                        "obj_description(oid, 'pg_publication') = ?)",
                        {publication_, own_name_, kMadeByTenon}));
  return !found.empty();
}

Status Slot::Publish(const std::vector<TableName>& tables) const {
  ARROW_ASSIGN_OR_RAISE(const int version, ServerVersion(database_));
  ARROW_ASSIGN_OR_RAISE(const bool exists, HasPublication(publication_));
  ARROW_ASSIGN_OR_RAISE(const bool kept, KeepsPublication());
  if (exists && !kept) return Status::OK();
  const std::string name = database_.Name(publication_);
  const auto publish = [&] {
    ARROW_RETURN_NOT_OK(database_.Begin(name, /*guarded=*/false));
    if (!exists) {
      // Through the root, the log would lack the truncate of a single partition.
      ARROW_RETURN_NOT_OK(database_.Run(
          "CREATE PUBLICATION " + name + " WITH (publish_via_partition_root = false" +
          (version >= kVersionWithGeneratedColumns ? ", publish_generated_columns = stored)"
                                                   : ")")));
      ARROW_RETURN_NOT_OK(
          database_.Run("COMMENT ON PUBLICATION " + name + " IS '" + kMadeByTenon + "'"));
    }
    for (const TableName& table : tables) ARROW_RETURN_NOT_OK(Publish(table));
    return database_.Commit();
  };
  Status published = publish();
  if (!IsRefused(Refusal::kPrivilege, published)) return published;
  return Status::IOError(published.message(), "; have the tables' owner create a publication of ",
                         "them, and name it in 'publication'");
}

// A new partition gets its replica identity from a primary key alone. Were it published without
// one, the server would refuse its updates. So the partitions of any other table are listed one by
// one.
Status Slot::Publish(const TableName& table) const {
  ARROW_ASSIGN_OR_RAISE(
      const auto changes,
      database_.Ask(
          "SELECT wanted::text, id::regclass::text FROM (SELECT ?::text::regclass AS root) q, "
          "LATERAL (SELECT relid AS id, isleaf FROM pg_partition_tree(root) UNION SELECT root, "
          "relkind = 'r' FROM pg_class WHERE oid = root) parts, LATERAL (SELECT CASE WHEN EXISTS "
          "(SELECT FROM pg_index WHERE indrelid = root AND indisprimary AND indimmediate) THEN id "
          "= root ELSE isleaf END AS wanted, EXISTS (SELECT FROM pg_publication_rel JOIN "
          "pg_publication p ON p.oid = prpubid WHERE prrelid = id AND pubname::text = ?) AS "
          "listed) "
          "w WHERE wanted AND NOT listed OR listed AND NOT wanted AND id = root",
          2, {database_.Name(table), publication_}));
  for (const std::vector<std::string>& change : changes) {
    ARROW_RETURN_NOT_OK(database_.Run("ALTER PUBLICATION " + database_.Name(publication_) +
                                      (change[0] == "true" ? " ADD" : " DROP") + " TABLE ONLY " +
                                      change[1]));
  }
  return Status::OK();
}

}  // namespace tenon::sql::pg
