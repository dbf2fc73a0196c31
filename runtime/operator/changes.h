#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "runtime/batch/packing.h"
#include "runtime/operator/binding.h"

namespace tenon {

/// What connectors implement to take part in streaming jobs. See docs/streams.md.

/// The last column of a change stream: the text insert, update or delete.
constexpr const char* kOpColumn = "__op";

/// The stages of an epoch start with these. Lanes parse the logs' splits, and load their state if
/// need be. Two stages serve updates of a key that leave values out. Then the sources' tables run.
constexpr int kParseStage = 0;
constexpr int kLoadStage = 1;
constexpr int kLendStage = 2;
constexpr int kTableStage = 4;

/// Fails if `column`, which a transform is to drop or replace, is a change stream's __op.
Status CheckKeepsOp(const Input& input, const std::string& column);

/// What is known of a log from its options alone.
struct LogTraits {
  /// See ChangeSource::Table::finite.
  bool finite = false;

  /// Whether its columns come from a sample of live changes, which could differ the next time.
  bool sampled = false;

  /// Its declared columns, as bytes to compare.
  std::string declared;
};

/// What a log says of a row. The engine keeps each table's rows, so a log need not remember any: it
/// fills in what is left out, and turns key updates and truncates into deletes and inserts.
enum class Event : uint8_t {
  /// A new row or a snapshot's. It comes out as an update if its key is there already.
  kInsert,
  kUpdate,
  /// Only the key need be set.
  kDelete,
  /// A kDelete that gives nothing if the row is not there.
  kTombstone,
  /// The key that the row of the next event, a kUpdate in the same Events, had before. It may be
  /// the same key.
  kOldKey,
  /// All of the table's rows go. No column need be set.
  kTruncate,
  /// A complete listing of the table, as a poll gives: kInserts between these two, in one Read.
  /// Rows that are as they were give nothing, and those not listed are deleted at the end. No
  /// column need be set.
  kBeginListing,
  kEndListing,
};

/// Consecutive events of one table.
struct Events {
  /// A row for each event, in all of the table's columns (without __op). Those that are not
  /// `needed` may be null. At most kMaxBatchRows.
  Batch rows;
  std::vector<Event> kinds;

  /// Each event's place among those of all tables in this Read: rising, and below its `places`.
  std::vector<int64_t> places;

  /// The cells that keep the value that they had, such as PostgreSQL's TOAST values; in row order.
  struct CellRef {
    uint32_t row;
    int column;
  };
  std::vector<CellRef> unchanged;

  /// A log that may repeat changes has one for each event, by which the engine knows a kDelete or a
  /// kOldKey when it comes again. It is 0 for others, and where changes may be missing. It is odd
  /// if no other change can have it, and else only a digest of what the change says.
  std::vector<uint64_t> marks;

  /// Gives an event's position, as for an Unread. It need not outlast the call that takes these.
  std::function<std::string(uint32_t row)> locate;

  /// A change that cannot be read, if the table `rejects`; else it is an error. Where its key can
  /// be read, a kTombstone goes with it, so that no outdated row stays. All is valid UTF-8.
  struct Unread {
    int64_t place;

    /// For people, and different for each: a line, a partition and offset, a place in a server's
    /// log and a key.
    std::string position;
    std::string text;
    std::string error;
  };
  std::vector<Unread> unread;
};

/// Where a log stands after a Read.
struct LogProgress {
  /// Opened here, the log gives exactly the events that follow. Has a format version.
  std::string position;

  /// How many places it has used.
  int64_t places = 0;

  /// Whether all that it gave was a snapshot. The rows of right sides then come first.
  bool snapshot = false;

  /// Whether it has given its snapshots and all that it held when it was opened. Stays true.
  bool caught_up = false;

  /// Whether it stopped for its limit in bytes, with more to be had at once.
  bool full = false;

  /// The age of the oldest unread change, and how much is unread; 0 if none or unknown.
  std::chrono::milliseconds lag{0};
  int64_t lag_bytes = 0;
};

/// An open log. It lasts for many tasks, so it keeps no Context; one thread at a time calls it.
/// A server that is down is waited for within the call, until the context is cancelled, or the call
/// gives Unreachable.
class ChangeLog {
 public:
  virtual ~ChangeLog() = default;

  struct Limits {
    /// Gather events until then. If it has passed, take what has come and do not wait.
    std::chrono::steady_clock::time_point deadline;

    /// Stop at about this many bytes of the log, after at least one event. It may be tiny.
    int64_t bytes = 0;

    /// If not empty: a position that this log is kBefore. It goes up to there, and no further.
    std::string until;
  };

  /// With several partitions, it is kPast if it is in any.
  enum class Bearing { kBefore, kAt, kPast };

  /// `table` is a place in LogRequest::tables. Each table's events come in order, but the calls for
  /// different tables may come in any.
  using Take = std::function<Status(int table, Events events)>;

  /// A log gives events, or splits that any worker's SplitParser makes events of; both in order.
  struct Takers {
    Take events;
    std::function<Status(std::string split)> split;
  };

  /// Never cuts a snapshot or a transaction. Returns early when it first becomes caught up.
  virtual Result<LogProgress> Read(const Limits& limits, const Takers& take, Context& context) = 0;

  /// A position that Read gave is in a checkpoint: what came before it will not be asked for again.
  virtual Status Acknowledge(const std::string& position, Context& context) = 0;

  /// Where the last Read has left it, seen from a position that another reader of its tables gave.
  virtual Result<Bearing> BearingTo(const std::string& /*position*/) const { return Bearing::kAt; }
};

class ChangeSource;

struct LogRequest {
  /// Sources with one log_id, right sides first. Two may name one table: each then gets each event.
  std::vector<const ChangeSource*> tables;

  /// Whether it matters which rows are a snapshot, since some are of a right side.
  bool has_right_side = false;

  /// Empty to start afresh, whatever an earlier start left on the server.
  std::string position;

  /// Letters and digits that follow from the checkpoint's path, to name things on the server by.
  std::string owner;

  /// Whether the job ends once it has caught up. The log then need not read any further.
  bool until_caught_up = false;

  /// Whether it reads beside the owner's job, to check it. It then starts afresh, disturbs nothing
  /// of the owner's, and leaves nothing on the server however it ends.
  bool beside = false;
};

/// Makes events of a log's splits. It serves one task, whose Context it may keep.
class SplitParser {
 public:
  virtual ~SplitParser() = default;
  virtual Status Parse(std::string_view split, const ChangeLog::Take& take) = 0;

  /// Gives the events that it has held back.
  virtual Status Finish(const ChangeLog::Take& /*take*/) { return Status::OK(); }
};

/// A bound read_changes.
class ChangeSource : public Operator {
 public:
  struct Table {
    /// Without __op.
    SchemaPtr columns;
    std::vector<int> primary_key;

    /// Equal for the sources that share a log and its order: one file, one database.
    std::string log_id;

    /// Whether the log ends once it is caught up, and can be read again from its start: a file.
    bool finite = false;

    /// Whether the log has each change once, so that an insert of a key that is there repeats it.
    bool strict = false;

    /// Whether it gives listings.
    bool lists = false;
  };

  /// Its output has the table's columns, then __op. Its rejected output has Events::Unread.
  explicit ChangeSource(Table table);

  const Table& table() const { return table_; }
  std::vector<ColumnSet> Prune(const Demand& demand) final;

  /// The columns that anything uses, the key's too. Whatever becomes of the others is no error.
  const ColumnSet& needed() const { return needed_; }

  /// Whether anything reads its rejected output.
  bool rejects() const { return rejects_; }

  /// Called on the first of `request.tables`, which outlive the log's calls. An error of the log is
  /// put under that one's name, and so is a NeedsSurvey, which surveys all of them.
  virtual Result<std::unique_ptr<ChangeLog>> OpenLog(const LogRequest& request,
                                                     Context& context) const = 0;

  /// Likewise, on any worker. Of `request` it has only the tables.
  virtual Result<std::unique_ptr<SplitParser>> OpenParser(const LogRequest& request,
                                                          Context& context) const = 0;

 private:
  Table table_;
  ColumnSet needed_;
  bool rejects_ = false;
};

/// Changes that a checkpoint holds for a sink.
struct Delivery {
  /// Names the checkpoint until it is reset. With the sink's name, it says whose `epoch` this is.
  std::string stream_id;
  std::string sink;

  /// See LogRequest::owner. It outlasts a reset.
  std::string owner;

  /// Rises from one delivery to the next, with gaps. It is 0, with no rows, as a run begins.
  uint64_t epoch = 0;

  /// That of the delivery before, or 0 for none. Checkpoints of format 1 do not know it.
  std::optional<uint64_t> previous;

  /// Whether these are all the changes since the stream began. Rows that they do not leave then go.
  bool whole = false;

  /// Whether they record what a log or a sink has rejected. People may clear such rows away, and
  /// no snapshot brings them back.
  bool history = false;

  /// Hands over the changes in order: whole rows, deletes too, with __op last. There may be more
  /// than memory holds, and several for one key. May be called again, to start over. If there is a
  /// `reject`, each has its position before __op.
  std::function<Status(const std::function<Status(Batch)>& take)> read;

  /// Null unless something reads the sink's rejected output. It saves the changes that the sink
  /// refuses, in that output's columns; a sink that has any calls it once, before it commits.
  std::function<Status(const BatchSource& refused)> reject;
};

/// What a sink's Bind gives when its Input has `changes`. Its type's `settle` only ever discards.
class ChangeSink : public Operator {
 public:
  enum class Commits {
    kEachEpoch,
    /// Each delivery leaves a file, so epochs are longer by default. Lanes put their changes
    /// through a transform that it starts, and the delivery has what those emit.
    kFileEachEpoch,
    /// It gets one delivery, of all changes so far, when the job ends.
    kAtEnd,
  };

  /// If it knows rows by a `key`, a change of that is a delete and an insert, and no other is.
  ChangeSink(const Input& input, KeySpec key, Commits commits = Commits::kEachEpoch,
             SchemaPtr rejected = nullptr);

  const KeySpec& key() const { return key_; }

  /// Whether several rows may have one key.
  virtual bool repeats_keys() const { return false; }

  Commits commits() const { return commits_; }
  bool at_end() const { return commits_ == Commits::kAtEnd; }
  std::vector<ColumnSet> Prune(const Demand& /*demand*/) final { return {all_columns_}; }

  /// Called with no changes as a stream begins: for the first time, after a reset, or `anew` for a
  /// new snapshot. Gives whether the sink holds an earlier stream's rows, and so wants no delivery
  /// but a whole one, once the logs have caught up.
  virtual Result<bool> Begin(const Delivery& nothing, bool anew, Context& context) const;

  /// Called with no changes as each later run begins, once all is delivered. Fails if the sink does
  /// not stand where the checkpoint has left it.
  virtual Status Resume(const Delivery& /*nothing*/, Context& /*context*/) const {
    return Status::OK();
  }

  /// For `tenon verify`, while the stream's job may run. Takes a copy of the sink's rows, in place
  /// of any earlier one, and gives the epoch that they stand at; or nothing if it cannot be read
  /// back.
  virtual Result<std::optional<uint64_t>> Hold(const Delivery& /*nothing*/,
                                               Context& /*context*/) const {
    return std::nullopt;
  }

  /// Counts how a whole delivery differs from that copy, as a diff from the copy would.
  virtual Status Compare(const Delivery& /*whole*/, Context& /*context*/) const {
    return Status::OK();
  }

  /// Makes a delivery lasting and visible; a server that is down is as for a log. After a crash the
  /// last one comes again, and a worker that was given up for lost may bring an old one late: to be
  /// exactly once, a sink passes over any epoch that is not above the last that it committed.
  /// A run's calls are all on one worker, so a connection can stay open in JobContext::shared.
  virtual Status Commit(const Delivery& delivery, Context& context) const = 0;

  /// Sinks that name one connection commit as one, since foreign keys may tie their tables.
  virtual std::string connection() const { return ""; }

  struct Due {
    const ChangeSink* sink;
    Delivery delivery;
    Context* context;
  };

  /// Commits for all of those, itself first. An error is that of the one with context `busy`.
  virtual Status CommitAll(std::span<const Due> due, const Context*& /*busy*/) const {
    return Commit(due.front().delivery, *due.front().context);
  }

  /// The job has read its logs to their ends, and all is committed. `nothing` has no changes.
  virtual Status End(const Delivery& /*nothing*/, Context& /*context*/) const {
    return Status::OK();
  }

 private:
  ColumnSet all_columns_;
  KeySpec key_;
  Commits commits_;
};

}  // namespace tenon
