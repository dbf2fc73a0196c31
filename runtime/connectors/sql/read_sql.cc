#include "runtime/connectors/sql/read_sql.h"

#include <arrow/type.h>
#include <optional>

#include <algorithm>
#include <utility>

#include "runtime/base/names.h"
#include "runtime/connectors/sql/incremental.h"
#include "runtime/connectors/sql/narrowing.h"
#include "runtime/connectors/sql/transaction.h"
#include "runtime/operator/sifting.h"
#include "runtime/values/parse.h"
#include "runtime/values/types.h"
#include "tenon/v1/databases.pb.h"
#include "tenon/v1/discovery.pb.h"

namespace tenon {
namespace sql {
namespace {

constexpr int kFewestPartitions = 4;
constexpr int kMostPartitions = 16;

class CursorReader final : public Reader {
 public:
  CursorReader(Lease database, std::unique_ptr<Cursor> cursor, ColumnSet columns)
      : database_(std::move(database)), cursor_(std::move(cursor)), columns_(std::move(columns)) {}

  Result<bool> Read(Output& out) override {
    ARROW_ASSIGN_OR_RAISE(Batch batch, cursor_->Next());
    if (batch.rows == 0) return false;
    ARROW_RETURN_NOT_OK(out.Emit(Spread(std::move(batch), columns_)));
    return true;
  }

 private:
  const Lease database_;
  const std::unique_ptr<Cursor> cursor_;
  const ColumnSet columns_;
};

class SiftedReader final : public Reader {
 public:
  SiftedReader(std::unique_ptr<Reader> rows, Context& context)
      : rows_(std::move(rows)), sieve_(*context.sieve), counters_(context.counters) {}

  Result<bool> Read(Output& out) override {
    Sifting sifted(sieve_, counters_, out);
    return rows_->Read(sifted);
  }

 private:
  const std::unique_ptr<Reader> rows_;
  Sieve sieve_;
  Counters& counters_;
};

/// What follows FROM.
Result<std::string> SourceOf(const Database& database, const v1::ReadSql& options,
                             const Table& table) {
  if (options.sql().empty()) return database.Name(table.name);
  ARROW_ASSIGN_OR_RAISE(const std::string query, OneStatement(database.dialect(), options.sql()));
  const std::vector<std::string> names = table.schema()->field_names();
  return "(" + query + ") AS q(" +
         ListOf(names.size(), [&](size_t i) { return database.Name(names[i]); }) + ")";
}

/// Cuts the rows into ranges of a column. A split is the snapshot's name, a blank and a condition.
Status AddPartitions(const v1::ReadSql& options, const Table& table, int column, Context& context,
                     v1::Discovery& discovery) {
  ARROW_ASSIGN_OR_RAISE(std::shared_ptr<Database> database,
                        Connect(context.job, options.connection(), false));
  ARROW_RETURN_NOT_OK(database->BeginSnapshot(""));
  ARROW_RETURN_NOT_OK(database->Ask("SELECT pg_advisory_xact_lock_shared(hashtextextended(?, 0))",
                                    0, {SnapshotToken(context.job)}));
  ARROW_ASSIGN_OR_RAISE(const std::string source, SourceOf(*database, options, table));
  const std::string name = database->Name(table.schema()->field(column)->name());
  database->Watch([&context] { return context.cancelled.load(); });
  ARROW_ASSIGN_OR_RAISE(const auto found,
                        database->Ask("SELECT pg_export_snapshot(), min(" + name + ")::text, max(" +
                                          name + ")::text FROM " + source,
                                      3));
  database->Watch(nullptr);
  const std::string& snapshot = found[0][0];
  // The snapshot lasts as long as the transaction that exported it.
  static constexpr SharedKey<Database> kSnapshots{Lifetime::kRun};
  context.job.shared.Get(kSnapshots, options.connection() + snapshot, [&] { return database; });

  const Int128 low = ParseInteger(found[0][1]).value_or(0);
  const Int128 width = ParseInteger(found[0][2]).value_or(0) - low + 1;
  const auto count = static_cast<int>(std::min<Int128>(
      width, std::clamp(2 * context.threads(), kFewestPartitions, kMostPartitions)));
  const auto bound = [&](const char* comparison, int i) {
    return name + comparison + std::to_string(static_cast<int64_t>(low + width * i / count));
  };
  for (int i = 0; i < count; ++i) {
    std::string split = snapshot + " " + (i == 0 ? "true" : bound(" >= ", i));
    split += i + 1 < count ? " AND " + bound(" < ", i + 1) : " OR " + name + " IS NULL";
    discovery.add_splits()->set_detail(std::move(split));
  }
  return Status::OK();
}

class ReadSql final : public Operator {
 public:
  ReadSql(v1::ReadSql options, Table table, std::optional<Increment> increment)
      : Operator({.shape = Shape::kSource,
                  .output = table.schema(),
                  .waits = true,
                  .repeatable = false,
                  .pinned = increment.has_value(),
                  .writes = increment.has_value(),
                  .sifts = options.sql().empty() && !increment}),
        options_(std::move(options)),
        table_(std::move(table)),
        increment_(std::move(increment)),
        columns_(table_.columns.size(), true) {}

  std::vector<ColumnSet> Prune(const Demand& demand) override {
    // A query runs as it is written, and a watermark tells rows apart by all their columns.
    if (options_.sql().empty() && !increment_) columns_ = demand.columns;
    // With no columns to fetch there would be no rows to count.
    if (std::ranges::count(columns_, true) == 0) columns_[0] = true;
    return {};
  }

  Result<std::unique_ptr<Reader>> Scan(std::string_view split, Context& context) const override {
    ARROW_ASSIGN_OR_RAISE(const Table table, AsCreated(context, options_.connection(), table_));
    const auto open = [&](const Increment::Condition& condition) {
      return ReadCursor(
          context, options_.connection(), columns_,
          [&](Database& database) -> Result<std::unique_ptr<Cursor>> {
            Statement query{.sql = condition ? condition(database) : ""};
            if (context.sieve) {
              ARROW_ASSIGN_OR_RAISE(query, Narrowing(database, table, *context.sieve));
              context.counters.Count(Effect::kNarrowedQueries, query.sql.empty() ? 0 : 1);
            }
            ARROW_ASSIGN_OR_RAISE(query.sql, split.empty() ? Whole(database, table, query.sql)
                                                           : Partition(database, split, query.sql));
            return database.Query(query, table.Pick(columns_));
          });
    };
    ARROW_ASSIGN_OR_RAISE(auto rows, increment_ ? increment_->Read(open, context) : open(nullptr));
    if (!context.sieve) return rows;
    return std::make_unique<SiftedReader>(std::move(rows), context);
  }

 private:
  Result<std::string> Whole(const Database& database, const Table& table,
                            const std::string& condition) const {
    const std::string where = condition.empty() ? "" : " WHERE " + condition;
    if (options_.sql().empty())
      return database.Select(table.Pick(columns_), database.Name(table.name)) + where;
    ARROW_ASSIGN_OR_RAISE(const std::string query,
                          OneStatement(database.dialect(), options_.sql()));
    return database.Readable(where.empty() ? query : "SELECT * FROM (" + query + ") AS q" + where,
                             table.columns);
  }

  /// Also enters the snapshot, unless it is in the job's transaction.
  Result<std::string> Partition(Database& database, std::string_view split,
                                const std::string& condition) const {
    const size_t blank = split.find(' ');
    const Status entered = database.idle()
                               ? database.BeginSnapshot(std::string(split.substr(0, blank)))
                               : Status::OK();
    // It goes with the worker that exported it.
    if (entered.IsInvalid()) return StartOver(entered.message());
    ARROW_RETURN_NOT_OK(entered);
    Table renamed = table_;
    for (int i = 0; i < std::ssize(renamed.columns); ++i)
      renamed.columns[i].name = traits().output->field(i)->name();
    ARROW_ASSIGN_OR_RAISE(const std::string source, SourceOf(database, options_, table_));
    return database.Select(renamed.Pick(columns_), source) + " WHERE (" +
           std::string(split.substr(blank + 1)) + (condition.empty() ? ")" : ") AND " + condition);
  }

  const v1::ReadSql options_;
  const Table table_;
  const std::optional<Increment> increment_;
  ColumnSet columns_;
};

Result<Table> DescribeSource(const v1::ReadSql& options, bool survey, Context& context) {
  if (!options.overlap().empty() && options.incremental().empty()) {
    return Status::Invalid("'overlap' belongs to 'incremental'; add that, or drop it");
  }
  if (options.table().empty() == options.sql().empty()) {
    return Status::Invalid("it needs either 'table' or 'sql'; give one of them");
  }
  if (options.sql().empty())
    return DescribeTable(context, options.connection(), options.table(), {}, survey,
                         /*may_be_absent=*/true);
  ARROW_ASSIGN_OR_RAISE(const Lease database, Lease::Take(context, options.connection()));
  ARROW_ASSIGN_OR_RAISE(const std::string query, OneStatement(database->dialect(), options.sql()));
  ARROW_ASSIGN_OR_RAISE(Table table, DescribeResult(*database, query, false));
  ARROW_RETURN_NOT_OK(database->Survey(query, table.columns, survey));
  return table;
}

}  // namespace

Result<std::unique_ptr<Reader>> ReadCursor(
    Context& context, const std::string& connection, ColumnSet columns,
    const std::function<Result<std::unique_ptr<Cursor>>(Database&)>& open) {
  ARROW_ASSIGN_OR_RAISE(Lease database, Lease::Take(context, connection));
  ARROW_ASSIGN_OR_RAISE(std::unique_ptr<Cursor> cursor, open(*database));
  ++context.counters.queries;
  return std::make_unique<CursorReader>(std::move(database), std::move(cursor), std::move(columns));
}

Result<Table> DescribeResult(Database& database, const std::string& query, bool markers) {
  ARROW_ASSIGN_OR_RAISE(SqlColumns columns, database.DescribeQuery(query, markers));
  if (columns.empty())
    return Status::Invalid("'sql' is not a query; give a SELECT, and write with write_sql");
  return Table{.exists = true, .columns = std::move(columns), .dialect = database.dialect()};
}

}  // namespace sql

Result<v1::Discovery> DiscoverReadSql(const v1::ReadSql& options, bool survey, Context& context) {
  ARROW_ASSIGN_OR_RAISE(const sql::Table table, sql::DescribeSource(options, survey, context));
  if (table.exists && table.columns.empty()) {
    return Status::Invalid("table ", table.name.Shown(), " has no columns; name another");
  }
  ARROW_ASSIGN_OR_RAISE(v1::Discovery discovery, sql::DiscoveryOf(table, v1::TableUse::KIND_READ,
                                                                  context, options.connection()));
  if (table.exists && options.sql().empty() && options.incremental().empty()) {
    ARROW_ASSIGN_OR_RAISE(const sql::Lease database,
                          sql::Lease::Take(context, options.connection()));
    discovery.set_estimated_rows(sql::EstimateRows(*database, table));
  }
  if (table.exists && !options.partition_column().empty()) {
    ARROW_ASSIGN_OR_RAISE(const int column,
                          FindColumn(*table.schema(), options.partition_column()));
    const arrow::DataType& type = *table.columns[column].type;
    if (KindOf(type) != Kind::kInteger && KindOf(type) != Kind::kNull) {
      return Status::Invalid("partition_column ", Quote(options.partition_column()), " is ",
                             TypeName(type), "; choose an integer column");
    }
    ARROW_ASSIGN_OR_RAISE(const sql::Target target,
                          sql::FindTarget(context.job, options.connection()));
    if (target.dialect == sql::Dialect::kPostgres && options.incremental().empty()) {
      ARROW_RETURN_NOT_OK(sql::AddPartitions(options, table, column, context, discovery));
      return discovery;
    }
    discovery.add_notes(options.incremental().empty()
                            ? "one reader: only PostgreSQL shares a snapshot between connections"
                            : "one reader, which keeps the watermark");
  }
  discovery.add_splits();
  return discovery;
}

Result<OperatorPtr> BindReadSql(const v1::ReadSql& options, Binding& binding) {
  ARROW_ASSIGN_OR_RAISE(sql::Table table, sql::Table::Decode(binding.discovery().detail()));
  std::optional<sql::Increment> increment;
  if (!options.incremental().empty()) {
    ARROW_ASSIGN_OR_RAISE(increment, sql::Increment::Bind(options, table, binding));
  }
  return std::make_unique<sql::ReadSql>(options, std::move(table), std::move(increment));
}

Status SettleReadSql(const v1::ReadSql& /*options*/, bool publish,
                     std::span<const std::string> staged, Context& context) {
  return sql::WatermarkStore::Settle(publish, staged, context);
}

}  // namespace tenon
