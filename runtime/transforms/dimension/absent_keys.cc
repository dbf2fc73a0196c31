#include "runtime/transforms/dimension/absent_keys.h"

#include <arrow/array/array_base.h>

#include <algorithm>

#include "runtime/base/names.h"
#include "runtime/values/cast.h"

namespace tenon::dimension {
namespace {

/// Keeps the rows that it finds on disk, since a dimension may not fit in memory.
class Closer {
 public:
  Closer(LockedTable& table, Context& context)
      : table_(table),
        layout_(table.layout()),
        context_(context),
        now_(table.Floor(StartOf(context.job))),
        current_(std::make_shared<SpillFile>(context.spill())),
        absent_(std::make_shared<SpillFile>(context.spill())) {}

  Status FindCurrent() {
    ColumnSet columns(layout_.table().columns.size());
    for (const Part& part : layout_.parts) columns[part.column] = part.role < Role::kAttribute;
    const int surrogate = layout_.ColumnOf(Role::kSurrogate);
    ARROW_ASSIGN_OR_RAISE(const Column unknown,
                          ParseValue(layout_.unknown_key, table_.TypeOf(surrogate)));
    return table_.FetchAll(columns, [&](const Batch& rows) -> Status {
      ARROW_ASSIGN_OR_RAISE(const auto periods,
                            PeriodsOf(layout_, RowStore({rows}), /*sorted=*/false));
      ARROW_ASSIGN_OR_RAISE(const std::vector<bool> placeholders, layout_.Placeholders(rows));
      std::vector<uint32_t> kept;
      for (uint32_t row = 0; row < rows.rows; ++row) {
        if (periods[row].to > std::max(now_, periods[row].from) && !placeholders[row] &&
            !rows.columns[surrogate]->RangeEquals(row, row + 1, 0, *unknown)) {
          kept.push_back(row);
        }
      }
      return Keep(rows, kept, current_);
    });
  }

  /// Takes as many current rows at a time as memory allows, and passes `given` by them. Gives how
  /// many keys are absent.
  Result<int64_t> FindAbsent(const SpilledRows& given) {
    int64_t absent = 0;
    for (size_t first = 0, end = 0; first < current_.batches(); first = end) {
      GroupTable keys;
      Reservation memory(context_.memory());
      do {
        ARROW_ASSIGN_OR_RAISE(const Batch rows, current_.Read(end++));
        ARROW_ASSIGN_OR_RAISE(const Keys encoded, Keys::Encode(layout_.query.table_key, rows));
        keys.Insert(encoded, groups_);
      } while (end < current_.batches() && memory.TryResize(3 * keys.bytes()));
      std::vector<bool> met(keys.size());
      ARROW_RETURN_NOT_OK(given.ForEach([&](const Batch& rows) {
        ARROW_RETURN_NOT_OK(Find(keys, rows));
        for (const uint32_t group : groups_) {
          if (group != GroupTable::kNoGroup) met[group] = true;
        }
        return context_.CheckCancelled();
      }));
      absent += std::ranges::count(met, false);
      for (size_t batch = first; batch < end; ++batch)
        ARROW_RETURN_NOT_OK(KeepUnmet(batch, keys, met));
    }
    return absent;
  }

  Status Close() {
    return absent_.ForEach([&](const Batch& rows) -> Status {
      ARROW_ASSIGN_OR_RAISE(const auto periods,
                            PeriodsOf(layout_, RowStore({rows}), /*sorted=*/false));
      std::vector<Time> ends(rows.rows);
      std::ranges::transform(periods, ends.begin(),
                             [&](const Period& period) { return std::max(period.from, now_); });
      Batch changes{rows.rows, std::vector<Column>(rows.columns.size())};
      for (const Part& part : layout_.parts) {
        ARROW_ASSIGN_OR_RAISE(changes.columns[part.column], Closed(part, rows, ends));
      }
      return table_.Update(std::move(changes));
    });
  }

 private:
  static Status Keep(const Batch& rows, const std::vector<uint32_t>& kept, SpilledRows& into) {
    if (kept.empty()) return Status::OK();
    ARROW_ASSIGN_OR_RAISE(const Batch taken, Take(rows, kept));
    return into.Append(taken);
  }

  Status Find(const GroupTable& keys, const Batch& rows) {
    ARROW_ASSIGN_OR_RAISE(const Keys encoded, Keys::Encode(layout_.query.table_key, rows));
    keys.Find(encoded, groups_);
    return Status::OK();
  }

  Status KeepUnmet(size_t batch, const GroupTable& keys, const std::vector<bool>& met) {
    ARROW_ASSIGN_OR_RAISE(const Batch rows, current_.Read(batch));
    ARROW_RETURN_NOT_OK(Find(keys, rows));
    std::vector<uint32_t> unmet;
    for (uint32_t row = 0; row < rows.rows; ++row) {
      if (groups_[row] != GroupTable::kNoGroup && !met[groups_[row]]) unmet.push_back(row);
    }
    return Keep(rows, unmet, absent_);
  }

  /// What finds the rows, or is written to them; else null.
  Result<Column> Closed(const Part& part, const Batch& rows, const std::vector<Time>& ends) const {
    const TypePtr& type = table_.TypeOf(part.column);
    switch (part.role) {
      case Role::kSurrogate:
      case Role::kVersion:
        return rows.columns[part.column];
      case Role::kTo:
        return TimeColumn(ends, type);
      case Role::kCurrent:
        return FlagColumn(std::vector<bool>(rows.rows), type);
      case Role::kUpdated:
      case Role::kChanged:
        return TimeColumn(std::vector<Time>(rows.rows, StartOf(context_.job)), type);
      default:
        return Column();
    }
  }

  LockedTable& table_;
  const Layout& layout_;
  Context& context_;
  const Time now_;
  SpilledRows current_;
  SpilledRows absent_;
  std::vector<uint32_t> groups_;
};

}  // namespace

Status CloseAbsentKeys(LockedTable& table, const SpilledRows& given, Context& context) {
  const v1::DimensionLookup& options = table.layout().dimension.options;
  if (given.rows() == 0) {
    return Status::Invalid(
        "its input is empty, so 'on_absent: close' would close every key of table ",
        Quote(options.table()), "; check the source");
  }
  Closer closer(table, context);
  ARROW_RETURN_NOT_OK(closer.FindCurrent());
  ARROW_ASSIGN_OR_RAISE(const int64_t absent, closer.FindAbsent(given));
  if (options.has_max_closed() && std::cmp_greater(absent, options.max_closed())) {
    return Status::Invalid("it would close ", absent, " keys of table ", Quote(options.table()),
                           ", and max_closed is ", options.max_closed(),
                           "; check the input, or raise max_closed");
  }
  context.counters.Count(Effect::kClosed, absent);
  return closer.Close();
}

}  // namespace tenon::dimension
