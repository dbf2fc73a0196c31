#pragma once

#include <optional>
#include <string>
#include <vector>

#include "runtime/connectors/changes/postgres/slot.h"
#include "runtime/connectors/changes/postgres/table_traces.h"

namespace tenon::sql::pg {

/// Notices what happens to a table that its log does not show, by comparing the table's traces with
/// those that it had. Where they cannot tell harm from none, it fails.
class TableWatch {
 public:
  /// `columns` are those that are needed. `database` and `slot` must outlive it.
  TableWatch(Database& database, const Slot& slot, TableName name, uint32_t id,
             const SqlColumns& columns);

  /// Says how the publication fails to give all of the table's changes; empty if it does not.
  Result<std::string> FindGap() const;

  /// Takes the table to be as the transaction's snapshot shows it.
  Status Begin();

  /// What a position holds of it.
  struct Saved {
    TableTraces traces;

    /// The last transaction that the log showed to truncate it, until the traces show that too.
    uint32_t truncated_by = 0;
  };
  const Saved& saved() const { return known_; }
  void Resume(Saved saved) { known_ = std::move(saved); }

  /// Compares, outside any transaction. It also keeps tenon's own publication in step.
  Status Look();

  /// Between transactions: all that committed before `position` has been noted.
  Status Reached(Lsn position);

  bool partitioned() const { return known_.traces.partitioned; }

  /// Whether the last look came after a transaction.
  bool Saw(uint32_t xid) const { return seen_.Has(xid); }

  /// Whether a relation of the log is the table, or one of its partitions.
  bool Has(uint32_t relation) const {
    return relation == id_ || known_.traces.parts.contains(relation);
  }

  /// The log has a change of a part. Fails if that is gone.
  Status NoteChange(uint32_t part);

  /// The log has a truncate. Gives whether it empties the table, and fails if it takes only some
  /// rows.
  Result<bool> NoteTruncate(const std::vector<uint32_t>& relations, uint32_t xid);

 private:
  using Part = TableTraces::Part;

  /// Parts with new files, which only the log up to `until` can show to be harmless.
  struct Doubts {
    struct Rewritten {
      uint32_t id;
      Part part;
      bool empty;

      /// Whether its changes come as the table's, so that the log lacks a truncate of it alone.
      bool rooted;
    };
    std::vector<Rewritten> parts;

    /// A needed column that was altered meanwhile.
    std::string column;

    /// Whether one transaction gave all their files, as a truncate of the table does.
    bool at_once = true;
    SeenTransactions seen;
    Lsn until = 0;
  };

  /// The relations that the server sends changes as, with how each falls short, if it does.
  using Published = std::map<uint32_t, std::string>;

  Result<TableTraces> ReadTraces() const;
  Result<Published> ReadPublished(const TableTraces& now) const;
  std::string GapOf(const Published& published, uint32_t id, const Part& part) const;
  Status CheckColumns(const TableTraces& now) const;
  Status CheckPart(uint32_t id, const Part& part, const Published& published);
  Status CheckNewPart(uint32_t id, const Part& part) const;
  Status Publish(uint32_t id, const Part& part) const;
  Status CheckFiles(const TableTraces& now, const Published& published);
  Result<bool> HasRow(uint32_t part, const std::string& condition) const;
  std::string Shown(uint32_t id, const Part& part) const;
  std::string Publication() const;

  Database& database_;
  const Slot& slot_;
  const TableName name_;
  const uint32_t id_;
  std::vector<std::string> needed_;

  Saved known_;
  SeenTransactions seen_;
  std::optional<Doubts> doubts_;
};

}  // namespace tenon::sql::pg
