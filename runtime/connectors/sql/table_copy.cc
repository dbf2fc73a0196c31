#include "runtime/connectors/sql/table_copy.h"

#include <arrow/type.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>
#include <utility>

#include "runtime/base/names.h"
#include "runtime/base/random.h"
#include "runtime/connectors/sql/net_changes.h"
#include "runtime/sort/sorter.h"
#include "runtime/values/columns.h"
#include "runtime/values/parse.h"
#include "runtime/values/types.h"

namespace tenon::sql {
namespace {

using Text = std::string_view;

constexpr size_t kKeysShown = 5;

/// Where a row comes from. It is read as a digit.
enum RowSide : int64_t { kOfResult, kInScope, kOutOfScope };

/// The table's columns that are compared, the keys first.
SqlColumns Compared(const ServedTable& served) {
  const ChangeTarget& target = served.target();
  std::vector<int> places = target.layout.unique_key;
  for (int i = 0; i < std::ssize(served.columns()); ++i) {
    if (std::ranges::count(places, i) + std::ranges::count(target.insert_only, i) == 0) {
      places.push_back(i);
    }
  }
  for (int& place : places) place = served.columns()[place];
  return served.table().Pick(places);
}

/// SQL for a value as the database prints it, with every digit.
std::string Printed(const Database& database, const SqlColumn& column) {
  const std::string name = database.Name(column.name);
  if (database.dialect() == Dialect::kPostgres) return name + "::text";
  if (database.dialect() == Dialect::kSqlite) {
    return "CASE WHEN typeof(" + name + ") IN ('text', 'null') THEN " + name + " ELSE quote(" +
           name + ") END";
  }
  const bool narrow = column.form == SqlColumn::Form::kSinglePrecision;
  return "CAST(" + name + (narrow ? " + 0e0" : "") + " AS BINARY)";
}

/// Starts a query that ReadDigests can read. `side` is SQL for a RowSide.
std::string SelectPrinted(const ServedTable& served, const std::string& side) {
  const SqlColumns columns = Compared(served);
  const auto printed = [&](size_t i) { return Printed(served.database(), columns[i]); };
  return "SELECT " + side + ", " + ListOf(columns.size(), printed) + " FROM ";
}

std::string Digit(RowSide side) { return "'" + std::to_string(side) + "'"; }

/// Each value gets its length in front, and NULL is a dash.
void AppendValue(const arrow::Array& column, int64_t row, std::string& out) {
  const Text text = Values<Text>(column)[row];
  out += column.IsNull(row) ? "-" : std::to_string(text.size()).append(":").append(text);
}

/// Takes the next value of those.
std::optional<Text> TakeValue(Text& values) {
  const size_t colon = values.starts_with('-') ? 0 : values.find(':');
  const size_t size = ParseInteger(values.substr(0, colon)).value_or(0);
  const Text value = values.substr(colon + 1, size);
  values.remove_prefix(colon + 1 + size);
  return colon == 0 ? std::nullopt : std::optional(value);
}

/// Gives rows of a key, a RowSide and a digest.
Status ReadDigests(const ServedTable& served, const std::string& query, const TakeChanges& take) {
  const size_t width = 1 + Compared(served).size();
  const size_t keys_end = 1 + served.target().layout.unique_key.size();
  ARROW_ASSIGN_OR_RAISE(
      const auto cursor,
      served.database().Query({.sql = query}, SqlColumns(width, {.type = arrow::binary()})));
  return cursor->ForEach([&](const Batch& rows) -> Status {
    std::string values;
    const auto key = [&](int64_t row, std::string& out) {
      for (size_t i = 1; i < keys_end; ++i) AppendValue(*rows.columns[i], row, out);
    };
    const auto side = [&](int64_t row) -> int64_t {
      return Values<Text>(*rows.columns[0])[row].front() - '0';
    };
    const auto digest = [&](int64_t row) {
      values.clear();
      for (size_t i = keys_end; i < width; ++i) AppendValue(*rows.columns[i], row, values);
      return static_cast<int64_t>(XXH3_64bits(values.data(), values.size()));
    };
    const Validity all(rows.rows);
    Batch digests{rows.rows, std::vector<Column>(3)};
    ARROW_ASSIGN_OR_RAISE(digests.columns[0], MakeTextColumn(arrow::binary(), all, key));
    ARROW_ASSIGN_OR_RAISE(digests.columns[1], MakeColumn<int64_t>(arrow::int64(), all, side));
    ARROW_ASSIGN_OR_RAISE(digests.columns[2], MakeColumn<int64_t>(arrow::int64(), all, digest));
    return take(std::move(digests));
  });
}

/// Counts the differences in digests that come by key, each key's row of the result first.
class DifferenceTally {
 public:
  DifferenceTally(SqlColumns keys, bool deletes) : keys_(std::move(keys)), deletes_(deletes) {}

  void Add(const Batch& digests) {
    const Values<Text> keys(*digests.columns[0]);
    const Values<int64_t> sides(*digests.columns[1]);
    const Values<int64_t> values(*digests.columns[2]);
    for (int64_t row = 0; row < digests.rows; ++row) {
      if (keys[row] != key_ || sides[row] == kOfResult) Start(keys[row]);
      if (sides[row] == kOfResult) {
        wanted_ = values[row];
      } else if (wanted_) {
        found_ = true;
        if (*wanted_ != values[row]) Note(changed_);
        identical_ += *wanted_ == values[row] ? 1 : 0;
      } else if (sides[row] == kInScope) {
        Note(lacking_);
      }
    }
  }

  /// For a row of the result that the table could not hold.
  void AddUnfit(std::string key) {
    ++new_.rows;
    if (new_.keys.size() < kKeysShown) new_.keys.push_back(std::move(key));
  }

  void Report(const std::string& table, Context& context) {
    Start("");
    context.counters.Count(Effect::kNew, new_.rows);
    context.counters.Count(Effect::kChanged, changed_.rows);
    context.counters.Count(Effect::kDeleted, deletes_ ? lacking_.rows : 0);
    context.counters.Count(Effect::kIdentical, identical_);
    const auto warn = [&](const Difference& kind, const std::string& what) {
      if (kind.rows == 0) return;
      const auto key = [&](size_t i) { return kind.keys[i]; };
      context.warnings[what] =
          "table " + table + " " + what + ": " + ListOf(kind.keys.size(), key, "; ") +
          (kind.rows > std::ssize(kind.keys)
               ? "; and " + std::to_string(kind.rows - kind.keys.size()) + " more"
               : "");
    };
    warn(new_, "lacks rows of the result");
    warn(changed_, "has rows that differ from the result's");
    warn(lacking_, deletes_ ? "has rows that the result lacks"
                            : "has rows that may be other writers', and count only within a "
                              "replace_where");
  }

 private:
  struct Difference {
    int64_t rows = 0;
    std::vector<std::string> keys;
  };

  void Start(Text key) {
    if (wanted_ && !found_) Note(new_);
    key_ = key;
    wanted_.reset();
    found_ = false;
  }

  void Note(Difference& kind) const {
    ++kind.rows;
    if (kind.keys.size() == kKeysShown) return;
    Text rest = key_;
    kind.keys.push_back(ListOf(keys_.size(), [&](size_t i) {
      const std::optional<Text> value = TakeValue(rest);
      const bool bare = value && IsNumber(KindOf(*keys_[i].type)) && ParseDouble(*value);
      return keys_[i].name + " = " + (!value ? "NULL" : bare ? std::string(*value) : Quote(*value));
    }));
  }

  const SqlColumns keys_;
  const bool deletes_;
  Difference new_;
  Difference changed_;
  Difference lacking_;
  int64_t identical_ = 0;

  std::string key_;
  std::optional<int64_t> wanted_;
  bool found_ = false;
};

/// Passes rows through a temporary table with the table's types, and gives their digests.
Status DigestAsStored(const ServedTable& served, const Batch& puts, DifferenceTally& tally,
                      const TakeChanges& take) {
  Database& database = served.database();
  // SQLite's transaction locks nothing so long as it touches only temporary tables.
  const bool sqlite = database.dialect() == Dialect::kSqlite;
  if (!sqlite) ARROW_RETURN_NOT_OK(database.Begin("verify " + RandomHex(16), /*guarded=*/false));
  ARROW_ASSIGN_OR_RAISE(const auto stage,
                        served.OpenStage(/*only_keys=*/false, Upsert::Use::kOnce));
  if (sqlite) ARROW_RETURN_NOT_OK(database.Run("BEGIN"));
  const auto add = [&](int64_t first, int64_t count) {
    Batch rows = puts.Slice(first, count);
    rows.columns.resize(served.target().layout.fields.size());
    return stage->Add(std::move(rows), std::vector(count, Upsert::kKeep), first);
  };
  const ChangeTarget& target = served.target();
  ARROW_RETURN_NOT_OK(Sift(database, 0, puts.rows, add, [&](int64_t row, const Status&) {
    tally.AddUnfit(DescribeKey(target.key, arrow::Schema(target.layout.fields), puts, row));
    return Status::OK();
  }));
  ARROW_RETURN_NOT_OK(ReadDigests(
      served, SelectPrinted(served, Digit(kOfResult)) + database.Name(stage->name()), take));
  ARROW_RETURN_NOT_OK(stage->Close());
  return served.CommitTransaction();
}

}  // namespace

Result<uint64_t> TableCopy::Take(ServedTable& served, const Delivery& nothing, Context& context) {
  Database& database = served.database();
  ARROW_RETURN_NOT_OK(database.BeginSnapshot(""));
  ARROW_ASSIGN_OR_RAISE(const auto ledger, StreamLedger::Read(database, served.table(), nothing));
  ARROW_ASSIGN_OR_RAISE(const std::string scope, served.Scope());
  deletes_ = !scope.empty() || ledger.alone();
  const std::string side = scope.empty() ? Digit(kInScope)
                                         : "CASE WHEN " + scope + " THEN " + Digit(kInScope) +
                                               " ELSE " + Digit(kOutOfScope) + " END";
  rows_.emplace(std::make_shared<SpillFile>(context.spill()));
  ARROW_RETURN_NOT_OK(ReadDigests(served,
                                  SelectPrinted(served, side) + database.Name(served.table().name),
                                  std::bind_front(&SpilledRows::Append, &*rows_)));
  ARROW_RETURN_NOT_OK(database.Rollback());
  return ledger.epoch();
}

Status TableCopy::Compare(ServedTable& served, const Delivery& whole, Context& context) const {
  if (!rows_) return Status::UnknownError("no copy of the table was taken");
  SqlColumns keys = Compared(served);
  keys.resize(served.target().layout.unique_key.size());
  DifferenceTally tally(std::move(keys), deletes_);
  SpilledRows results(std::make_shared<SpillFile>(context.spill()));
  ARROW_RETURN_NOT_OK(NetOfAll(whole.read, served.target(), context, [&](const Batch& net) {
    ARROW_ASSIGN_OR_RAISE(const Batch puts, PickChanges(net, /*deletes=*/false));
    if (puts.rows == 0) return Status::OK();
    return DigestAsStored(served, puts, tally, std::bind_front(&SpilledRows::Append, &results));
  }));
  OutputTo count([&](const Batch& digests) {
    tally.Add(digests);
    return context.CheckCancelled();
  });
  const auto by_key = MakeSorter({{0}, {1}}, context);
  const auto push = [&](Batch digests) { return by_key->Push(std::move(digests), count); };
  ARROW_RETURN_NOT_OK(results.ForEach(push));
  ARROW_RETURN_NOT_OK(rows_->ForEach(push));
  ARROW_RETURN_NOT_OK(by_key->Finish(count));
  tally.Report(served.table().name.Shown(), context);
  return Status::OK();
}

}  // namespace tenon::sql
