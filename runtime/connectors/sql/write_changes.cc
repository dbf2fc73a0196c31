#include "runtime/connectors/sql/write_changes.h"

#include <arrow/type.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>
#include <utility>

#include "runtime/base/names.h"
#include "runtime/batch/gather.h"
#include "runtime/connectors/sql/connection.h"
#include "runtime/connectors/sql/upsert.h"
#include "runtime/keys/group_table.h"
#include "runtime/operator/changes.h"
#include "runtime/values/columns.h"

namespace tenon::sql {
namespace {

constexpr const char* kEpochTable = "tenon_streams";
constexpr const char* kEpochColumns = "(token VARCHAR(64) PRIMARY KEY, epoch BIGINT NOT NULL)";

/// Names a sink of a stream. It has only digits and a colon, after its format's version.
std::string TokenOf(const Delivery& delivery) {
  const std::string name = delivery.stream_id + " " + delivery.sink;
  return "1:" + std::to_string(XXH3_64bits(name.data(), name.size()));
}

/// What a run of changes comes to: for each key, a delete, a row to put, or both in that order.
struct Effects {
  Batch rows;
  std::vector<Upsert::Action> actions;
};

Result<Effects> EffectsOf(Batch changes, const KeySpec& key, const std::vector<int>& insert_only) {
  constexpr uint32_t kNone = UINT32_MAX;
  struct Fate {
    uint32_t deleted = kNone;

    /// Of the puts since then.
    uint32_t first = kNone;
    uint32_t last = kNone;
  };
  const Column op_column = std::move(changes.columns.back());
  changes.columns.pop_back();
  ARROW_ASSIGN_OR_RAISE(const Keys keys, Keys::Encode(key, changes));
  GroupTable distinct;
  std::vector<uint32_t> groups;
  distinct.Insert(keys, groups);
  std::vector<Fate> fates(distinct.size());
  const Values<std::string_view> ops(*op_column);
  for (uint32_t row = 0; row < changes.rows; ++row) {
    Fate& fate = fates[groups[row]];
    fate = ops[row] == "delete" ? Fate{row} : Fate{fate.deleted, std::min(fate.first, row), row};
  }

  Effects effects;
  std::vector<uint32_t> firsts;
  std::vector<uint32_t> lasts;
  const auto add = [&](Upsert::Action action, uint32_t first, uint32_t last) {
    if (last == kNone) return;
    effects.actions.push_back(action);
    firsts.push_back(first);
    lasts.push_back(last);
  };
  for (const Fate& fate : fates) {
    add(Upsert::kDelete, fate.deleted, fate.deleted);
    add(Upsert::kPut, fate.first, fate.last);
  }
  ARROW_ASSIGN_OR_RAISE(effects.rows, Take(changes, lasts));
  for (const int column : insert_only) {
    ARROW_ASSIGN_OR_RAISE(const Batch first,
                          Take({changes.rows, {changes.columns[column]}}, firsts));
    effects.rows.columns[column] = first.columns.front();
  }
  return effects;
}

/// A connection that stays open from one delivery to the next.
class ServedTable {
 public:
  ServedTable(ChangeTarget target, KeySpec key, std::unique_ptr<Database> database)
      : target_(std::move(target)), key_(std::move(key)), database_(std::move(database)) {}

  Status Commit(const Delivery& delivery, Context& context) {
    const Watching watching(*database_, context);
    if (!upsert_) ARROW_RETURN_NOT_OK(Prepare(delivery));
    if (delivery.epoch == 0) return Status::OK();
    ARROW_RETURN_NOT_OK(Begin());
    ARROW_ASSIGN_OR_RAISE(const bool is_new, Claim(delivery.epoch));
    if (!is_new) return End();
    int64_t deleted = 0;
    ARROW_RETURN_NOT_OK(delivery.read([&](Batch changes) {
      ARROW_ASSIGN_OR_RAISE(Effects effects,
                            EffectsOf(std::move(changes), key_, target_.insert_only));
      ARROW_RETURN_NOT_OK(upsert_->Add(std::move(effects.rows), effects.actions, 0));
      ARROW_ASSIGN_OR_RAISE(const int64_t more, upsert_->Flush(context.counters));
      ++context.counters.queries;
      deleted += more;
      return CheckDeleted(target_.table, deleted, target_.max_deleted);
    }));
    return End();
  }

 private:
  bool Is(Dialect dialect) const { return database_->dialect() == dialect; }

  /// The transaction holds a lock on the token, so those of one sink take turns.
  Status Begin() {
    ARROW_RETURN_NOT_OK(database_->Begin(token_, /*guarded=*/false));
    // A snapshot may not fit in memory.
    return Is(Dialect::kSqlite) ? database_->Run("PRAGMA cache_spill = 1") : Status::OK();
  }

  Status End() {
    ARROW_RETURN_NOT_OK(database_->Run("COMMIT"));
    return Is(Dialect::kMysql) ? database_->Run("DO RELEASE_ALL_LOCKS()") : Status::OK();
  }

  Status Prepare(const Delivery& delivery) {
    token_ = TokenOf(delivery);
    // A worker that was given up for lost may be in the midst of a delivery.
    ARROW_RETURN_NOT_OK(database_->Evict(token_));
    ARROW_RETURN_NOT_OK(Begin());
    ARROW_RETURN_NOT_OK(FindTable(/*is_start=*/delivery.epoch == 0));
    ARROW_ASSIGN_OR_RAISE(const Table epochs,
                          database_->Describe({table_.name.schema, kEpochTable}));
    epochs_ = database_->Name(epochs.name);
    if (!epochs.exists) {
      ARROW_RETURN_NOT_OK(Prefix("exactly-once writing needs the table " + epochs.name.Shown() +
                                     " " + kEpochColumns + "; have it created",
                                 Create(epochs, kEpochColumns)));
    }
    ARROW_RETURN_NOT_OK(End());
    ARROW_ASSIGN_OR_RAISE(std::vector<int> columns, MatchColumns(table_, target_.layout.fields));
    return Upsert::Open(*database_, table_, std::move(columns), target_.layout.unique_key,
                        target_.insert_only, Upsert::Use::kManyTransactions)
        .Value(&upsert_);
  }

  Status FindTable(bool is_start) {
    ARROW_ASSIGN_OR_RAISE(const TableName name, TableName::Parse(target_.table));
    ARROW_ASSIGN_OR_RAISE(table_, database_->Describe(name));
    if (table_.exists) return CheckTransactional(table_);
    if (!is_start || !target_.creates) {
      return Status::Invalid("table ", name.Shown(), " is gone, and the rows written so far with ",
                             "it; restore it, or start afresh with 'tenon reset'");
    }
    ARROW_RETURN_NOT_OK(Create(table_, DefinitionOf(*database_, target_.layout)));
    return database_->Describe(name).Value(&table_);
  }

  Status Create(const Table& table, const std::string& definition) {
    ARROW_RETURN_NOT_OK(database_->Lock(table));
    return database_->Run("CREATE TABLE IF NOT EXISTS " + database_->Name(table.name) + " " +
                          definition);
  }

  /// Notes the epoch, unless the table has it or a later one already.
  Result<bool> Claim(uint64_t epoch) {
    const std::string number = std::to_string(epoch);
    const std::string own = " WHERE token = '" + token_ + "'";
    ARROW_ASSIGN_OR_RAISE(const int64_t raised,
                          database_->Execute({.sql = "UPDATE " + epochs_ + " SET epoch = " +
                                                     number + own + " AND epoch < " + number}));
    if (raised > 0) return true;
    ARROW_ASSIGN_OR_RAISE(const auto known,
                          database_->AskList("SELECT token FROM " + epochs_ + own));
    if (!known.empty()) return false;
    ARROW_RETURN_NOT_OK(
        database_->Run("INSERT INTO " + epochs_ + " VALUES ('" + token_ + "', " + number + ")"));
    return true;
  }

  const ChangeTarget target_;
  const KeySpec key_;
  const std::unique_ptr<Database> database_;
  std::string token_;
  std::string epochs_;
  Table table_;
  std::unique_ptr<Upsert> upsert_;
};

class WriteChanges final : public ChangeSink {
 public:
  WriteChanges(ChangeTarget target, KeySpec key)
      : target_(std::move(target)), key_(std::move(key)) {}

  Status Commit(const Delivery& delivery, Context& context) const override {
    using Kept = std::unique_ptr<ServedTable>;
    static constexpr SharedKey<Kept> kServed{Lifetime::kRun};
    Kept& kept = *context.job.shared.Get(kServed, delivery.sink);
    // A failure closes the connection, and so ends its transaction.
    const auto commit = [&](Kept table) {
      ARROW_RETURN_NOT_OK(table->Commit(delivery, context));
      kept = std::move(table);
      return Status::OK();
    };
    if (kept) {
      // Servers close connections that have long been idle.
      Status outcome = commit(std::exchange(kept, nullptr));
      if (!IsUnreachable(outcome)) return outcome;
    }
    ARROW_ASSIGN_OR_RAISE(auto database, Connect(context.job, target_.connection, true));
    return commit(std::make_unique<ServedTable>(target_, key_, std::move(database)));
  }

 private:
  const ChangeTarget target_;
  const KeySpec key_;
};

}  // namespace

Result<OperatorPtr> BindChangeWriter(ChangeTarget target, const Input& input, Binding& binding) {
  const std::vector<int>& keys = target.layout.unique_key;
  if (input.primary_key.empty()) {
    binding.Warn(
        "these changes have lost their primary key, so an update that alters one of "
        "'keys' leaves the old row in the table");
  } else if (!std::ranges::is_permutation(keys, input.primary_key)) {
    std::vector<std::string> names;
    names.reserve(input.primary_key.size());
    for (const int column : input.primary_key) names.push_back(input.schema->field(column)->name());
    binding.Warn("'keys' differ from the changes' primary key, " + QuoteAll(names) +
                 ", so an update that alters a key leaves the old row in the table");
  }
  ARROW_ASSIGN_OR_RAISE(BoundKeys bound,
                        BindKeys({{"input", input.schema, keys}}, /*nulls_equal=*/true));
  return std::make_unique<WriteChanges>(std::move(target), std::move(bound.sides.front()));
}

}  // namespace tenon::sql
