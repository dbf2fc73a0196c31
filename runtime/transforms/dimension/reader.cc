#include <arrow/type.h>

#include <functional>
#include <utility>

#include "runtime/keys/join_table.h"
#include "runtime/transforms/database/cached_lookup.h"
#include "runtime/transforms/dimension/dimension.h"
#include "runtime/transforms/dimension/periods.h"

namespace tenon::dimension {
namespace {

using Options = v1::DimensionLookup;

/// The table's rows by key, and each key's by their starts.
class VersionIndex final : public Cache {
 public:
  explicit VersionIndex(JoinTable table) : table_(std::move(table)) {}

  /// A counting sort by key.
  Status Arrange(const Layout& layout) {
    ARROW_ASSIGN_OR_RAISE(const std::vector<Period> sorted,
                          PeriodsOf(layout, rows(), table_.repeated() != kNoRow));
    std::vector<RowId> heads;
    std::vector<RowId> found;
    for (const Batch& batch : rows().batches()) {
      ARROW_ASSIGN_OR_RAISE(const Keys keys, Keys::Encode(layout.query.table_key, batch));
      table_.Find(keys, found);
      heads.insert(heads.end(), found.begin(), found.end());
    }
    starts_.resize(heads.size() + 1);
    for (RowId head : heads) {
      if (head != kNoRow) ++starts_[rows().Position(head) + 1];
    }
    uint32_t count = 0;
    for (uint32_t& start : starts_) count += std::exchange(start, count);
    periods_.resize(count);
    for (const Period& period : sorted) {
      const RowId head = heads[rows().Position(period.row)];
      if (head != kNoRow) periods_[starts_[rows().Position(head) + 1]++] = period;
    }
    return Status::OK();
  }

  Status CheckRanges(const Layout& layout) const {
    const bool skips_empty =
        layout.dimension.options.check_ranges() == Options::CHECK_RANGES_NONEMPTY;
    for (int64_t position = 0; position < rows().rows(); ++position) {
      Time reached = kNoStart;
      for (const Period& period : PeriodsAt(position)) {
        if (skips_empty && period.from == period.to) continue;
        if (period.from >= period.to) return BadRange(layout, period, "holds no date");
        if (period.from < reached) return BadRange(layout, period, "overlaps another");
        reached = period.to;
      }
    }
    return Status::OK();
  }

  const JoinTable& table() const { return table_; }
  const RowStore& rows() const { return table_.rows(); }

  int64_t index_bytes() const override {
    return table_.index_bytes() + std::ssize(periods_) * int64_t{sizeof(Period)} +
           std::ssize(starts_) * int64_t{sizeof(uint32_t)};
  }

  std::vector<RowId> Find(const Keys& keys, std::span<const Time> dates) const {
    std::vector<RowId> found;
    table_.Find(keys, found);
    for (size_t row = 0; row < found.size() && !starts_.empty(); ++row) {
      if (found[row] == kNoRow) continue;
      const Period* period =
          Holding(PeriodsAt(rows().Position(found[row])), dates[row], std::identity());
      found[row] = period != nullptr ? period->row : kNoRow;
    }
    return found;
  }

 private:
  /// A key's periods are at the position of the row that `table_` finds for it.
  std::span<const Period> PeriodsAt(int64_t position) const {
    return std::span(periods_).subspan(starts_[position],
                                       starts_[position + 1] - starts_[position]);
  }

  Status BadRange(const Layout& layout, const Period& period, const char* fault) const {
    return Status::Invalid("in table ", layout.table().name.Shown(), ", the version of ",
                           DescribeKey(layout.query.table_key, *layout.table().schema(),
                                       rows().batches()[BatchOf(period.row)], RowOf(period.row)),
                           " from ", DescribeTime(period.from), " to ", DescribeTime(period.to),
                           " ", fault, "; mend the table, or change 'check_ranges'");
  }

  const JoinTable table_;

  /// Both are empty where a key's one row always matches.
  std::vector<Period> periods_;
  std::vector<uint32_t> starts_;
};

class DimensionReader final : public TableLookup {
 public:
  DimensionReader(Layout layout, KeyAppender appender, const Binding& binding)
      : TableLookup(binding, layout.dimension.options.connection(),
                    layout.dimension.options.cache(), layout.query, appender.output(), layout.input,
                    appender.drops()),
        layout_(std::move(layout)),
        appender_(std::move(appender)) {}

  std::vector<ColumnSet> Prune(const Demand& demand) override {
    ColumnSet needed(layout_.input->num_fields());
    appender_.Prune(demand, needed, query_.columns);
    if (layout_.date >= 0) needed[layout_.date] = true;
    return {needed};
  }

 private:
  Result<std::shared_ptr<const Cache>> IndexRows(std::vector<Batch> rows,
                                                 int threads) const override {
    ARROW_ASSIGN_OR_RAISE(JoinTable table,
                          JoinTable::Build(std::move(rows), query_.table_key,
                                           JoinTable::Order::kFirstToLast, threads));
    const bool chooses = layout_.dimension.versioned() || table.repeated() != kNoRow;
    auto index = std::make_shared<VersionIndex>(std::move(table));
    if (chooses) ARROW_RETURN_NOT_OK(index->Arrange(layout_));
    if (layout_.dimension.options.check_ranges() > Options::CHECK_RANGES_NONE) {
      ARROW_RETURN_NOT_OK(index->CheckRanges(layout_));
    }
    return index;
  }

  const JoinTable& TableOf(const Cache& index) const override {
    return static_cast<const VersionIndex&>(index).table();
  }

  int PlaceInOutput(int key_column, int port) const override {
    return port == kMainPort && appender_.drops_keys() ? -1 : key_column;
  }

  Status Match(const Batch& batch, const Cache& cache, Context& context,
               Output& out) const override {
    const auto& index = static_cast<const VersionIndex&>(cache);
    ARROW_ASSIGN_OR_RAISE(const auto dates, DatesOf(layout_, batch, layout_.date, context.job));
    ARROW_ASSIGN_OR_RAISE(const Keys keys, Keys::Encode(query_.input_key, batch));
    return appender_.Emit(batch, index.rows(), index.Find(keys, dates), context, out);
  }

  const Layout layout_;
  KeyAppender appender_;
};

}  // namespace

Result<OperatorPtr> BindReader(Layout layout, KeyAppender appender, const Binding& binding) {
  return std::make_unique<DimensionReader>(std::move(layout), std::move(appender), binding);
}

}  // namespace tenon::dimension
