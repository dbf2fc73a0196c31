#include "runtime/connectors/sql/transaction.h"

#include <chrono>
#include <map>
#include <mutex>
#include <ranges>
#include <utility>
#include <vector>

#include "runtime/base/names.h"
#include "runtime/connectors/sql/connection.h"
#include "runtime/values/parse.h"

namespace tenon::sql {
namespace {

using Marker = Transaction::Marker;

constexpr const char* kMarkerTable = kAnyTable;
constexpr const char* kMarkerColumns =
    "(token VARCHAR(190) PRIMARY KEY, outcome VARCHAR(10) NOT NULL, unix_time BIGINT NOT NULL)";
constexpr std::chrono::days kMarkerLife{90};

/// Starts each staged item and each token.
constexpr std::string_view kFormat = "1";

/// The job's transactions on this worker, by their databases' identities.
struct Transactions {
  std::mutex mutex;
  std::map<std::string, std::shared_ptr<Transaction>> open;

  static std::shared_ptr<Transactions> Of(JobContext& job) {
    static constexpr SharedKey<Transactions> kTransactions{Lifetime::kRun};
    return job.shared.Get(kTransactions);
  }
};

int64_t UnixTime(std::chrono::system_clock::time_point time) {
  return std::chrono::duration_cast<std::chrono::seconds>(time.time_since_epoch()).count();
}

std::string Token(const JobContext& job, uint32_t run) {
  return std::string(kFormat) + ":" + job.id + ":" + std::to_string(UnixTime(job.started_at)) +
         ":" + std::to_string(run);
}

std::string Stage(const Marker& marker) {
  return std::string(kFormat) + '\0' + marker.token + '\0' + marker.connection + '\0' +
         marker.schema;
}

Result<Marker> Unstage(const std::string& staged) {
  std::vector<std::string> parts;
  for (const auto& part : std::views::split(staged, '\0'))
    parts.emplace_back(part.begin(), part.end());
  if (parts.size() != 4 || parts[0] != kFormat) {
    return Status::IOError("another release of tenon began this commit; finish it with that one");
  }
  return Marker{parts[1], parts[2], parts[3]};
}

/// In MySQL, creating a table commits. So a new table is made on another connection under this
/// name, and gets its own after the commit.
TableName UnpublishedName(const std::string& token, const TableName& table) {
  uint64_t hash = 0xCBF29CE484222325;  // FNV-1a, which is the same in every release.
  for (unsigned char c : token + " " + table.name) hash = (hash ^ c) * 0x100000001B3;
  return {table.schema, "tenon_new_" + std::to_string(hash)};
}

Result<std::unique_ptr<Database>> ConnectAside(Context& context, const std::string& connection) {
  ARROW_ASSIGN_OR_RAISE(auto database, Connect(context.job, connection, true));
  database->Watch([&context] { return context.cancelled.load(); });
  return database;
}

/// Gives a statement that makes another session look for tables where this one does, or nothing.
Result<std::string> DefaultSchemasOf(Database& database) {
  if (database.dialect() == Dialect::kSqlite) return "";
  if (database.dialect() == Dialect::kMysql) {
    ARROW_ASSIGN_OR_RAISE(const auto schema, database.AskList("SELECT DATABASE()"));
    return schema.front().empty() ? "" : "USE " + database.Name(schema.front());
  }
  ARROW_ASSIGN_OR_RAISE(
      const auto path,
      database.AskList("SELECT quote_literal(replace(current_setting("
                       "'search_path'), '\"$user\"', quote_ident(current_user)))"));
  return "SELECT set_config('search_path', " + path.front() + ", true)";
}

Result<Table> ProvideOn(Database& database, JobContext& job, const std::string& connection,
                        const TableName& name, const std::string& definition) {
  ARROW_ASSIGN_OR_RAISE(Table table, database.Describe(name));
  if (table.exists) return table;
  const std::string create =
      "CREATE TABLE IF NOT EXISTS " + database.Name(table.name) + " " + definition;
  if (database.dialect() == Dialect::kMysql) {
    ARROW_ASSIGN_OR_RAISE(const auto other, Connect(job, connection, true));
    ARROW_RETURN_NOT_OK(other->Run(create + " ENGINE = InnoDB"));
  } else {
    ARROW_RETURN_NOT_OK(database.Lock(table));
    ARROW_RETURN_NOT_OK(database.Run(create));
  }
  return database.Describe(name);
}

/// Adds the marker's row in `database`'s transaction. The key lets only one outcome in.
Status Mark(JobContext& job, Database& database, const Marker& marker, const std::string& outcome) {
  ARROW_ASSIGN_OR_RAISE(
      const Table table,
      ProvideOn(database, job, marker.connection, {marker.schema, kMarkerTable}, kMarkerColumns));
  const std::string name = database.Name(table.name);
  const auto now = std::chrono::system_clock::now();
  ARROW_RETURN_NOT_OK(database.Ask("DELETE FROM " + name + " WHERE unix_time < ? AND token <> ?", 0,
                                   {std::to_string(UnixTime(now - kMarkerLife)), marker.token}));
  return database
      .Ask("INSERT INTO " + name + " VALUES (?, ?, ?)", 0,
           {marker.token, outcome, std::to_string(UnixTime(now))})
      .status();
}

/// Empty if there is no marker.
Result<std::string> ReadOutcome(Database& database, const Marker& marker) {
  ARROW_ASSIGN_OR_RAISE(const Table table, database.Describe({marker.schema, kMarkerTable}));
  if (!table.exists) return "";
  ARROW_ASSIGN_OR_RAISE(
      const auto outcomes,
      database.AskList("SELECT outcome FROM " + database.Name(table.name) + " WHERE token = ?",
                       {marker.token}));
  return outcomes.empty() ? "" : outcomes.front();
}

/// Learns whether a transaction committed. It may still be in flight, so this races it for the
/// marker's row: afterwards the answer cannot change.
Result<bool> DidCommit(const Marker& marker, Context& context) {
  ARROW_ASSIGN_OR_RAISE(const auto database, ConnectAside(context, marker.connection));
  ARROW_RETURN_NOT_OK(database->Evict(marker.token));
  ARROW_RETURN_NOT_OK(database->Begin(marker.token + " settling", /*guarded=*/false));
  const Status marked = Mark(context.job, *database, marker, "abandoned");
  ARROW_RETURN_NOT_OK(database->Run(marked.ok() ? "COMMIT" : "ROLLBACK"));
  ARROW_ASSIGN_OR_RAISE(const std::string outcome, ReadOutcome(*database, marker));
  if (outcome.empty()) ARROW_RETURN_NOT_OK(marked);
  return outcome == "committed";
}

Status Publish(const Marker& marker, Context& context) {
  const std::shared_ptr<Transactions> all = Transactions::Of(context.job);
  const std::scoped_lock lock(all->mutex);
  // No database commits while another can still refuse its rows.
  for (const auto& [identity, transaction] : all->open) {
    ARROW_RETURN_NOT_OK(transaction->Prepare(context));
  }
  for (const auto& [identity, transaction] : all->open) {
    if (Stage(transaction->marker()) != Stage(marker)) continue;
    ARROW_ASSIGN_OR_RAISE(const bool known, transaction->Commit(context));
    if (known) return Status::OK();
  }
  const Result<bool> committed = DidCommit(marker, context);
  if (!committed.ok()) {
    return Status::IOError(
        "the commit was cut short, and whether it took effect is unknown; look "
        "at the table before running again: ",
        committed.status().message());
  }
  if (*committed) return Status::OK();
  return StartOver("the transaction on connection " + Quote(marker.connection) +
                   " was lost before its commit");
}

/// Gives a table that the job made in MySQL its name.
Status PublishNewTable(const std::string& connection, const TableName& name, const Marker& marker,
                       Context& context) {
  ARROW_ASSIGN_OR_RAISE(const auto database, ConnectAside(context, connection));
  ARROW_ASSIGN_OR_RAISE(const Table made, database->Describe(UnpublishedName(marker.token, name)));
  if (!made.exists) return Status::OK();
  return Prefix("the rows are committed in table " + made.name.Shown() + "; rename it",
                database->Run("RENAME TABLE " + database->Name(made.name) + " TO " +
                              database->Name({made.name.schema, name.name})));
}

/// Drops what the job's first `runs` runs made of a table in MySQL and did not commit.
Status DropNewTables(const std::string& connection, const TableName& name, uint32_t runs,
                     Context& context) {
  if (runs == 0) return Status::OK();
  ARROW_ASSIGN_OR_RAISE(const auto database, ConnectAside(context, connection));
  for (uint32_t run = 0; run < runs; ++run) {
    const std::string token = Token(context.job, run);
    ARROW_ASSIGN_OR_RAISE(const Table made, database->Describe(UnpublishedName(token, name)));
    if (!made.exists) continue;
    ARROW_RETURN_NOT_OK(database->Evict(token));
    ARROW_ASSIGN_OR_RAISE(const std::string outcome,
                          ReadOutcome(*database, {token, connection, made.name.schema}));
    if (outcome != "committed")
      ARROW_RETURN_NOT_OK(database->Run("DROP TABLE IF EXISTS " + database->Name(made.name)));
  }
  return Status::OK();
}

}  // namespace

Result<Transaction::Joined> Transaction::Join(Context& context, const std::string& connection,
                                              const std::string& table) {
  ARROW_ASSIGN_OR_RAISE(Joined joined, Find(context, connection, table));
  context.staged.push_back(Stage(joined.transaction->marker_));
  return joined;
}

Result<Transaction::Joined> Transaction::Find(Context& context, const std::string& connection,
                                              const std::string& table) {
  ARROW_ASSIGN_OR_RAISE(const TableName name, TableName::Parse(table));
  ARROW_ASSIGN_OR_RAISE(const Lease database, Lease::TakeOutside(context, connection));
  ARROW_ASSIGN_OR_RAISE(const std::string identity, database->Identity());
  ARROW_ASSIGN_OR_RAISE(std::string default_schemas, DefaultSchemasOf(*database));
  const std::shared_ptr<Transactions> all = Transactions::Of(context.job);
  const std::scoped_lock lock(all->mutex);
  const auto open = all->open.find(identity);
  Table described{.name = name};
  if (open != all->open.end() && open->second->changed() && context.turn.has_scripts &&
      database->dialect() == Dialect::kPostgres) {
    // A statement such as TRUNCATE may have locked all other sessions out of the table.
    Transaction& own = *open->second;
    own.default_schemas_[connection] = default_schemas;
    ARROW_ASSIGN_OR_RAISE(Database* const inside, own.Use(context));
    const Watching watching(*inside, context);
    ARROW_RETURN_NOT_OK(own.ResolveNamesAs(connection));
    ARROW_ASSIGN_OR_RAISE(described, inside->Describe(name));
  } else if (database->dialect() != Dialect::kSqlite) {
    // SQLite's names need no resolving, and the transaction may have locked readers out.
    ARROW_ASSIGN_OR_RAISE(described, database->Describe(name));
  }
  std::shared_ptr<Transaction>& transaction = all->open[identity];
  if (!transaction) {
    transaction = std::make_shared<Transaction>(
        Marker{Token(context.job, context.job.run), connection, described.name.schema},
        database->dialect());
  }
  transaction->default_schemas_[connection] = std::move(default_schemas);
  return Joined{transaction, connection, described.name};
}

Result<Database*> Transaction::Use(Context& context) {
  const bool first = !database_;
  if (first) {
    ARROW_ASSIGN_OR_RAISE(database_, Connect(context.job, marker_.connection, true));
  }
  database_->Watch([&cancelled = context.cancelled] { return cancelled.load(); });
  if (!first) return database_.get();
  // A worker that was given up for lost may still hold an earlier run's locks.
  Status begun;
  for (uint32_t run = 0; run < context.job.run; ++run)
    begun &= database_->Evict(Token(context.job, run));
  if (begun.ok()) begun = database_->Begin(marker_.token, context.turn.has_scripts);
  if (begun.ok()) return database_.get();
  database_.reset();
  return begun;
}

Status Transaction::ResolveNamesAs(const std::string& connection) {
  const std::string& statement = default_schemas_[connection];
  if (statement.empty() || std::exchange(resolves_as_, connection) == connection) {
    return Status::OK();
  }
  return database_->Run(statement);
}

Status Transaction::WillChange(Context& context) {
  changed_ = true;
  if (dialect_ != Dialect::kSqlite) return Status::OK();
  // SQLite holds changed pages in memory, since writing them early locks readers out.
  ARROW_ASSIGN_OR_RAISE(const auto journal, database_->AskList("PRAGMA journal_mode"));
  if (!context.turn.readers_done && journal.front() != "wal") return Status::OK();
  ARROW_ASSIGN_OR_RAISE(const auto page, database_->AskList("PRAGMA page_size"));
  // The count's lowest byte is also read as a switch, so it must not be 0.
  const int64_t pages =
      context.memory().limit() / 8 / ParseInteger(page.front()).value_or(4096) | 1;
  return database_->Run("PRAGMA cache_spill = " + std::to_string(pages));
}

Status Transaction::RunAhead(const Statement& statement) {
  ARROW_RETURN_NOT_OK(database_->Rollback());
  ARROW_RETURN_NOT_OK(database_->Execute(statement));
  return database_->Begin(marker_.token, /*guarded=*/true);
}

Result<Table> Transaction::Provide(Context& context, const TableName& table,
                                   const std::string& definition) {
  return ProvideOn(*database_, context.job, marker_.connection, table, definition);
}

Result<Table> Transaction::Describe(const TableName& table) {
  const bool unpublished = created_.contains(database_->Name(table));
  return database_->Describe(unpublished ? UnpublishedName(marker_.token, table) : table);
}

Status Transaction::Create(Context& context, const TableName& table,
                           const std::string& definition) {
  if (dialect_ != Dialect::kMysql) {
    return database_->Run("CREATE TABLE " + database_->Name(table) + " " + definition);
  }
  ARROW_RETURN_NOT_OK(DropNewTables(marker_.connection, table, context.job.run, context));
  ARROW_ASSIGN_OR_RAISE(const auto other, ConnectAside(context, marker_.connection));
  // A name that the server refuses must fail now, not after the commit. This creates nothing.
  ARROW_RETURN_NOT_OK(
      other->DescribeQuery("CREATE TABLE " + other->Name(table) + " (n INT)", false));
  const std::string name = other->Name(UnpublishedName(marker_.token, table));
  created_.insert(other->Name(table));
  return other->Run("CREATE TABLE " + name + " " + definition);
}

Status Transaction::Prepare(Context& context) {
  if (!prepared_) {
    prepared_ = CheckAndMark(context);
    if (database_) database_->Watch(nullptr);
  }
  return *prepared_;
}

Status Transaction::CheckAndMark(Context& context) {
  ARROW_RETURN_NOT_OK(Use(context));
  ARROW_RETURN_NOT_OK(database_->CheckDeferred());
  // A user who may write only the job's own tables does without a marker.
  const Status marked =
      database_->Try([&] { return Mark(context.job, *database_, marker_, "committed"); });
  return IsRefused(Refusal::kPrivilege, marked) ? Status::OK() : marked;
}

Result<bool> Transaction::Commit(Context& context) {
  if (!committed_) {
    ARROW_RETURN_NOT_OK(Use(context));
    const Status outcome = database_->Commit();
    database_->Watch(nullptr);
    const bool refused = !outcome.ok() && database_->Rollback().ok();
    committed_ = refused ? Result<bool>(outcome) : outcome.ok();
  }
  return *committed_;
}

Status CheckDeferred(Context& context) {
  const std::shared_ptr<Transactions> all = Transactions::Of(context.job);
  const std::scoped_lock lock(all->mutex);
  for (const auto& [identity, transaction] : all->open) {
    if (!transaction->changed()) continue;
    ARROW_ASSIGN_OR_RAISE(Database* const database, transaction->Use(context));
    const Watching watching(*database, context);
    ARROW_RETURN_NOT_OK(database->CheckDeferred());
  }
  return Status::OK();
}

std::string SnapshotToken(const JobContext& job) { return Token(job, 0) + " snapshot"; }

Status SettleTable(const std::string& connection, const std::string& table, bool publish,
                   std::span<const std::string> staged, Context& context) {
  const Result<Target> target = FindTarget(context.job, connection);
  const Result<TableName> name = TableName::Parse(table);
  const bool mysql = name.ok() && target.ok() && target->dialect == Dialect::kMysql;
  if (!publish) {
    const std::shared_ptr<Transactions> all = Transactions::Of(context.job);
    const std::scoped_lock lock(all->mutex);
    all->open.clear();
    // The job has failed already, perhaps for the very reason that this would.
    if (mysql) std::ignore = DropNewTables(connection, *name, context.job.run + 1, context);
    return Status::OK();
  }
  if (staged.empty()) return Status::OK();
  ARROW_ASSIGN_OR_RAISE(const Marker marker, Unstage(staged.front()));
  ARROW_RETURN_NOT_OK(Publish(marker, context));
  return mysql ? PublishNewTable(connection, *name, marker, context) : Status::OK();
}

}  // namespace tenon::sql
