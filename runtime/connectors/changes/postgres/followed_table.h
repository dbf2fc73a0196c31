#pragma once

#include <string>
#include <vector>

#include "runtime/connectors/changes/log_source.h"
#include "runtime/connectors/changes/postgres/pgoutput.h"
#include "runtime/connectors/sql/database.h"

namespace tenon::sql::pg {

/// LogKind::discover. Fails unless the server and the table can give all changes.
Result<v1::Discovery> DiscoverTable(const v1::ReadChanges& options, bool survey, Context& context,
                                    std::string& log_id);

/// Turns a table's snapshot, and the messages about it, into events. Each `place` is the next
/// event's, and is moved on.
class FollowedTable {
 public:
  static Result<FollowedTable> Of(const LogSource& source, Database& database);

  const TableName& name() const { return table_.name; }
  uint32_t id() const { return id_; }

  /// Reads all rows. Requires a lock that keeps the columns as they are.
  Result<std::unique_ptr<Cursor>> Scan(Database& database) const;
  Result<Events> Inserts(Batch scanned, int64_t& place) const;

  /// Takes a relation message. Fails if the table no longer gives what the job began with.
  Status SetLayout(const std::vector<pgoutput::Column>& sent, Database& database);

  /// Takes an insert, update, delete or truncate.
  Status Add(const pgoutput::Message& change, int64_t& place);

  bool empty() const { return events_.kinds.empty(); }
  bool full() const { return rows_.full(); }
  Result<Events> Take();

 private:
  FollowedTable(const ChangeSource::Table& output, Table table, uint32_t id);

  Status AddRow(Event kind, const std::vector<pgoutput::Value>& values, int64_t& place);
  Result<Batch> AsDeclared(Batch rows) const;
  Status Altered(size_t column, const std::string& how) const;

  ChangeSource::Table output_;

  /// With only the output's columns.
  Table table_;
  uint32_t id_;

  /// Where the log's rows have each column, and how many they have.
  std::vector<size_t> sent_at_;
  size_t sent_width_ = 0;

  RowBuilder rows_;
  Events events_;
  std::string room_;
};

}  // namespace tenon::sql::pg
