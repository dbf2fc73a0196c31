#pragma once

#include "runtime/operator/changes.h"
#include "runtime/stream/flow.h"

namespace tenon {

/// On their way to the lane that owns their key, events are like changes with an Event for an Op.
/// Before the id they have a binary column, their note. Unless that is empty, it has the event's
/// mark, and then perhaps a bit for each value that is left out as unchanged.
enum EventPort {
  /// Inserts, updates and deletes of one key. An update of the key is a delete and an insert.
  kKeyedEvents,

  /// Truncates, and the ends of listings.
  kTableEvents,

  /// If such an insert leaves values out, they are with the old key. That is then named here, as a
  /// kOldKey with the number 0...
  kLeavingKeys,

  /// ...and the insert comes here, as a kOldKey too.
  kMovedRows,
  /// Events::unread, as the inserts of the rejected output.
  kUnreadEvents,

  /// If the table is `located`: for each event, a kDelete with its position as the id, and no more.
  kPositions,
};

/// See Events::marks.
constexpr size_t kMarkBytes = sizeof(uint64_t);

/// Added to an Event that is of one row, though others may have its key for a while, as under a
/// deferred constraint. Such a delete has the row's old values, as far as the log gives them. So
/// has such a kOldKey, which comes before an update that keeps its key.
constexpr int kOfOneRow = 8;

/// Whether any of a table's events may be such. All of a strict log's are; and of any other that
/// does not list rows, those of an update that gives the old row and changes its key.
inline bool KeysMayRepeat(const TableForm& form) { return !form.source->table().lists; }

/// Whether a row has a value in some kept column that is not of the key.
bool HasMoreThanKey(const TableForm& form, const Batch& rows, int64_t row);

/// Gives inserts for a table's rejected output.
Result<Batch> UnreadChanges(std::span<const Events::Unread> unread, int64_t first);

/// Emits a table's events on those ports. Their numbers are `first` and their places. Fails for an
/// unread one, unless the table rejects those.
Status DealEvents(const TableForm& form, Events events, int64_t first, Output& out);

}  // namespace tenon
