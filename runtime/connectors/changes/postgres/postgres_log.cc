// The tables of a PostgreSQL database as a log: their snapshot, and then logical replication.

#include <algorithm>
#include <chrono>
#include <sstream>
#include <utility>

#include "runtime/base/names.h"
#include "runtime/connectors/changes/postgres/followed_table.h"
#include "runtime/connectors/changes/postgres/replication.h"
#include "runtime/connectors/sql/connection.h"
#include "runtime/values/parse.h"

namespace tenon {
namespace sql::pg {
namespace {

using Clock = std::chrono::steady_clock;
using Kind = pgoutput::Message::Kind;
using std::chrono::microseconds;

constexpr int kPositionVersion = 1;

/// How often the server is asked where its log ends, and what it publishes.
constexpr std::chrono::seconds kLookInterval{1};

Status Missed(const std::string& cause) {
  return Status::IOError(cause, ", so changes may be missing; start afresh with 'tenon reset'");
}

/// The first table's options, with the slot and the publication that any table names.
Result<v1::ReadChanges> SharedOptions(const LogRequest& request) {
  v1::ReadChanges shared = LogSource::Of(request.tables.front()).options();
  const auto agree = [](const char* option, const std::string& own, std::string& all) {
    if (all.empty()) all = own;
    if (own.empty() || own == all) return Status::OK();
    return Status::Invalid("tables of one database are read as one log, but they have the ", option,
                           "s ", Quote(all), " and ", Quote(own), "; name only one");
  };
  for (const ChangeSource* source : request.tables) {
    const v1::ReadChanges& own = LogSource::Of(source).options();
    ARROW_RETURN_NOT_OK(agree("slot", own.slot(), *shared.mutable_slot()));
    ARROW_RETURN_NOT_OK(agree("publication", own.publication(), *shared.mutable_publication()));
  }
  return shared;
}

/// Once its server is lost it gives Unreachable, and is of no further use.
class PostgresLog final : public ChangeLog {
 public:
  PostgresLog(std::unique_ptr<Database> database, std::string url, const v1::ReadChanges& options,
              const std::string& owner)
      : database_(std::move(database)), url_(std::move(url)), slot_(*database_, options, owner) {}

  Status Open(const LogRequest& request, const Context& context) {
    const Watching watching(*database_, context);
    for (const ChangeSource* source : request.tables) {
      ARROW_ASSIGN_OR_RAISE(FollowedTable table,
                            FollowedTable::Of(LogSource::Of(source), *database_));
      tables_.push_back(std::move(table));
    }
    return request.position.empty() ? Begin() : Resume(request.position);
  }

  Result<LogProgress> Read(const Limits& limits, const Take& take, Context& context) override {
    const Watching watching(*database_, context);
    place_ = 0;
    ARROW_ASSIGN_OR_RAISE(const bool full,
                          in_snapshot() ? ReadSnapshot(limits, take) : ReadStream(limits, take));
    told_caught_up_ = caught_up();
    LogProgress progress{.position = Position(),
                         .resumable = !in_snapshot() && !in_transaction_,
                         .caught_up = caught_up(),
                         .full = full,
                         .lag_bytes = static_cast<int64_t>(end_ - std::min(end_, position_))};
    if (progress.lag_bytes == 0 && !in_transaction_) committed_at_.reset();
    if (committed_at_) {
      progress.lag = std::chrono::duration_cast<std::chrono::milliseconds>(
          server_time_ + (Clock::now() - looked_at_) - *committed_at_);
    }
    return progress;
  }

  Status Acknowledge(const std::string& position, Context& /*context*/) override {
    ARROW_ASSIGN_OR_RAISE(const Lsn saved, Parse(position));
    return stream_ ? stream_->Confirm(saved) : Status::OK();
  }

 private:
  bool in_snapshot() const { return scanned_ < tables_.size(); }
  bool caught_up() const { return !in_snapshot() && position_ >= first_end_; }

  /// A table that is dropped and created again gets another id.
  std::string Position() const {
    std::ostringstream text;
    text << kPositionVersion << ' ' << position_;
    for (const FollowedTable& table : tables_) text << ' ' << table.id();
    return text.str();
  }

  Result<Lsn> Parse(const std::string& position) const {
    std::istringstream text(position);
    int version = 0;
    Lsn lsn = 0;
    if (!(text >> version >> lsn) || version != kPositionVersion) return UnknownPosition();
    for (const FollowedTable& table : tables_) {
      uint32_t id = 0;
      if (!(text >> id)) return UnknownPosition();
      if (id != table.id()) return Missed("table " + table.name().Shown() + " was replaced");
    }
    return lsn;
  }

  Result<std::string> FindGap() const {
    for (const FollowedTable& table : tables_) {
      ARROW_ASSIGN_OR_RAISE(std::string gap, slot_.FindGap(table.name(), table.id()));
      if (!gap.empty()) return gap;
    }
    return "";
  }

  /// Makes a new slot, and enters the snapshot that ends where the slot's changes start.
  Status Begin() {
    std::vector<TableName> names;
    names.reserve(tables_.size());
    for (const FollowedTable& table : tables_) names.push_back(table.name());
    ARROW_ASSIGN_OR_RAISE(const auto creator, Replication::Open(*database_, url_, slot_));
    ARROW_RETURN_NOT_OK(slot_.Drop());
    ARROW_RETURN_NOT_OK(slot_.Publish(names));
    ARROW_ASSIGN_OR_RAISE(const std::string gap, FindGap());
    if (!gap.empty()) return Status::Invalid(gap, "; alter it, or name another in 'publication'");
    ARROW_ASSIGN_OR_RAISE(const std::string snapshot, creator->CreateSlot());
    ARROW_ASSIGN_OR_RAISE(position_, SlotPosition());
    // The log ignores row security. A table that is rewritten would look empty, hence the lock.
    ARROW_RETURN_NOT_OK(database_->BeginSnapshot(snapshot));
    for (const std::string& sql : {std::string("SET LOCAL row_security = off"),
                                   std::string("SET LOCAL statement_timeout = 0"),
                                   "LOCK TABLE " + ListOf(names.size(), [&](size_t i) {
                                     return database_->Name(names[i]);
                                   }) + " IN ACCESS SHARE MODE"}) {
      ARROW_RETURN_NOT_OK(database_->Run(sql));
    }
    return Status::OK();
  }

  Result<Lsn> SlotPosition() const {
    ARROW_ASSIGN_OR_RAISE(const std::optional<Lsn> confirmed, slot_.Free());
    if (confirmed) return *confirmed;
    return Missed("the replication slot " + Quote(slot_.name()) +
                  " is lost: it was dropped, or the server has removed the log that it kept");
  }

  Status Resume(const std::string& position) {
    scanned_ = tables_.size();
    ARROW_ASSIGN_OR_RAISE(const Lsn confirmed, SlotPosition());
    ARROW_ASSIGN_OR_RAISE(position_, Parse(position));
    // The server would silently start there.
    if (confirmed > position_) {
      return Missed("the replication slot " + Quote(slot_.name()) + " is past the checkpoint");
    }
    // Only what is flushed is sent, and a commit may not have waited for that. This one does.
    ARROW_ASSIGN_OR_RAISE(
        const auto end,
        database_->Ask("SELECT (CASE WHEN pg_current_wal_flush_lsn() < pg_current_wal_insert_lsn() "
                       "THEN pg_logical_emit_message(true, 'tenon', '') ELSE "
                       "pg_current_wal_flush_lsn() END - '0/0')::text, "
                       "set_config('synchronous_commit', 'local', true)",
                       2));
    first_end_ = ParseInteger(end[0][0]).value_or(0);
    if (first_end_ < position_) return Missed("the server's log ends before the checkpoint");
    return StartStream();
  }

  Status StartStream() {
    ARROW_RETURN_NOT_OK(Look());
    ARROW_ASSIGN_OR_RAISE(stream_, Replication::Open(*database_, url_, slot_));
    return stream_->Start(position_);
  }

  /// The log has no word of a table that is dropped, or leaves the publication.
  Status Look() {
    ARROW_ASSIGN_OR_RAISE(const std::string gap, FindGap());
    if (!gap.empty()) return Missed(gap + " now");
    ARROW_ASSIGN_OR_RAISE(
        const auto now,
        database_->Ask("SELECT (pg_current_wal_flush_lsn() - '0/0')::text, (extract(epoch FROM "
                       "clock_timestamp() - '2000-01-01 UTC'::timestamptz) * 1e6)::int8::text",
                       2));
    end_ = ParseInteger(now[0][0]).value_or(0);
    server_time_ = microseconds(ParseInteger(now[0][1]).value_or(0));
    looked_at_ = Clock::now();
    return Status::OK();
  }

  /// These two give whether they stopped for the limit in bytes.
  Result<bool> ReadSnapshot(const Limits& limits, const Take& take) {
    for (int64_t bytes = 0; in_snapshot();) {
      if (bytes >= limits.bytes) return true;
      const FollowedTable& table = tables_[scanned_];
      if (!scan_) {
        ARROW_ASSIGN_OR_RAISE(scan_, table.Scan(*database_));
      }
      Result<Batch> rows = scan_->Next();
      ARROW_RETURN_NOT_OK(Prefix("table " + table.name().Shown(), rows.status()));
      if (rows->rows == 0) {
        scan_ = nullptr;
        ++scanned_;
        continue;
      }
      bytes += rows->Bytes();
      ARROW_ASSIGN_OR_RAISE(Events events, table.Inserts(*std::move(rows), place_));
      ARROW_RETURN_NOT_OK(take(static_cast<int>(scanned_), std::move(events)));
    }
    ARROW_RETURN_NOT_OK(database_->Run("COMMIT"));
    return false;
  }

  Result<bool> ReadStream(const Limits& limits, const Take& take) {
    if (!stream_) ARROW_RETURN_NOT_OK(StartStream());
    const bool was_in_transaction = in_transaction_;
    int64_t bytes = 0;
    int64_t bytes_before_transaction = 0;
    bool full = false;
    while (!full && caught_up() == told_caught_up_) {
      if (Clock::now() >= looked_at_ + kLookInterval) ARROW_RETURN_NOT_OK(Look());
      // The server sends only what has committed, so the rest of a transaction is on its way.
      ARROW_ASSIGN_OR_RAISE(
          const bool received,
          stream_->Next(in_transaction_ ? Clock::time_point::max() : limits.deadline, bytes_));
      if (!received) break;
      ARROW_RETURN_NOT_OK(pgoutput::Decode(bytes_, message_));
      ARROW_RETURN_NOT_OK(Handle(take));
      if (message_.kind == Kind::kKeepalive) continue;
      bytes += std::ssize(bytes_);
      if (!in_transaction_) bytes_before_transaction = bytes;
      // Only a transaction that is too large by itself is cut, and its end is the next stop.
      full = in_transaction_ ? bytes - bytes_before_transaction >= limits.bytes && place_ > 0
                             : bytes >= limits.bytes || was_in_transaction;
    }
    for (size_t table = 0; table < tables_.size(); ++table) ARROW_RETURN_NOT_OK(Flush(table, take));
    return full;
  }

  Status Handle(const Take& take) {
    if (message_.kind == Kind::kBegin) {
      in_transaction_ = true;
      committed_at_ = microseconds(message_.committed_at);
    }
    if (message_.kind == Kind::kCommit) in_transaction_ = false;
    if (!in_transaction_ && (message_.kind == Kind::kCommit || message_.kind == Kind::kKeepalive)) {
      position_ = std::max(position_, message_.end);
    }
    for (size_t i = 0; i < tables_.size(); ++i) {
      FollowedTable& table = tables_[i];
      if (std::ranges::count(message_.tables, table.id()) == 0) continue;
      ARROW_RETURN_NOT_OK(message_.kind == Kind::kRelation
                              ? table.SetLayout(message_.columns, *database_)
                              : table.Add(message_, place_));
      if (table.full()) ARROW_RETURN_NOT_OK(Flush(i, take));
    }
    return Status::OK();
  }

  Status Flush(size_t table, const Take& take) {
    if (tables_[table].empty()) return Status::OK();
    ARROW_ASSIGN_OR_RAISE(Events events, tables_[table].Take());
    return take(static_cast<int>(table), std::move(events));
  }

  const std::unique_ptr<Database> database_;
  const std::string url_;
  const Slot slot_;
  std::vector<FollowedTable> tables_;
  int64_t place_ = 0;

  /// How many tables' snapshots are read, and the next one's.
  size_t scanned_ = 0;
  std::unique_ptr<Cursor> scan_;

  std::unique_ptr<Replication> stream_;
  std::string bytes_;
  pgoutput::Message message_;
  bool in_transaction_ = false;
  bool told_caught_up_ = false;

  /// All that committed before it has been read.
  Lsn position_ = 0;

  /// Where the server's log ended when it was resumed, and at the last look.
  Lsn first_end_ = 0;
  Lsn end_ = 0;
  Clock::time_point looked_at_;

  /// By the server's clock: the last look, and the last transaction while there is more to read.
  microseconds server_time_{0};
  std::optional<microseconds> committed_at_;
};

Result<std::unique_ptr<ChangeLog>> Open(const LogRequest& request, Context& context) {
  ARROW_ASSIGN_OR_RAISE(const v1::ReadChanges options, SharedOptions(request));
  ARROW_ASSIGN_OR_RAISE(Target target, FindTarget(context.job, options.connection()));
  ARROW_ASSIGN_OR_RAISE(auto database, Connect(context.job, options.connection(), true));
  auto log = std::make_unique<PostgresLog>(std::move(database), std::move(target.url), options,
                                           request.owner);
  ARROW_RETURN_NOT_OK(log->Open(request, context));
  return log;
}

Status Reset(const v1::ReadChanges& options, const std::string& owner, Context& context) {
  ARROW_RETURN_NOT_OK(CheckSlotOptions(options, context.job));
  ARROW_ASSIGN_OR_RAISE(const auto database, Connect(context.job, options.connection(), true));
  return Slot(*database, options, owner).Drop();
}

}  // namespace
}  // namespace sql::pg

const LogKind kPostgresLog = {sql::pg::DiscoverTable, sql::pg::Open, sql::pg::Reset};

}  // namespace tenon
