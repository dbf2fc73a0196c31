#include "runtime/connectors/sql/net_changes.h"

#include <arrow/array/array_base.h>

#include <algorithm>
#include <utility>

#include "runtime/batch/gather.h"
#include "runtime/keys/group_table.h"
#include "runtime/sort/sorter.h"
#include "runtime/values/columns.h"

namespace tenon::sql {
namespace {

/// What becomes of one key.
struct KeyFate {
  RowId deleted = kNoRow;

  /// Of the puts since then.
  RowId first = kNoRow;
  RowId last = kNoRow;
};

Result<Batch> NetOf(const Batch& changes, const ChangeTarget& target, bool only_last) {
  ARROW_ASSIGN_OR_RAISE(const Keys keys, Keys::Encode(target.key, changes));
  GroupTable distinct;
  std::vector<uint32_t> groups;
  distinct.Insert(keys, groups);
  std::vector<KeyFate> fates(distinct.size());
  for (uint32_t row = 0; row < changes.rows; ++row) {
    KeyFate& fate = fates[groups[row]];
    const RowId id = MakeRowId(0, row);
    fate = IsDelete(changes, row) ? KeyFate{id}
                                  : KeyFate{fate.deleted, fate.first ? fate.first : id, id};
  }

  // Where each row of the net has its key from, its insert_only values, and its others.
  std::vector<RowId> named;
  std::vector<RowId> firsts;
  std::vector<RowId> lasts;
  const auto add = [&](RowId change, RowId first, RowId last) {
    if (change == kNoRow) return;
    named.push_back(change);
    firsts.push_back(first);
    lasts.push_back(last);
  };
  for (const KeyFate& fate : fates) {
    if (!only_last || fate.last == kNoRow) add(fate.deleted, kNoRow, kNoRow);
    add(fate.last, fate.first, fate.last);
  }
  const RowStore store({changes});
  Batch net{.rows = std::ssize(named)};
  for (int i = 0; i < std::ssize(changes.columns); ++i) {
    const bool names =
        i + 1 == std::ssize(changes.columns) || std::ranges::count(target.layout.unique_key, i) > 0;
    const auto& from = names ? named : std::ranges::count(target.insert_only, i) ? firsts : lasts;
    ARROW_ASSIGN_OR_RAISE(net.columns.emplace_back(),
                          store.Gather(i, changes.columns[i]->type(), from));
  }
  return net;
}

}  // namespace

bool IsDelete(const Batch& changes, int64_t row) {
  return Values<std::string_view>(*changes.columns.back())[row] == "delete";
}

Result<Batch> NetOfBatch(const Batch& changes, const ChangeTarget& target) {
  return NetOf(changes, target, /*only_last=*/false);
}

Status NetOfAll(const ChangeReader& read, const ChangeTarget& target, Context& context,
                const TakeChanges& take) {
  // The last key so far may have more changes in the next batch.
  Batch open;
  OutputTo net([&](Batch sorted) {
    sorted.columns.pop_back();
    for (int64_t start = 0; start < sorted.rows; start += kDefaultBatchRows) {
      Batch part = sorted.Slice(start, std::min(kDefaultBatchRows, sorted.rows - start));
      if (open.rows > 0) {
        ARROW_ASSIGN_OR_RAISE(part, Concatenate({open, part}));
      }
      ARROW_ASSIGN_OR_RAISE(part, NetOf(part, target, /*only_last=*/true));
      open = part.Slice(part.rows - 1, 1);
      if (part.rows > 1) ARROW_RETURN_NOT_OK(take(part.Slice(0, part.rows - 1)));
    }
    return context.CheckCancelled();
  });
  std::unique_ptr<Transform> by_key;
  ARROW_RETURN_NOT_OK(read([&](Batch changes) {
    if (!by_key) by_key = MakeSorter({{static_cast<int>(changes.columns.size())}}, context);
    ARROW_ASSIGN_OR_RAISE(const Keys keys, Keys::Encode(target.key, changes));
    ARROW_ASSIGN_OR_RAISE(changes.columns.emplace_back(), keys.Spelt());
    return changes.rows == 0 ? Status::OK() : by_key->Push(std::move(changes), net);
  }));
  if (by_key) ARROW_RETURN_NOT_OK(by_key->Finish(net));
  return open.rows > 0 ? take(std::move(open)) : Status::OK();
}

Result<Batch> PickChanges(const Batch& changes, bool deletes) {
  std::vector<uint32_t> rows;
  for (uint32_t row = 0; row < changes.rows; ++row) {
    if (IsDelete(changes, row) == deletes) rows.push_back(row);
  }
  return Take(changes, rows);
}

}  // namespace tenon::sql
