#include "runtime/connectors/changes/postgres/slot.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <chrono>
#include <thread>

#include "runtime/base/names.h"
#include "runtime/connectors/sql/connection.h"
#include "runtime/values/parse.h"
#include "tenon/v1/changes.pb.h"

namespace tenon::sql::pg {
namespace {

constexpr size_t kLongestName = 63;
constexpr std::chrono::milliseconds kEvictionPause{10};

/// A server's databases share its slots' names, so the connection is part of it.
std::string OwnName(const std::string& connection, const std::string& owner) {
  return "tenon_" + owner + "_" + std::to_string(XXH32(connection.data(), connection.size(), 0));
}

}  // namespace

Result<int> ServerVersion(Database& database) {
  ARROW_ASSIGN_OR_RAISE(const auto number,
                        database.AskList("SELECT current_setting('server_version_num')"));
  return static_cast<int>(ParseInteger(number.front()).value_or(0) / 10'000);
}

Status CheckSlotOptions(const v1::ReadChanges& options, const JobContext& job) {
  ARROW_ASSIGN_OR_RAISE(const Target target, FindTarget(job, options.connection()));
  if (target.dialect != Dialect::kPostgres) {
    return Status::Invalid("connection ", Quote(options.connection()), " is not PostgreSQL, the ",
                           "only database whose log tenon reads; have Debezium put its changes ",
                           "in Kafka, and give 'topic'");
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

Slot::Slot(Database& database, const v1::ReadChanges& options, const std::string& owner)
    : database_(database),
      own_name_(OwnName(options.connection(), owner)),
      name_(options.slot().empty() ? own_name_ : options.slot()),
      publication_(options.publication().empty() ? own_name_ : options.publication()),
      reader_("tenon " + owner) {}

Result<std::optional<Lsn>> Slot::Free() const {
  for (;;) {
    ARROW_ASSIGN_OR_RAISE(
        const auto found,
        database_.Ask("SELECT (plugin = 'pgoutput' AND database = current_database())::text, "
                      "active_pid::text, (application_name = ?)::text, CASE WHEN wal_status <> "
                      "'lost' THEN confirmed_flush_lsn - '0/0' END::text FROM pg_replication_slots "
                      "LEFT JOIN pg_stat_activity ON pid = active_pid WHERE slot_name::text = ?",
                      4, {reader_, name_}));
    if (found.empty()) return std::nullopt;
    const std::string& holder = found[0][1];
    const std::string& is_ours = found[0][2];
    if (found[0][0] != "true" || is_ours == "false") {
      return Status::IOError("the replication slot ", Quote(name_), " is in use by another ",
                             "pipeline, program or database; give this one its own 'slot'");
    }
    if (holder.empty()) return std::optional<Lsn>(ParseInteger(found[0][3]));
    if (is_ours == "true") {
      ARROW_RETURN_NOT_OK(database_.Ask("SELECT pg_terminate_backend(?::int)", 0, {holder}));
    }
    std::this_thread::sleep_for(kEvictionPause);
  }
}

Status Slot::Drop() const {
  ARROW_RETURN_NOT_OK(Free());
  ARROW_RETURN_NOT_OK(
      database_.Ask("SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE "
                    "slot_name::text = ?",
                    0, {name_}));
  return database_.Run("DROP PUBLICATION IF EXISTS " + database_.Name(own_name_));
}

Status Slot::Publish(const std::vector<TableName>& tables) const {
  ARROW_ASSIGN_OR_RAISE(const auto found,
                        database_.AskList("SELECT pubname::text FROM pg_publication WHERE "
                                          "pubname::text = ?",
                                          {publication_}));
  if (!found.empty()) return Status::OK();
  ARROW_ASSIGN_OR_RAISE(const int version, ServerVersion(database_));
  Status created = database_.Run(
      "CREATE PUBLICATION " + database_.Name(publication_) + " FOR TABLE " +
      ListOf(tables.size(), [&](size_t i) { return database_.Name(tables[i]); }) +
      " WITH (publish_via_partition_root = true" +
      (version >= kVersionWithGeneratedColumns ? ", publish_generated_columns = stored)" : ")"));
  if (!IsRefused(Refusal::kPrivilege, created)) return created;
  return Status::IOError(created.message(), "; have the tables' owner create a publication of ",
                         "them, and name it in 'publication'");
}

// Older servers have no row filters, nor a column for them.
Result<std::string> Slot::FindGap(const TableName& table, uint32_t table_id) const {
  ARROW_ASSIGN_OR_RAISE(
      const auto found,
      database_.Ask("SELECT (pubinsert AND pubupdate AND pubdelete AND pubtruncate)::text, "
                    "to_jsonb(t) ->> 'rowfilter' FROM pg_publication p JOIN pg_publication_tables "
                    "t USING (pubname) JOIN pg_class c ON relname = tablename JOIN pg_namespace n "
                    "ON n.oid = relnamespace AND nspname = schemaname WHERE pubname::text = ? AND "
                    "c.oid = ?::oid",
                    2, {publication_, std::to_string(table_id)}));
  const std::string start = "the publication " + Quote(publication_);
  if (found.empty()) return start + " does not have table " + table.Shown();
  if (found[0][0] != "true") return start + " leaves out inserts, updates, deletes or truncates";
  return found[0][1].empty() ? "" : start + " filters the rows of table " + table.Shown();
}

}  // namespace tenon::sql::pg
