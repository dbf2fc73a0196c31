#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/connectors/changes/debezium.h"
#include "runtime/connectors/changes/log_source.h"
#include "runtime/connectors/changes/table_name.h"
#include "runtime/connectors/files/source.h"
#include "runtime/connectors/files/text/records.h"

namespace tenon {

/// A message and where it came from, such as "'log.jsonl': line " and 7.
struct Origin {
  const std::string* place;
  int64_t number;

  /// What an operator can do about a message that cannot be read.
  const char* remedy;

  /// It need not outlast the call that takes the origin.
  std::string_view text;

  /// Whether earlier changes of its row may be missing, so that it cannot leave values out.
  bool doubted = false;

  /// Whether it is known to be half of a change of key, even if it comes without the other.
  bool half = false;

  std::string Position() const { return *place + std::to_string(number); }

  /// A bad message is the fault of the log, not of the pipeline.
  Status Blame(const std::string& what, const std::string& advice = "") const;
};

/// JSON objects, one on each line.
struct JsonLines {
  void Add(std::string_view object, const Origin& origin);
  bool full() const { return text.size() >= 256 << 10 || origins.size() >= kDefaultBatchRows; }

  std::string text;
  std::vector<Origin> origins;
};

/// Says why a message that `table` takes is no change of it; or nothing.
std::string_view FlawOf(const JsonChange& change, const TableName& table);

/// Makes the Events of one of a LogRequest's tables from JSON. An origin's place must last until
/// the next Flush, which is also when flaws become errors or Events::unread.
class JsonEvents {
 public:
  /// A message has this many places, for an update's old key and its row.
  static constexpr int64_t kPlacesPerChange = 2;

  static Result<std::vector<JsonEvents>> ForTables(const LogRequest& request);

  const TableName& name() const { return name_; }

  /// Adds a change if it is of this table, and flushes when there is need.
  Status Offer(const JsonChange& change, const Origin& origin, int64_t place,
               const ChangeLog::Take& take, Context& context);

  void Add(Event kind, std::string_view object, const Origin& origin, int64_t place);

  /// Adds a kTombstone, unless the object lacks the key.
  void AddIfKeyed(std::string_view object, const Origin& origin, int64_t place);

  /// Adds a message that cannot be read.
  void Refuse(std::string error, const Origin& origin, int64_t place, const char* advice = "");

  bool full() const {
    return lines_.text.size() + kept_bytes_ + texts_.size() / 8 >= kMostBytes ||
           events_.kinds.size() * cells_.size() >= kMostCells;
  }
  Status Flush(const ChangeLog::Take& take, Context& context);
  static Status FlushAll(std::vector<JsonEvents>& tables, const ChangeLog::Take& take,
                         Context& context);

 private:
  /// Events are converted while they and their cells still fit a core's cache.
  static constexpr size_t kMostBytes = 128 << 10;
  static constexpr size_t kMostCells = kMaxBatchRows / 2;

  struct Flaw {
    uint32_t row;
    std::string error;
    const char* advice = "";
    bool of_key = false;
  };

  JsonEvents(int index, const LogSource& source, ScanPlan plan);

  /// Takes one of a change's rows: 0 for `before`, 1 for `after`.
  void AddRow(Event kind, const JsonChange& change, size_t row, const Origin& origin,
              int64_t place);
  void AddEvent(Event kind, const Origin& origin, int64_t place);

  /// Gives the column of each of a row's cells, or none if those are not each of another column.
  const std::vector<int>& ColumnsOf(const JsonChange& change, size_t row);

  /// Fills in the cells of `lines_`.
  Status ReadCells(Context& context);

  /// The block's records stand for the lines from `first` on.
  Status CheckNewKeys(RecordReader& records, size_t first, Context& context) const;
  void FindUnchanged();

  /// Makes an update of a create and the delete before it.
  void Rekey(uint32_t create);
  Result<Column> Convert(int column);

  /// Gives a column of the key that an event lacks, or -1.
  int MissingKey(uint32_t row, bool after_old_key) const;

  /// Takes out the events that have a flaw or lack their key.
  Status Settle();
  Status Reject(const Flaw& flaw, bool keyed);
  Status Keep(const std::vector<uint32_t>& rows);

  int index_;
  const LogSource& source_;
  ScanPlan plan_;
  TableName name_;
  ColumnSet is_key_;
  ColumnSet typed_by_user_;
  Events events_;

  /// By event. Their texts are kept only to be rejected.
  std::vector<Origin> origins_;
  std::string texts_;
  std::vector<size_t> text_ends_;

  std::vector<Flaw> flaws_;

  /// The events of AddIfKeyed.
  std::vector<uint32_t> optional_;

  /// The creates that follow a delete with the same `source`, and so may give its row a new key.
  std::vector<uint32_t> rekeyed_;
  std::string deleted_source_;

  /// The objects that are still to be parsed, and their events.
  JsonLines lines_;
  std::vector<uint32_t> unparsed_;

  /// By column. They point into `copies_`, or into `kept_` if they came from a stencil.
  std::vector<std::vector<Cell>> cells_;
  std::string copies_;
  std::vector<char> kept_ = std::vector<char>(2 * kMostBytes + Cell::kPadding);
  size_t kept_bytes_ = 0;

  /// By a stencil's number and row.
  std::map<uint64_t, std::vector<int>> columns_of_;
};

}  // namespace tenon
