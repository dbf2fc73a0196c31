#include "runtime/stream/table.h"

#include <arrow/type.h>

#include <optional>
#include <string>
#include <utility>

#include "runtime/base/names.h"
#include "runtime/keys/key_spec.h"
#include "runtime/state/state_cursor.h"
#include "runtime/stream/change.h"
#include "runtime/stream/events.h"
#include "runtime/stream/stateless.h"

namespace tenon {
namespace {

constexpr int kRows = 0;

/// The second way has the keys of a listing; or, if KeysMayRepeat, what is set aside. No log has a
/// use for both.
constexpr int kListed = 1;
constexpr int kAside = 1;

/// What the members that are set aside start with: a row that a later one has displaced from its
/// key, with its count; the mark of a change that has led to the key's present rows; and a row that
/// an insert overwrote, as the value.
constexpr char kDisplaced = 'd';
constexpr char kMark = 'm';
constexpr std::string_view kOverwritten = "o";

/// The value of a mark whose change left its key with just the row that it brought.
constexpr std::string_view kFirst = "1";

std::string Member(char kind, std::string_view bytes) { return std::string(1, kind).append(bytes); }

Event KindOf(int64_t sequence) { return static_cast<Event>(OpOf(sequence & ~kOfOneRow)); }
bool IsOfOneRow(int64_t sequence) { return (sequence & kOfOneRow) != 0; }
bool Deletes(Event kind) { return kind == Event::kDelete || kind == Event::kTombstone; }

/// The columns of events before their ids.
RowTypes EventTypes(const TableForm& form) {
  RowTypes types = form.types;
  types.push_back(arrow::binary());
  return types;
}

/// Gives the whole rows of a batch of events.
class WholeRows {
 public:
  static Result<WholeRows> Of(const TableForm& form, const Batch& events) {
    ARROW_ASSIGN_OR_RAISE(RowEncoder encoder, RowEncoder::Of(form.types, events));
    return WholeRows(form, std::move(encoder), *events.columns[form.types.size()]);
  }

  bool IsPartial(int64_t row) const { return notes_[row].size() > kMarkBytes; }

  /// Empty if it has none.
  std::string_view MarkOf(int64_t row) const {
    const std::string_view mark = notes_[row].substr(0, kMarkBytes);
    return mark.find_first_not_of('\0') == std::string_view::npos ? "" : mark;
  }

  /// Whether no other change can have its mark, which it must have.
  bool IsPlaced(int64_t row) const {
    uint64_t mark = 0;
    notes_[row].copy(reinterpret_cast<char*>(&mark), kMarkBytes);
    return mark % 2 == 1;
  }

  std::string_view Given(int64_t row) const { return encoder_.Row(row); }

  /// What it leaves out comes from `old`. It lasts until the next call.
  Status Get(int64_t row, const NullableBytes& old, std::string_view& cells) {
    cells = encoder_.Row(row);
    if (!IsPartial(row)) return Status::OK();
    const auto* unchanged = reinterpret_cast<const uint8_t*>(&notes_[row][kMarkBytes]);
    std::string_view before = old.value_or(cells);
    whole_.Clear();
    for (int column = 0; column < std::ssize(form_.types); ++column) {
      if (!form_.types[column]) continue;
      const NullableBytes kept = TakeCell(before);
      const NullableBytes given = TakeCell(cells);
      const bool keeps = arrow::bit_util::GetBit(unchanged, column);
      AppendCell(keeps ? kept : given, whole_);
      if (old || !keeps) continue;
      return Status::Invalid(
          "an update leaves ", Quote(form_.source->table().columns->field(column)->name()),
          " out as unchanged, but its row has not been seen; start the log with a snapshot, as ",
          "--resnapshot does for a database, have it carry whole rows, or read .rejected");
    }
    cells = whole_;
    return Status::OK();
  }

 private:
  WholeRows(const TableForm& form, RowEncoder encoder, const arrow::Array& notes)
      : form_(form), encoder_(std::move(encoder)), notes_(notes) {}

  const TableForm& form_;
  RowEncoder encoder_;
  Values<std::string_view> notes_;
  ByteString whole_;
};

/// While rows share a key, the last to come stands for it.
///
/// A log may go back and give its changes again. That does no harm to those that say all there is
/// of a key; but one that brings or takes one row must not count twice. So a key keeps the marks of
/// such changes, until it is empty or a change says all of it.
class KeptTable final : public Transform {
 public:
  KeptTable(const TableForm& form, const Step& step, Context& /*context*/)
      : form_(form), state_(*step.state), repeats_(KeysMayRepeat(form)) {}

  Status Push(Batch events, Output& out) override {
    const ChangeView view(events);
    int64_t start = 0;
    for (int64_t row = 0; row < events.rows; ++row) {
      const Event kind = KindOf(view.sequences[row]);
      if (kind < Event::kTruncate) continue;
      ARROW_RETURN_NOT_OK(Apply(events.Slice(start, row - start), out));
      start = row + 1;
      listing_ = kind == Event::kBeginListing;
      if (!listing_) ARROW_RETURN_NOT_OK(DeleteUnlisted(view.sequences[row], out));
    }
    return Apply(events.Slice(start, events.rows - start), out);
  }

  // A strict log's epochs hold whole transactions.
  Status Finish(Output& /*out*/) override {
    if (displaced_ == 0 || !form_.source->table().strict) return Status::OK();
    return state_.ForEachKey(kAside, [&](const Column& keys) {
      StateCursor cursor(state_, Keys::Parse(keys));
      ARROW_RETURN_NOT_OK(cursor.Seek(0));
      return NotUnique(cursor.Get(kRows).value_or(""));
    });
  }

 private:
  Status Apply(const Batch& events, Output& out) {
    if (events.rows == 0) return Status::OK();
    const ChangeView view(events);
    ARROW_ASSIGN_OR_RAISE(WholeRows rows, WholeRows::Of(form_, events));
    StateCursor cursor(state_, Keys::Parse(IdColumn(events)));
    ChangeMaker made(form_.types, events);
    for (int64_t row = 0; row < events.rows; ++row) {
      ARROW_RETURN_NOT_OK(made.EmitIfFull(out));
      ARROW_RETURN_NOT_OK(cursor.Seek(row));
      const int64_t sequence = view.sequences[row];
      const Event kind = KindOf(sequence);
      if (listing_) cursor.Put(kListed, {}, "");
      const bool comes = std::exchange(has_left_, false) || kind == Event::kInsert;
      bool joins = comes && IsOfOneRow(sequence);
      NullableBytes old = cursor.Get(kRows);
      if (old && repeats_) {
        const bool overwrites = kind == Event::kInsert && !IsOfOneRow(sequence);
        const std::optional<std::string> lost(!overwrites ? std::nullopt
                                              : old != rows.Given(row)
                                                  ? old
                                                  : cursor.Get(kAside, kOverwritten));
        if (!cursor.IsEmpty(kAside)) [[unlikely]] {
          const Seen seen = Recall(cursor, rows, row, comes);
          if (seen == Seen::kDone) continue;
          if (kind == Event::kDelete && HasMoreThanKey(form_, events, row) &&
              IsOverwritten(cursor, rows.Given(row))) {
            continue;
          }
          joins = joins && seen != Seen::kFirst;
          const bool shared = AnyDisplaced(cursor).has_value();
          if (shared && (Deletes(kind) || kind == Event::kOldKey)) {
            ARROW_ASSIGN_OR_RAISE(const bool left,
                                  Leave(cursor, rows.Given(row), view.ids[row], sequence, made));
            if (left) {
              Note(cursor, rows.MarkOf(row), "");
              continue;
            }
          } else if (shared && !comes && IsOfOneRow(sequence)) {
            return NotUnique(rows.Given(row));
          }
          if (!joins) ForgetDisplaced(cursor);
          if (!joins && seen != Seen::kAlike && (comes || Deletes(kind) || !rows.IsPartial(row))) {
            ARROW_RETURN_NOT_OK(ForgetMarks(cursor));
          }
        }
        if (lost) cursor.Put(kAside, kOverwritten, *lost);
        if (joins) [[unlikely]] {
          CountDisplaced(cursor, std::string(cursor.Get(kRows).value_or("")), 1);
        }
        old = cursor.Get(kRows);
      }
      if (kind == Event::kOldKey) continue;
      std::string_view cells;
      if (const Status got = Deletes(kind) ? Status::OK() : rows.Get(row, old, cells); !got.ok()) {
        ARROW_RETURN_NOT_OK(Reject(events, row, got, out));
        continue;
      }
      if (listing_ && old == cells) continue;
      if (old) made.Add(*old, view.ids[row], WithOp(sequence, Op::kDelete));
      if (Deletes(kind)) {
        if (!old && kind == Event::kDelete) made.Pass(row, WithOp(sequence, Op::kStray));
        cursor.Put(kRows, {}, std::nullopt);
        continue;
      }
      const Op op = !old && kind == Event::kUpdate ? Op::kUpdate : Op::kInsert;
      rows.IsPartial(row) ? made.Add(cells, view.ids[row], WithOp(sequence, op))
                          : made.Pass(row, WithOp(sequence, op));
      old ? cursor.Put(kRows, {}, cells) : cursor.Add(kRows, {}, cells);
      Note(cursor, rows.MarkOf(row), IsOfOneRow(sequence) && !(old && joins) ? kFirst : "");
    }
    return made.Emit(out);
  }

  /// A change comes for the first time; or again, and is either to be passed over, or starts its
  /// key afresh, since all the others will come again too. One that is only alike may be
  /// either, and counts.
  enum class Seen { kNever, kDone, kFirst, kAlike };

  static Seen Recall(StateCursor& cursor, const WholeRows& rows, int64_t row, bool comes) {
    const std::string_view mark = rows.MarkOf(row);
    const NullableBytes known =
        mark.empty() ? std::nullopt : cursor.Get(kAside, Member(kMark, mark));
    if (!known) return Seen::kNever;
    if (rows.IsPlaced(row)) return *known == kFirst ? Seen::kFirst : Seen::kDone;
    // A new change may say the same as an old one, but not while what that did still shows.
    const std::string_view cells = rows.Given(row);
    const bool there = cursor.Get(kRows) == cells || cursor.Get(kAside, Member(kDisplaced, cells));
    return there == comes ? Seen::kDone : Seen::kAlike;
  }

  /// An insert on a key in use is mostly a repeat. If the row that it met leaves after it, the two
  /// shared the key.
  static bool IsOverwritten(StateCursor& cursor, std::string_view cells) {
    return cursor.Get(kAside, kOverwritten) == cells && cursor.Get(kRows) != cells &&
           !cursor.Get(kAside, Member(kDisplaced, cells));
  }

  static void Note(StateCursor& cursor, std::string_view mark, std::string_view value) {
    if (!mark.empty()) cursor.Put(kAside, Member(kMark, mark), value);
  }

  /// Requires that no row is displaced.
  static Status ForgetMarks(StateCursor& cursor) {
    return cursor.ForEach(kAside, [&](std::string_view member, std::string_view /*value*/) {
      cursor.Put(kAside, member, std::nullopt);
      return Status::OK();
    });
  }

  /// The row may have been rejected before, and so never seen.
  Status Reject(const Batch& events, int64_t row, const Status& error, Output& out) const {
    const std::string where =
        "the row with " + DescribeKey(form_.key, *form_.source->table().columns, events, row);
    if (!form_.source->rejects()) return Prefix(where, error);
    const Events::Unread unread{NumberOf(ChangeView(events).sequences[row]), where, "",
                                error.message()};
    ARROW_ASSIGN_OR_RAISE(Batch changes, UnreadChanges({&unread, 1}, 0));
    return out.Emit(kRejectedPort, std::move(changes));
  }

  /// Takes the row with these cells from a key that has several. Gives false if the event is rather
  /// one of the whole key.
  Result<bool> Leave(StateCursor& cursor, std::string_view cells, std::string_view id,
                     int64_t sequence, ChangeMaker& made) {
    has_left_ = KindOf(sequence) == Event::kOldKey;
    const bool stands = cursor.Get(kRows) == cells;
    if (stands && !IsOfOneRow(sequence)) return false;
    if (cursor.Get(kAside, Member(kDisplaced, cells))) {
      CountDisplaced(cursor, cells, -1);
      return true;
    }
    if (!stands) return form_.source->table().strict ? NotUnique(cells) : Result<bool>(false);
    const std::string next = AnyDisplaced(cursor).value_or("");
    CountDisplaced(cursor, next, -1);
    made.Add(cells, id, WithOp(sequence, Op::kDelete));
    made.Add(next, id, WithOp(sequence, Op::kInsert));
    cursor.Put(kRows, {}, next);
    return true;
  }

  static std::optional<std::string> AnyDisplaced(StateCursor& cursor) {
    const auto least = cursor.Least(kAside);
    if (!least || !least->first.starts_with(kDisplaced)) return std::nullopt;
    return std::string(least->first.substr(1));
  }

  void CountDisplaced(StateCursor& cursor, std::string_view cells, int more) {
    const std::string member = Member(kDisplaced, cells);
    NullableBytes known = cursor.Get(kAside, member);
    const uint64_t count = (known ? TakeVarint(*known) : 0) + more;
    ByteString bytes;
    AppendVarint(count, bytes);
    cursor.Put(kAside, member, count == 0 ? std::nullopt : NullableBytes(bytes));
    displaced_ += more;
  }

  void ForgetDisplaced(StateCursor& cursor) {
    while (const auto cells = AnyDisplaced(cursor)) CountDisplaced(cursor, *cells, -1);
  }

  Status NotUnique(std::string_view cells) const {
    std::vector<std::string_view> rows = {cells};
    ARROW_ASSIGN_OR_RAISE(const Batch row, DecodeRows(form_.types, rows));
    return Status::Invalid(
        "'primary_key' is not unique: several rows have ",
        DescribeKey(form_.key, *form_.source->table().columns, row, 0),
        "; name columns that tell all rows apart, or mend the rows, and run with ", "--resnapshot");
  }

  Status DeleteUnlisted(int64_t sequence, Output& out) {
    ChangeMaker made(form_.types);
    ARROW_RETURN_NOT_OK(state_.ForEachKey(kRows, [&](const Column& keys) {
      const Values<std::string_view> ids(*keys);
      StateCursor cursor(state_, Keys::Parse(keys));
      for (int64_t row = 0; row < keys->length(); ++row) {
        ARROW_RETURN_NOT_OK(cursor.Seek(row));
        if (repeats_ && !cursor.IsEmpty(kAside)) {
          ForgetDisplaced(cursor);
          ARROW_RETURN_NOT_OK(ForgetMarks(cursor));
        }
        const int way = !repeats_ && cursor.Get(kListed) ? kListed : kRows;
        if (way == kRows) {
          made.Add(cursor.Get(kRows).value_or(""), ids[row], WithOp(sequence, Op::kDelete));
        }
        cursor.Put(way, {}, std::nullopt);
        ARROW_RETURN_NOT_OK(made.EmitIfFull(out));
      }
      return Status::OK();
    }));
    return made.Emit(out);
  }

  const TableForm& form_;
  KeyedState& state_;
  const bool repeats_;
  bool listing_ = false;

  /// Whether the last event was a kOldKey that took a row away, which this update brings back.
  bool has_left_ = false;

  /// How many more rows are displaced than when the epoch began.
  int64_t displaced_ = 0;
};

/// Takes kLeavingKeys and then kKeyedEvents. For each key that a row leaves, it gives the row that
/// the key had as the epoch began, and the key's events.
class Lender final : public Transform {
 public:
  Lender(const TableForm& form, const Step& step, Context& context)
      : types_(EventTypes(form)), state_(*step.state), memory_(context.memory()) {}

  Status Push(Batch events, Output& out) override {
    const ChangeView view(events);
    int64_t named = 0;
    while (named < events.rows && NumberOf(view.sequences[named]) == 0) ++named;
    StateCursor cursor(state_, Keys::Parse(IdColumn(events)));
    std::vector<uint32_t> groups;
    leaving_.Insert(cursor.keys().Slice(0, named), groups);
    memory_.Resize(leaving_.bytes());
    leaving_.Find(cursor.keys(), groups);
    ChangeMaker made(types_, events);
    for (int64_t row = 0; row < events.rows; ++row) {
      if (row < named) {
        ARROW_RETURN_NOT_OK(cursor.Seek(row));
        if (const NullableBytes old = cursor.Get(kRows)) {
          made.Add(std::string(*old) + '\0', view.ids[row], Sequence(0, Event::kInsert));
        }
      } else if (groups[row] != GroupTable::kNoGroup) {
        made.Pass(row, view.sequences[row]);
      }
      ARROW_RETURN_NOT_OK(made.EmitIfFull(out));
    }
    return made.Emit(out);
  }

 private:
  const RowTypes types_;
  KeyedState& state_;
  GroupTable leaving_;
  Reservation memory_;
};

/// Follows what all Lenders gave and kMovedRows, in one lane, and gives those as whole inserts.
class Mender final : public Transform {
 public:
  Mender(const TableForm& form, const Step& step, Context& /*context*/)
      : form_(form),
        types_(EventTypes(form)),
        state_(step.state->space(), {{.single = true, .passing = true}}) {}

  Status Push(Batch events, Output& out) override {
    const ChangeView view(events);
    ARROW_ASSIGN_OR_RAISE(WholeRows rows, WholeRows::Of(form_, events));
    StateCursor cursor(state_, Keys::Parse(IdColumn(events)));
    ChangeMaker made(types_, events);
    for (int64_t row = 0; row < events.rows; ++row) {
      ARROW_RETURN_NOT_OK(cursor.Seek(row));
      const Event kind = KindOf(view.sequences[row]);
      if (Deletes(kind)) {
        deleted_ = cursor.Get(kRows);
        cursor.Put(kRows, {}, std::nullopt);
        continue;
      }
      const bool moved = kind == Event::kOldKey;
      if (moved && IsOfOneRow(view.sequences[row])) continue;
      std::string_view cells;
      const int64_t insert = Sequence(NumberOf(view.sequences[row]), Event::kInsert) |
                             (form_.source->table().strict ? kOfOneRow : 0);
      if (!rows.Get(row, moved ? NullableBytes(deleted_) : cursor.Get(kRows), cells).ok()) {
        // The table has the row if it has moved before, and else says what is wrong.
        if (moved) made.Pass(row, insert);
        continue;
      }
      cursor.Put(kRows, {}, cells);
      if (!moved) continue;
      ByteString noted;
      noted.Append(cells);
      AppendCell(rows.MarkOf(row), noted);
      made.Add(noted, view.ids[row], insert);
      ARROW_RETURN_NOT_OK(made.EmitIfFull(out));
    }
    return made.Emit(out);
  }

  Status Finish(Output& /*out*/) override { return state_.SetJournal({}); }

 private:
  const TableForm& form_;
  const RowTypes types_;
  KeyedState state_;
  std::optional<std::string> deleted_;
};

}  // namespace

Flow::LogTable UnfoldTable(Flow& flow, TableForm form) {
  const int entry = flow.Add({.entry = true});
  const int table = entry + 3;
  const auto connect = [&](int step, int port, Route route) {
    return flow.Connect({step, port, EventTypes(form)}, route);
  };
  const int keyed = connect(entry, kKeyedEvents, Route::kById);
  const int lender = flow.Add({.inlets = {{connect(entry, kLeavingKeys, Route::kById), keyed}},
                               .start = Starting<Lender>(form),
                               .borrows = table,
                               .stage = kLendStage});
  // With no key, all go to one lane.
  const int mender = flow.Add({.inlets = {{connect(lender, kMainPort, Route::kByKey),
                                           connect(entry, kMovedRows, Route::kByKey)}},
                               .start = Starting<Mender>(form),
                               .borrows = table});
  // The epochs of a file or a topic may cut its transactions.
  const Way second = KeysMayRepeat(form) ? Way{.passing = form.source->table().strict}
                                         : Way{.single = true, .passing = true};
  flow.Add({.inlets = {{keyed, connect(entry, kTableEvents, Route::kToAll),
                        connect(mender, kMainPort, Route::kById)}},
            .start = Starting<KeptTable>(form),
            .role = "rows",
            .ways = {{.single = true}, second}});
  flow.Give({.step = table, .types = form.types, .by_id = true});
  if (form.source->rejects()) {
    const RowTypes types(3, arrow::utf8());
    const ChangeStream unread{entry, kUnreadEvents, types, /*exact=*/false};
    const ChangeStream unseen{table, kRejectedPort, types, /*exact=*/false};
    flow.Give(United(flow, {unread, unseen}, std::vector<std::vector<int>>(2), types),
              kRejectedPort);
  }
  return {entry, std::move(form)};
}

}  // namespace tenon
