#include "runtime/stream/events.h"

#include <arrow/type.h>

#include <algorithm>
#include <array>
#include <map>
#include <numeric>
#include <utility>

#include "runtime/base/names.h"
#include "runtime/batch/gather.h"
#include "runtime/stream/change.h"

namespace tenon {
namespace {

bool HasKey(Event kind) { return kind <= Event::kOldKey; }

bool IsKey(const TableForm& form, int column) {
  return std::ranges::count(form.key, column, &KeyColumn::column) > 0;
}

Result<Column> TakeColumn(const Column& column, std::span<const uint32_t> rows) {
  ARROW_ASSIGN_OR_RAISE(const Batch taken, Take({column->length(), {column}}, rows));
  return taken.columns.front();
}

/// A key that is left out as unchanged is known from the kOldKey before it.
Status CompleteKeys(const TableForm& form, Events& events) {
  for (const KeyColumn& part : form.key) {
    Column& column = events.rows.columns[part.column];
    if (column->null_count() == 0) continue;
    std::vector<uint32_t> rows(column->length());
    std::iota(rows.begin(), rows.end(), 0);
    for (const Events::CellRef& cell : events.unchanged) {
      const bool follows = cell.row > 0 && events.kinds[cell.row - 1] == Event::kOldKey;
      if (cell.column == part.column && follows) --rows[cell.row];
    }
    ARROW_ASSIGN_OR_RAISE(column, TakeColumn(column, rows));
    for (int64_t row = 0; row < column->length(); ++row) {
      if (!HasKey(events.kinds[row]) || column->IsValid(row)) continue;
      return Status::Invalid("a change has no value for ",
                             Quote(form.source->table().columns->field(part.column)->name()),
                             "; as 'primary_key', name columns that every change carries");
    }
  }
  return Status::OK();
}

/// Leaves as unchanged only the values that are kept, and that no key gives.
void DropIdleCells(const TableForm& form, Events& events) {
  std::erase_if(events.unchanged, [&](const Events::CellRef& cell) {
    return !form.types[cell.column] || IsKey(form, cell.column);
  });
}

Result<Column> NoteColumn(const TableForm& form, const Events& events) {
  if (events.unchanged.empty() && std::ranges::none_of(events.marks, std::identity())) {
    return Nulls(arrow::binary(), events.rows.rows);
  }
  auto next = events.unchanged.begin();
  const auto append = [&](int64_t row, std::string& notes) {
    const uint64_t mark = events.marks.empty() ? 0 : events.marks[row];
    const auto has_cell = [&] { return next != events.unchanged.end() && next->row == row; };
    if (mark == 0 && !has_cell()) return;
    const size_t bits = notes.append(reinterpret_cast<const char*>(&mark), kMarkBytes).size();
    for (; has_cell(); ++next) {
      notes.resize(bits + (form.types.size() + 7) / 8);
      arrow::bit_util::SetBit(reinterpret_cast<uint8_t*>(&notes[bits]), next->column);
    }
  };
  return MakeTextColumn(arrow::binary(), Validity(events.rows.rows), append);
}

Result<Batch> PositionsOf(const Events& events, int64_t first) {
  Batch positions{events.rows.rows};
  const auto append = [&](int64_t row, std::string& text) { text += events.locate(row); };
  ARROW_ASSIGN_OR_RAISE(positions.columns.emplace_back(),
                        MakeTextColumn(arrow::binary(), Validity(positions.rows), append));
  const auto sequence = [&](int64_t row) {
    return Sequence(first + events.places[row], Op::kDelete);
  };
  ARROW_ASSIGN_OR_RAISE(positions.columns.emplace_back(),
                        MakeColumn<int64_t>(arrow::int64(), Validity(positions.rows), sequence));
  return positions;
}

/// Events for one port: where each has its key and its other values, and its sequence.
struct Picked {
  void Add(uint32_t key_row, uint32_t value_row, int64_t sequence) {
    keys.push_back(key_row);
    values.push_back(value_row);
    sequences.push_back(sequence);
  }

  std::vector<uint32_t> keys;
  std::vector<uint32_t> values;
  std::vector<int64_t> sequences;
};

}  // namespace

bool HasMoreThanKey(const TableForm& form, const Batch& rows, int64_t row) {
  for (int column = 0; column < std::ssize(form.types); ++column) {
    if (form.types[column] && !IsKey(form, column) && rows.columns[column]->IsValid(row))
      return true;
  }
  return false;
}

Result<Batch> UnreadChanges(std::span<const Events::Unread> unread, int64_t first) {
  Batch changes{std::ssize(unread)};
  for (const auto field :
       {&Events::Unread::position, &Events::Unread::text, &Events::Unread::error}) {
    const auto append = [&](int64_t row, std::string& out) { out += unread[row].*field; };
    ARROW_ASSIGN_OR_RAISE(changes.columns.emplace_back(),
                          MakeTextColumn(arrow::utf8(), Validity(changes.rows), append));
  }
  const auto id = [&](int64_t row, std::string& out) {
    out.append(1, Key::kSpeltBytes).append(unread[row].position);
  };
  ARROW_ASSIGN_OR_RAISE(changes.columns.emplace_back(),
                        MakeTextColumn(arrow::binary(), Validity(changes.rows), id));
  const auto sequence = [&](int64_t row) {
    return Sequence(first + unread[row].place, Op::kInsert);
  };
  ARROW_ASSIGN_OR_RAISE(changes.columns.emplace_back(),
                        MakeColumn<int64_t>(arrow::int64(), Validity(changes.rows), sequence));
  return changes;
}

Status DealEvents(const TableForm& form, Events events, int64_t first, Output& out) {
  if (!events.unread.empty()) {
    if (!form.source->rejects()) return Status::Invalid(events.unread.front().error);
    ARROW_ASSIGN_OR_RAISE(Batch unread, UnreadChanges(events.unread, first));
    ARROW_RETURN_NOT_OK(out.Emit(kUnreadEvents, std::move(unread)));
  }
  Batch& rows = events.rows;
  if (rows.rows == 0) return Status::OK();
  if (form.located) {
    ARROW_ASSIGN_OR_RAISE(Batch positions, PositionsOf(events, first));
    ARROW_RETURN_NOT_OK(out.Emit(kPositions, std::move(positions)));
  }
  ARROW_RETURN_NOT_OK(CompleteKeys(form, events));
  DropIdleCells(form, events);
  ARROW_ASSIGN_OR_RAISE(const Keys keys, Keys::Encode(form.key, rows));
  ARROW_ASSIGN_OR_RAISE(const Column spelt, keys.Spelt());
  for (size_t i = 0; i < form.types.size(); ++i) {
    if (!form.types[i]) rows.columns[i] = nullptr;
  }

  const Values<std::string_view> ids(*spelt);
  std::array<Picked, kMovedRows + 1> ports;
  const bool strict = form.source->table().strict;
  const int usual = strict ? kOfOneRow : 0;
  for (uint32_t row = 0; row < rows.rows; ++row) {
    const Event kind = events.kinds[row];
    const int64_t number = first + events.places[row];
    if (kind != Event::kOldKey) {
      ports[HasKey(kind) ? kKeyedEvents : kTableEvents].Add(row, row,
                                                            Sequence(number, kind) | usual);
      continue;
    }
    const uint64_t change = events.marks.empty() ? 0 : std::exchange(events.marks[row], 0);
    if (ids[row] == ids[row + 1]) {
      if (strict) ports[kKeyedEvents].Add(row, row, Sequence(number, kind) | kOfOneRow);
      continue;
    }
    const uint32_t old = row++;
    const bool whole =
        !std::ranges::binary_search(events.unchanged, row, {}, &Events::CellRef::row);
    // An old row with only its key is taken to be whole if the new one has no more either.
    const bool told =
        strict || (change != 0 && whole &&
                   (HasMoreThanKey(form, rows, old) || !HasMoreThanKey(form, rows, row)));
    if (change != 0 && (told || !whole)) {
      events.marks[old] = change;
      // A new row that came in a message of its own has its own mark.
      if (events.marks[row] == 0) events.marks[row] = change;
    }
    const int one = told ? kOfOneRow : 0;
    // Of a row that was never seen, the new values are the best guess at old ones that are not
    // told.
    ports[kKeyedEvents].Add(old, told ? old : row, Sequence(number, Event::kDelete) | one);
    const int64_t next = first + events.places[row];
    if (whole) {
      ports[kKeyedEvents].Add(row, row, Sequence(next, Event::kInsert) | one);
    } else {
      ports[kLeavingKeys].Add(old, row, Sequence(0, Event::kOldKey));
      ports[kMovedRows].Add(row, row, Sequence(next, Event::kOldKey));
    }
  }

  ARROW_ASSIGN_OR_RAISE(const Column notes, NoteColumn(form, events));
  rows.columns.insert(rows.columns.end(), {notes, spelt});
  for (int port = 0; port < std::ssize(ports); ++port) {
    const Picked& picked = ports[port];
    if (picked.keys.empty()) continue;
    Batch dealt{std::ssize(picked.keys), rows.columns};
    for (int i = 0; i < std::ssize(dealt.columns); ++i) {
      Column& column = dealt.columns[i];
      const bool of_key = column == spelt || IsKey(form, i);
      if (!column || (dealt.rows == rows.rows && (of_key || picked.keys == picked.values)))
        continue;
      ARROW_ASSIGN_OR_RAISE(column, TakeColumn(column, of_key ? picked.keys : picked.values));
    }
    ARROW_ASSIGN_OR_RAISE(dealt.columns.emplace_back(), SequenceColumn(picked.sequences));
    ARROW_RETURN_NOT_OK(out.Emit(port, std::move(dealt)));
  }
  return Status::OK();
}

}  // namespace tenon
