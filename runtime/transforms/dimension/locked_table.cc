#include "runtime/transforms/dimension/locked_table.h"

#include <arrow/type.h>

#include <algorithm>
#include <string>
#include <utility>

#include "runtime/base/names.h"
#include "runtime/base/text.h"
#include "runtime/connectors/sql/stored_form.h"
#include "runtime/keys/join_table.h"
#include "runtime/values/calendar.h"
#include "runtime/values/cast.h"
#include "runtime/values/columns.h"
#include "runtime/values/numeric.h"
#include "runtime/values/parse.h"
#include "runtime/values/types.h"

namespace tenon::dimension {
namespace {

using sql::Dialect;

/// Up to this many new rows, it hardly matters whether PostgreSQL scans or uses an index.
constexpr int64_t kRowsWorthAnalyzing = 250'000;

sql::NewTable NewTableOf(const Layout& layout) {
  sql::NewTable table{.primary_key = {0}};
  for (const Part& part : layout.parts) {
    const auto place = static_cast<int>(table.fields.size());
    if (part.role == Role::kKey) table.index.push_back(place);
    // An input column may give each version of a key the same surrogate key.
    if (part.role == Role::kVersion && layout.parts.front().input >= 0) {
      table.primary_key.push_back(place);
    }
    table.fields.push_back(part.field);
  }
  return table;
}

/// The columns that a batch has, and their places.
std::pair<std::vector<int>, Batch> Present(const Batch& rows) {
  std::pair<std::vector<int>, Batch> present{{}, {.rows = rows.rows}};
  for (int column = 0; column < std::ssize(rows.columns); ++column) {
    if (!rows.columns[column]) continue;
    present.first.push_back(column);
    present.second.columns.push_back(rows.columns[column]);
  }
  return present;
}

Status CheckDigits(const Column& values, const sql::SqlColumn& column) {
  ARROW_ASSIGN_OR_RAISE(const auto datums, sql::Datums::Of(values, sql::Datums::Forms::kText));
  for (int64_t row = 0; row < values->length(); ++row) {
    const std::string_view text = datums[row].text;
    const std::string_view digits =
        text.substr(std::min(text.find_first_of("123456789"), text.size()));
    if (std::ranges::count_if(digits, IsAsciiDigit) <= Numeric::kDigits) continue;
    return Status::Invalid("column ", Quote(column.name), ": ", Quote(text), " has over ",
                           Numeric::kDigits, " digits; round it, or give the column a scale");
  }
  return Status::OK();
}

}  // namespace

Result<std::unique_ptr<LockedTable>> LockedTable::Open(const Layout& bound, Context& context) {
  const v1::DimensionLookup& options = bound.dimension.options;
  ARROW_ASSIGN_OR_RAISE(auto writer, sql::TableWriter::Open(context, options.connection(),
                                                            options.table(), NewTableOf(bound),
                                                            sql::TableWriter::Sharing::kExclusive));
  sql::Table table = writer->table();
  ColumnSet used(table.columns.size());
  const auto use = [&](const std::string& name) {
    if (const Result<int> column = table.Find(name); column.ok()) used[*column] = true;
  };
  for (const Part& part : bound.parts) use(part.name);
  for (const v1::LookupField& field : options.fields()) use(field.name());
  ARROW_RETURN_NOT_OK(writer->database().SurveyTable(table, used, /*doubted=*/true));
  std::vector<std::string> warned_already;
  ARROW_ASSIGN_OR_RAISE(
      Layout layout, Layout::Bind(bound.dimension, bound.input, std::move(table), warned_already));
  auto locked = std::make_unique<LockedTable>(std::move(writer), std::move(layout), context);
  if (options.unknown_row()) ARROW_RETURN_NOT_OK(locked->AddUnknownRow());
  return locked;
}

LockedTable::LockedTable(std::unique_ptr<sql::TableWriter> writer, Layout layout, Context& context)
    : writer_(std::move(writer)),
      layout_(std::move(layout)),
      context_(context),
      keys_(layout_, *writer_) {}

Time LockedTable::Floor(Time time) const {
  if (!layout_.dimension.versioned() || time < kNoStart + kMicrosPerDay) return time;
  const auto tick = [&](Role role) {
    const sql::SqlColumn& column = layout_.table().columns[layout_.ColumnOf(role)];
    return KindOf(*column.type) == Kind::kDate ? kMicrosPerDay : column.tick;
  };
  return time - FloorRemainder(time, std::max(tick(Role::kFrom), tick(Role::kTo)));
}

Status LockedTable::AddUnknownRow() {
  const int surrogate = layout_.ColumnOf(Role::kSurrogate);
  ARROW_ASSIGN_OR_RAISE(const Column key, ParseValue(layout_.unknown_key, TypeOf(surrogate)));
  ARROW_ASSIGN_OR_RAISE(Batch row,
                        FetchBySurrogate(key, ColumnSet(layout_.table().columns.size())));
  if (row.columns[surrogate]->IsValid(0)) return Status::OK();
  row.columns[surrogate] = key;
  if (const int version = layout_.ColumnOf(Role::kVersion); version >= 0) {
    ARROW_ASSIGN_OR_RAISE(row.columns[version], ParseValue("1", TypeOf(version)));
  }
  Status added = Insert(row);
  if (!added.IsInvalid()) return added;
  return Status::Invalid("the unknown row, with key ", layout_.unknown_key,
                         ", cannot be added: ", added.message(),
                         "; add it yourself, or set 'unknown_row: false'");
}

Result<Column> LockedTable::AsStored(int column, const Column& values) {
  const sql::SqlColumn& described = layout_.table().columns[column];
  ARROW_ASSIGN_OR_RAISE(const Column conformed, writer_->Conform(column, values));
  Result<Column> cast = Cast(conformed, described.type);
  if (cast.ok() && IsNumeric(*described.type))
    ARROW_RETURN_NOT_OK(CheckDigits(conformed, described));
  ARROW_RETURN_NOT_OK(Prefix("column " + Quote(described.name), cast.status()));
  ARROW_ASSIGN_OR_RAISE(const Column rounded, sql::Rounded(described, *cast));
  return sql::Respelt(writer_->database(), layout_.table(), described, rounded);
}

Status LockedTable::FetchAll(const ColumnSet& columns, const sql::RowSink& take) {
  sql::KeyQuery query = layout_.query;
  query.columns = columns;
  ++context_.counters.queries;
  ARROW_ASSIGN_OR_RAISE(const auto cursor, sql::FetchTable(writer_->database(), query));
  return cursor->ForEach([&](Batch rows) { return take(sql::Spread(std::move(rows), columns)); });
}

Status LockedTable::Fetch(const sql::DistinctKeys& keys, const ColumnSet& columns,
                          const sql::RowSink& take) {
  sql::KeyQuery query = layout_.query;
  for (size_t i = 0; i < columns.size(); ++i) query.columns[i] = query.columns[i] || columns[i];
  return sql::FetchCandidates(writer_->database(), query, keys, context_, take);
}

Result<Batch> LockedTable::FetchBySurrogate(const Column& keys, ColumnSet columns) {
  const int surrogate = layout_.ColumnOf(Role::kSurrogate);
  columns[surrogate] = true;
  ARROW_ASSIGN_OR_RAISE(const BoundKeys bound,
                        BindKeys({{"lookup", layout_.table().schema(), {surrogate}}}, false));
  const KeySpec& spec = bound.sides.front();
  Batch rows{keys->length(), std::vector<Column>(columns.size())};
  rows.columns[surrogate] = keys;
  ARROW_ASSIGN_OR_RAISE(const sql::DistinctKeys distinct, sql::DistinctKeys::Of(spec, rows));
  Coalescer fetched;
  ARROW_RETURN_NOT_OK(
      sql::FetchCandidates(writer_->database(), {layout_.table(), columns, spec, spec}, distinct,
                           context_, [&](Batch more) { return fetched.Add(std::move(more)); }));
  ARROW_ASSIGN_OR_RAISE(std::vector<Batch> batches, fetched.Take());
  ARROW_ASSIGN_OR_RAISE(const JoinTable table, JoinTable::Build(std::move(batches), spec,
                                                                JoinTable::Order::kFirstToLast, 1));
  ARROW_ASSIGN_OR_RAISE(const Keys encoded, Keys::Encode(spec, rows));
  std::vector<RowId> found;
  table.Find(encoded, found);
  for (int column = 0; column < std::ssize(columns); ++column) {
    if (!columns[column]) continue;
    ARROW_ASSIGN_OR_RAISE(rows.columns[column], table.rows().Gather(column, TypeOf(column), found));
  }
  return rows;
}

Result<Column> LockedTable::DrawKeys(int64_t count) {
  ARROW_ASSIGN_OR_RAISE(const Column keys, keys_.Draw(count));
  return AsStored(layout_.ColumnOf(Role::kSurrogate), keys);
}

Status LockedTable::Insert(const Batch& rows) {
  auto [columns, values] = Present(rows);
  ARROW_RETURN_NOT_OK(writer_->Insert(columns, std::move(values)));
  inserted_ += rows.rows;
  sql::Database& database = writer_->database();
  if (database.dialect() != Dialect::kPostgres || !writer_->table().plain ||
      inserted_ < std::max(kRowsWorthAnalyzing, 8 * analyzed_at_)) {
    return Status::OK();
  }
  // Nothing else can see these rows to count them, and with no counts each query reads them all.
  analyzed_at_ = inserted_;
  ColumnSet searched(layout_.table().columns.size());
  MarkKeys(layout_.query.table_key, searched);
  return database.Run("ANALYZE " + database.Name(writer_->table().name) + " (" +
                      database.Names(writer_->table().Pick(searched)) + ")");
}

Status LockedTable::Update(Batch rows) {
  const int surrogate = layout_.ColumnOf(Role::kSurrogate);
  const int version = layout_.ColumnOf(Role::kVersion);
  const Column key = std::exchange(rows.columns[surrogate], nullptr);
  const Column number = version < 0 ? nullptr : std::exchange(rows.columns[version], nullptr);
  auto [columns, values] = Present(rows);
  if (columns.empty()) return Status::OK();
  values.columns.push_back(key);
  if (layout_.parts.front().input < 0 || !layout_.dimension.versioned()) {
    return writer_->Update(std::move(columns), surrogate, std::move(values));
  }

  sql::Database& database = writer_->database();
  const size_t count = columns.size();
  columns.push_back(surrogate);
  if (number) {
    columns.push_back(version);
    values.columns.push_back(number);
  }
  const sql::SqlColumns named = writer_->table().Pick(columns);
  const auto equals = [&](size_t i) { return database.Name(named[i].name) + " = ?"; };
  sql::Statement statement{"UPDATE " + database.Name(writer_->table().name) + " SET " +
                           sql::ListOf(count, equals) + " WHERE " + equals(count) +
                           (number ? " AND " + equals(count + 1) : "")};
  ARROW_ASSIGN_OR_RAISE(statement.parameters, writer_->Conform(columns, std::move(values)));
  ++context_.counters.queries;
  ARROW_ASSIGN_OR_RAISE(const int64_t changed, database.Execute(statement));
  if (changed <= rows.rows) return Status::OK();
  return Status::Invalid("several rows of table ", layout_.table().name.Shown(), " have the same ",
                         Quote(named[count].name), number ? " and version" : "",
                         ", so one cannot be changed alone; give each its own key in ",
                         Quote(layout_.input->field(layout_.parts.front().input)->name()),
                         number ? "" : ", or add 'version'");
}

}  // namespace tenon::dimension
