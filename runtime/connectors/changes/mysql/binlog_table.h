#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "runtime/connectors/changes/log_source.h"
#include "runtime/connectors/changes/mysql/charsets.h"
#include "runtime/connectors/changes/mysql/logged_sql.h"
#include "runtime/connectors/changes/mysql/position.h"

namespace tenon::sql::binlog {

/// LogKind::discover. Fails unless the server and the table can give all changes.
Result<v1::Discovery> DiscoverTable(const v1::ReadChanges& options, bool survey, Context& context,
                                    std::string& log_id);

/// Where the events of one Read go.
struct EventOutlet {
  const ChangeLog::Take& take;
  int64_t next_place = 0;

  /// Where the transaction that is being read starts in the log, and its first event's place.
  BinlogPlace origin;
  int64_t first_place = 0;
};

/// Turns a table's snapshot, and its rows in the log, into events.
class BinlogTable {
 public:
  /// `index` is the source's place in the request.
  static Result<BinlogTable> Of(const LogSource& source, int index);

  const Reliance& reliance() const { return reliance_; }
  const TableName& name() const { return reliance_.table; }

  /// Requires a transaction that keeps the columns as they are.
  Status Snapshot(Database& database, EventOutlet& outlet);

  /// Fails if the table no longer gives what the job began with.
  Status SetLayout(const std::vector<LoggedColumn>& logged, ServerCharsets& charsets);

  Status AddRows(const LogEntry& rows, EventOutlet& outlet);
  Status AddTruncate(EventOutlet& outlet);
  Status Flush(EventOutlet& outlet);

 private:
  /// A column that is needed.
  struct Wanted {
    int output = 0;
    bool key = false;

    /// As read_sql has it, and in a type that holds whatever the server may.
    SqlColumn exact;
    SqlColumn wide;

    size_t logged_at = 0;
    ServerCharset* charset = nullptr;
  };

  /// By row, why it cannot be read.
  using Flaws = std::map<uint32_t, std::string>;

  BinlogTable(const LogSource& source, int index, TableName name, std::vector<Wanted> wanted);

  SqlColumns WideColumns() const;
  Status Altered(const Wanted& column, const std::string& how) const;
  Status AddRow(Event kind, const RowImage& image, EventOutlet& outlet);
  Result<Datum> DatumOf(const Wanted& column, std::string_view bytes);
  void Note(Event kind, EventOutlet& outlet);

  Status Give(const Batch& wide, EventOutlet& outlet);
  std::string PositionOf(int64_t place) const;
  Result<Column> Narrow(const Wanted& column, const Column& wide, Flaws& flaws) const;
  Status Reject(const Batch& wide, const Flaws& flaws);
  Result<Events::Unread> UnreadAt(const Batch& wide, uint32_t row, const std::string& flaw) const;

  const LogSource* source_;
  int index_;
  std::vector<Wanted> wanted_;
  Reliance reliance_;
  std::vector<LoggedColumn> logged_;

  RowBuilder rows_;
  Events events_;

  /// By the place of their first events, where the transactions in `events_` start.
  std::map<int64_t, BinlogPlace> origins_;
  std::string room_;
  std::string text_room_;
};

}  // namespace tenon::sql::binlog
