#include "runtime/connectors/sql/load.h"

#include <arrow/array/array_base.h>
#include <arrow/type.h>

#include <algorithm>
#include <map>
#include <set>

#include "runtime/base/names.h"
#include "runtime/batch/gather.h"
#include "runtime/connectors/sql/upsert.h"
#include "runtime/memory/spill.h"
#include "runtime/values/columns.h"
#include "runtime/values/format.h"

namespace tenon::sql {
namespace {

using Options = v1::WriteSql;

/// Rows are written so many at a time, under one savepoint. Past 64 savepoints in a transaction,
/// all of a PostgreSQL server's queries slow down.
constexpr int64_t kBytesAtOnce = 32 << 20;
constexpr size_t kColumnsShown = 4;

/// The conditions whose rows the job has deleted from a table. Deleting them again would take its
/// own.
struct Cleared {
  std::set<std::string> conditions;
};

class Load final : public Transform {
 public:
  Load(const LoadSpec& spec, std::unique_ptr<TableWriter> writer, Context& context)
      : spec_(spec),
        writer_(std::move(writer)),
        context_(context),
        memory_(context.memory()),
        input_(std::make_shared<SpillFile>(context.spill())),
        must_clear_(spec.Is(Options::MODE_REPLACE)) {}

  Status Open() {
    ARROW_ASSIGN_OR_RAISE(columns_, MatchColumns(writer_->table(), spec_.layout.fields));
    if (!spec_.options.keep_if_empty()) ARROW_RETURN_NOT_OK(Clear());
    if (!spec_.Is(Options::MODE_UPSERT)) return Status::OK();
    return Upsert::Open(writer_->database(), writer_->table(), columns_, spec_.layout.unique_key,
                        spec_.insert_only, Upsert::Use::kOnce)
        .Value(&upsert_);
  }

  Status Push(Batch batch, Output& /*out*/) override {
    ARROW_RETURN_NOT_OK(Clear());
    if (spec_.rejects) ARROW_RETURN_NOT_OK(input_.Append(batch));
    ARROW_RETURN_NOT_OK(waiting_.Add(std::move(batch)));
    const bool has_room = waiting_.bytes() < kBytesAtOnce && memory_.TryResize(waiting_.bytes());
    return has_room ? Status::OK() : Flush();
  }

  Status Finish(Output& out) override {
    ARROW_RETURN_NOT_OK(Flush());
    if (upsert_) {
      writer_->database();  // It renews the watch on the task.
      const auto refuse = [&](int64_t place, const Status& why) {
        return Refuse(place, why, [&] { return upsert_->RowAt(place); });
      };
      ARROW_ASSIGN_OR_RAISE(const int64_t deleted, upsert_->Apply(context_.counters, refuse));
      ARROW_RETURN_NOT_OK(CheckDeleted(spec_.options.table(), deleted, spec_.max_deleted()));
    }
    return refusals_.empty() ? Status::OK() : EmitRefused(out);
  }

 private:
  Status Flush() {
    ARROW_ASSIGN_OR_RAISE(const std::vector<Batch> batches, waiting_.Take());
    const int64_t start = rows_;
    for (const Batch& batch : batches) rows_ += batch.rows;
    if (rows_ == start) return Status::OK();
    // Calls `use` with the part of each batch that lies in a range, and its first place.
    const auto each_part = [&](int64_t first, int64_t count, const auto& use) {
      int64_t place = start;
      for (const Batch& batch : batches) {
        const int64_t from = std::max(first, place);
        const int64_t end = std::min(first + count, place + batch.rows);
        if (from < end) ARROW_RETURN_NOT_OK(use(batch.Slice(from - place, end - from), from));
        place += batch.rows;
      }
      return Status::OK();
    };
    const auto write = [&](int64_t first, int64_t count) {
      ARROW_RETURN_NOT_OK(each_part(first, count, std::bind_front(&Load::Write, this)));
      if (!upsert_) context_.counters.Count(Effect::kInserted, count);
      return Status::OK();
    };
    const auto refuse = [&](int64_t place, const Status& why) {
      return each_part(place, 1, [&](const Batch& row, int64_t) {
        return Refuse(place, Explained(why, row), [&]() -> Result<Batch> { return Written(row); });
      });
    };
    ARROW_RETURN_NOT_OK(Sift(writer_->database(), start, rows_ - start, write, refuse));
    memory_.Resize(0);
    return Status::OK();
  }

  Batch Written(const Batch& rows) const {
    Batch written{.rows = rows.rows};
    for (const int column : spec_.written) written.columns.push_back(rows.columns[column]);
    return written;
  }

  Status Write(const Batch& rows, int64_t first) {
    if (!upsert_) return writer_->Insert(columns_, Written(rows));
    ARROW_ASSIGN_OR_RAISE(
        const auto actions,
        Upsert::ActionsOf(spec_.flag < 0 ? nullptr : rows.columns[spec_.flag], rows.rows));
    return upsert_->Add(Written(rows), actions, first);
  }

  /// PostgreSQL names no column for a text that is not of its type, so each such one is tried.
  Status Explained(const Status& why, const Batch& row) {
    Database& database = writer_->database();
    for (size_t i = 0; i < columns_.size() && database.dialect() == Dialect::kPostgres; ++i) {
      const SqlColumn& column = writer_->table().columns[columns_[i]];
      const Result<Column> value = database.Conform(row.columns[spec_.written[i]], column);
      if (column.form != SqlColumn::Form::kAskServer || !value.ok()) continue;
      const Status alone =
          database.Try([&] { return database.Respell(writer_->table(), column, *value).status(); });
      if (alone.message() == why.message()) return Prefix("column " + Quote(column.name), why);
    }
    return why;
  }

  Status Refuse(int64_t place, const Status& why, const std::function<Result<Batch>()>& find) {
    if (spec_.rejects) {
      refusals_.emplace(place, why.message());
      return Status::OK();
    }
    ARROW_ASSIGN_OR_RAISE(const Batch row, find());
    std::vector<int> shown = spec_.layout.unique_key;
    for (int i = 0; i < std::ssize(row.columns) && shown.size() < kColumnsShown; ++i) {
      if (std::ranges::count(shown, i) == 0) shown.push_back(i);
    }
    const auto value = [&](size_t i) {
      return spec_.layout.fields[shown[i]]->name() + " = " +
             DescribeValue(*row.columns[shown[i]], 0);
    };
    return Status::Invalid("table ", writer_->table().name.Shown(), " refuses row ", place + 1,
                           " (", ListOf(shown.size(), value), "): ", why.message(),
                           "; to go on without such rows, read the .rejected output");
  }

  Status EmitRefused(Output& out) const {
    auto next = refusals_.begin();
    int64_t place = 0;
    return input_.ForEach([&](const Batch& batch) -> Status {
      std::vector<uint32_t> rows;
      std::vector<const std::string*> reasons;
      for (; next != refusals_.end() && next->first < place + batch.rows; ++next) {
        rows.push_back(next->first - place);
        reasons.push_back(&next->second);
      }
      place += batch.rows;
      ARROW_ASSIGN_OR_RAISE(Batch refused, Take(batch, rows));
      ARROW_ASSIGN_OR_RAISE(
          refused.columns.emplace_back(),
          MakeTextColumn(arrow::utf8(), Validity(refused.rows),
                         [&](int64_t row, std::string& text) { text += *reasons[row]; }));
      return out.Emit(kRejectedPort, std::move(refused));
    });
  }

  Status Clear() {
    if (!std::exchange(must_clear_, false)) return Status::OK();
    static constexpr SharedKey<Cleared> kCleared{Lifetime::kRun};
    std::set<std::string>& cleared =
        context_.job.shared.Get(kCleared, writer_->Identity())->conditions;
    ARROW_RETURN_NOT_OK(writer_->ResolveNames());
    Database& database = writer_->database();
    std::string where;
    if (!spec_.options.replace_where().empty()) {
      ARROW_ASSIGN_OR_RAISE(const std::string condition,
                            OneStatement(database.dialect(), spec_.options.replace_where()));
      where = "(" + condition + ")";
    }
    if (cleared.contains(where)) return Status::OK();
    const std::string rows =
        " FROM " + database.Name(writer_->table().name) + (where.empty() ? "" : " WHERE " + where);
    for (const std::string& other : cleared) {
      if (context_.turn.sees_writes || where.empty() || other.empty()) continue;
      ARROW_ASSIGN_OR_RAISE(const auto own, database.AskList(std::string("SELECT 'x'")
                                                                 .append(rows)
                                                                 .append(" AND ")
                                                                 .append(other)
                                                                 .append(" LIMIT 1")));
      if (own.empty()) continue;
      return Status::Invalid(
          "its replace_where would delete rows that another write_sql of the job has ",
          "just written; keep the conditions apart, or choose an order with 'after'");
    }
    cleared.insert(where);
    ARROW_ASSIGN_OR_RAISE(const int64_t deleted, database.Execute({.sql = "DELETE" + rows}));
    context_.counters.Count(Effect::kDeleted, deleted);
    return CheckDeleted(spec_.options.table(), deleted, spec_.max_deleted());
  }

  const LoadSpec& spec_;
  const std::unique_ptr<TableWriter> writer_;
  Context& context_;
  std::vector<int> columns_;
  std::unique_ptr<Upsert> upsert_;
  Coalescer waiting_;
  Reservation memory_;
  int64_t rows_ = 0;

  /// For the rejected output: every row, and the reasons by place.
  SpilledRows input_;
  std::map<int64_t, std::string> refusals_;
  bool must_clear_;
};

}  // namespace

Result<std::unique_ptr<Transform>> StartLoad(const LoadSpec& spec, const std::string& table,
                                             Context& context) {
  using enum TableWriter::Sharing;
  const bool deletes = spec.Is(Options::MODE_REPLACE) || spec.Is(Options::MODE_UPSERT);
  ARROW_ASSIGN_OR_RAISE(auto writer, TableWriter::Open(context, spec.options.connection(), table,
                                                       spec.creates() ? spec.layout : NewTable(),
                                                       deletes ? kExclusive : kShared));
  auto load = std::make_unique<Load>(spec, std::move(writer), context);
  ARROW_RETURN_NOT_OK(load->Open());
  return load;
}

}  // namespace tenon::sql
