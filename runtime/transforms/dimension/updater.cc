#include <arrow/type.h>

#include <algorithm>
#include <utility>

#include "runtime/transforms/dimension/absent_keys.h"
#include "runtime/transforms/dimension/dimension.h"
#include "runtime/transforms/dimension/window.h"
#include "runtime/values/cast.h"

namespace tenon::dimension {
namespace {

/// Each window costs a few statements, and each of those may cost a scan of the table.
constexpr int64_t kBatchesInWindow = 4;

/// Waiting rows are joined into one batch, and a window takes several times its input.
constexpr int64_t kCopiesWhileWaiting = 4;

struct Spec {
  Layout layout;
  KeyAppender appender;

  /// The table's columns that the output needs.
  ColumnSet wanted;
};

class Updating final : public Transform {
 public:
  Updating(const Spec& spec, std::unique_ptr<LockedTable> table, Context& context)
      : spec_(spec),
        table_(std::move(table)),
        context_(context),
        memory_(context.memory()),
        most_rows_(std::min(kBatchesInWindow * context.job.batch_rows, kMaxBatchRows)),
        wanted_(table_->layout().table().columns.size()),
        given_keys_(std::make_shared<SpillFile>(context.spill())) {}

  /// The table may have been made or altered since it was bound.
  Status FindFields() {
    for (int column = 0; column < std::ssize(spec_.wanted); ++column) {
      if (!spec_.wanted[column]) continue;
      ARROW_ASSIGN_OR_RAISE(const int now, table_->layout().table().Find(Bound(column).name));
      wanted_[now] = true;
      fields_.emplace_back(column, now);
    }
    return Status::OK();
  }

  Status Push(Batch batch, Output& out) override {
    if (rows_ + batch.rows > most_rows_ || bytes_ > kBatchesInWindow * kBatchBytes ||
        !memory_.TryResize(kCopiesWhileWaiting * (bytes_ + batch.Footprint()))) {
      ARROW_RETURN_NOT_OK(Flush(out));
    }
    rows_ += batch.rows;
    bytes_ += batch.Footprint();
    memory_.Resize(kCopiesWhileWaiting * bytes_);
    waiting_.push_back(std::move(batch));
    return Status::OK();
  }

  Status Finish(Output& out) override {
    ARROW_RETURN_NOT_OK(Flush(out));
    return closes() ? CloseAbsentKeys(*table_, given_keys_, context_) : Status::OK();
  }

 private:
  bool closes() const { return spec_.layout.dimension.closes(); }

  Status Flush(Output& out) {
    if (waiting_.empty()) return Status::OK();
    ARROW_ASSIGN_OR_RAISE(const Batch all, Concatenate(std::exchange(waiting_, {})));
    memory_.Resize(bytes_);
    rows_ = bytes_ = 0;
    for (int64_t start = 0; start < all.rows;) {
      ARROW_RETURN_NOT_OK(context_.CheckCancelled());
      const Batch part = all.Slice(start, std::min(rows_at_once_, all.rows - start));
      Window window(*table_, part, wanted_, context_);
      ARROW_ASSIGN_OR_RAISE(const bool done, window.Run());
      if (!done) {
        rows_at_once_ = part.rows / 2;
        continue;
      }
      if (closes()) ARROW_RETURN_NOT_OK(given_keys_.Append(window.GivenKeys()));
      ARROW_RETURN_NOT_OK(Emit(part, window, out));
      start += part.rows;
      rows_at_once_ = std::min(rows_at_once_ + rows_at_once_ / 8 + 1, kMaxBatchRows);
    }
    return Status::OK();
  }

  const sql::SqlColumn& Bound(int column) const { return spec_.layout.table().columns[column]; }

  Status Emit(const Batch& input, Window& window, Output& out) const {
    ARROW_ASSIGN_OR_RAISE(const Batch outcome, window.Outcome());
    Batch fields{input.rows, std::vector<Column>(spec_.wanted.size())};
    for (const auto& [bound, now] : fields_) {
      ARROW_ASSIGN_OR_RAISE(fields.columns[bound], Cast(outcome.columns[now], Bound(bound).type));
    }
    return spec_.appender.Emit(input, RowStore({std::move(fields)}), window.Found(), context_, out);
  }

  const Spec& spec_;
  const std::unique_ptr<LockedTable> table_;
  Context& context_;
  Reservation memory_;
  const int64_t most_rows_;
  ColumnSet wanted_;
  SpilledRows given_keys_;

  /// Each wanted column's place when it was bound, and now.
  std::vector<std::pair<int, int>> fields_;

  std::vector<Batch> waiting_;
  int64_t rows_ = 0;
  int64_t bytes_ = 0;
  int64_t rows_at_once_ = kMaxBatchRows;
};

class DimensionUpdater final : public Operator {
 public:
  DimensionUpdater(Spec spec, std::string table)
      : Operator({.shape = Shape::kOneTask,
                  .output = spec.appender.output(),
                  .rejected = spec.layout.input,
                  .uses_order = true,
                  .waits = true,
                  .pinned = true,
                  .writes = true,
                  .table = std::move(table)}),
        spec_(std::move(spec)) {}

  std::vector<ColumnSet> Prune(const Demand& demand) override {
    const Layout& layout = spec_.layout;
    ColumnSet needed(layout.input->num_fields());
    spec_.wanted.resize(layout.table().columns.size());
    spec_.appender.Prune(demand, needed, spec_.wanted);
    for (const Part& part : layout.parts) {
      if (part.input >= 0) needed[part.input] = true;
    }
    for (int column : {layout.date, layout.start}) {
      if (column >= 0) needed[column] = true;
    }
    return {needed};
  }

  Result<std::unique_ptr<Transform>> Start(const Step& /*step*/, Context& context) const override {
    ARROW_ASSIGN_OR_RAISE(auto table, LockedTable::Open(spec_.layout, context));
    auto updating = std::make_unique<Updating>(spec_, std::move(table), context);
    ARROW_RETURN_NOT_OK(updating->FindFields());
    return updating;
  }

 private:
  Spec spec_;
};

}  // namespace

Result<OperatorPtr> BindUpdater(Layout layout, KeyAppender appender) {
  ARROW_ASSIGN_OR_RAISE(std::string table, layout.table().Encode());
  return std::make_unique<DimensionUpdater>(Spec{std::move(layout), std::move(appender)},
                                            std::move(table));
}

}  // namespace tenon::dimension
