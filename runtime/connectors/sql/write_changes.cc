#include "runtime/connectors/sql/write_changes.h"

#include <arrow/type.h>

#include <algorithm>
#include <deque>
#include <map>
#include <utility>

#include <array>
#include "runtime/base/names.h"
#include "runtime/connectors/sql/change_applier.h"
#include "runtime/connectors/sql/connection.h"
#include "runtime/connectors/sql/table_copy.h"
#include "runtime/operator/changes.h"

namespace tenon::sql {
namespace {

/// A connection that stays open from one delivery to the next, for all sinks that name it.
struct SinkLink {
  std::unique_ptr<Database> database;
  std::map<std::string, ServedTable> tables;

  /// Whether the work in hand has done something that must not be repeated.
  bool spent = false;

  Result<ServedTable*> TableOf(const ChangeTarget& target, const Delivery& delivery, bool begins) {
    const auto [entry, is_new] = tables.try_emplace(delivery.sink, *database, target);
    if (is_new || begins) ARROW_RETURN_NOT_OK(entry->second.Open(delivery.owner, begins));
    return &entry->second;
  }
};

/// A failure closes the connection, and so ends its transaction.
Status WithLink(const std::string& connection, Context& context,
                const std::function<Status(SinkLink&)>& work) {
  using Kept = std::unique_ptr<SinkLink>;
  static constexpr SharedKey<Kept> kLinks{Lifetime::kRun};
  const std::shared_ptr<Kept> kept = context.job.shared.Get(kLinks, connection);
  for (;;) {
    Kept link = std::exchange(*kept, nullptr);
    const bool fresh = link == nullptr;
    if (fresh) {
      link = std::make_unique<SinkLink>();
      ARROW_ASSIGN_OR_RAISE(link->database, Connect(context.job, connection, true));
    }
    link->spent = false;
    const Watching watching(*link->database, context);
    Status outcome = work(*link);
    if (outcome.ok()) {
      *kept = std::move(link);
      return outcome;
    }
    // Servers close connections that have long been idle, and an old one may know of tables that
    // are gone.
    if (fresh || link->spent || outcome.IsCancelled()) return outcome;
  }
}

/// A delivery and its table.
struct DueTable {
  ServedTable* served;
  const Delivery* delivery;
  Context* context;
};

/// Applies deliveries in one transaction. One that has no epoch is only checked.
Status CommitTables(SinkLink& link, const std::vector<DueTable>& due, const Context*& busy) {
  ARROW_RETURN_NOT_OK(due.front().served->BeginTransaction());
  struct Part {
    DueTable due;
    StreamLedger ledger;
    ChangeApplier applier;
  };
  std::deque<Part> parts;
  std::vector<ChangeApplier*> tied;
  for (const DueTable& each : due) {
    busy = each.context;
    ARROW_ASSIGN_OR_RAISE(StreamLedger ledger, each.served->Enter(*each.delivery));
    ARROW_ASSIGN_OR_RAISE(const bool lacks, ledger.Continue(*each.delivery, each.served->seen()));
    ARROW_RETURN_NOT_OK(ledger.Save());
    if (!lacks || each.delivery->epoch == 0) continue;
    parts.push_back(
        {each, ledger, {*each.served, *each.delivery, ledger.alone(), *each.context, busy}});
    if (each.served->ties().refers || each.served->ties().referenced) {
      tied.push_back(&parts.back().applier);
    } else {
      ARROW_RETURN_NOT_OK(ChangeApplier::Apply({&parts.back().applier}));
    }
  }
  if (!tied.empty()) ARROW_RETURN_NOT_OK(ChangeApplier::Apply(std::move(tied)));
  for (Part& part : parts) {
    busy = part.due.context;
    ServedTable& served = *part.due.served;
    const bool stays_filled = served.seen().filled && part.applier.changed().deleted == 0;
    ARROW_ASSIGN_OR_RAISE(const bool filled, stays_filled ? true : served.HasRows());
    part.ledger.Advance(part.due.delivery->epoch, filled);
    ARROW_RETURN_NOT_OK(part.ledger.Save());
    ARROW_RETURN_NOT_OK(served.Leave());
    if (!part.applier.has_refused()) continue;
    link.spent = true;
    ARROW_RETURN_NOT_OK(part.applier.Reject());
  }
  ARROW_RETURN_NOT_OK(due.front().served->CommitTransaction());
  for (const Part& part : parts) part.applier.changed().Report(part.due.context->counters);
  return Status::OK();
}

SchemaPtr RejectedSchema(arrow::FieldVector fields) {
  AppendField(fields, "error", arrow::utf8());
  AppendField(fields, "position", arrow::utf8());
  fields.push_back(arrow::field(kOpColumn, arrow::utf8()));
  return arrow::schema(std::move(fields));
}

class WriteChanges final : public ChangeSink {
 public:
  WriteChanges(ChangeTarget target, const Input& input)
      : ChangeSink(input, target.key, Commits::kEachEpoch, RejectedSchema(target.layout.fields)),
        target_(std::move(target)) {}

  Result<bool> Begin(const Delivery& nothing, bool anew, Context& context) const override {
    bool wants_whole = false;
    ARROW_RETURN_NOT_OK(WithLink(target_.connection, context, [&](SinkLink& link) {
      ARROW_ASSIGN_OR_RAISE(ServedTable * served, link.TableOf(target_, nothing, /*begins=*/true));
      ARROW_RETURN_NOT_OK(served->BeginTransaction());
      ARROW_ASSIGN_OR_RAISE(StreamLedger ledger, served->Enter(nothing));
      wants_whole = ledger.Begin(anew, served->seen(), context);
      ARROW_RETURN_NOT_OK(ledger.Save());
      return served->CommitTransaction();
    }));
    return wants_whole;
  }

  Status Resume(const Delivery& nothing, Context& context) const override {
    return Commit(nothing, context);
  }

  Status Commit(const Delivery& delivery, Context& context) const override {
    const Context* busy = nullptr;
    return CommitAll(std::array{Due{this, delivery, &context}}, busy);
  }

  std::string connection() const override { return target_.connection; }

  Status CommitAll(std::span<const Due> due, const Context*& busy) const override {
    return WithLink(target_.connection, *due.front().context, [&](SinkLink& link) {
      std::vector<DueTable> tables;
      for (const auto& [sink, delivery, context] : due) {
        busy = context;
        const ChangeTarget& target = static_cast<const WriteChanges*>(sink)->target_;
        ARROW_ASSIGN_OR_RAISE(ServedTable * served,
                              link.TableOf(target, delivery, /*begins=*/false));
        tables.push_back({served, &delivery, context});
      }
      return CommitTables(link, tables, busy);
    });
  }

  Result<std::optional<uint64_t>> Hold(const Delivery& nothing, Context& context) const override {
    uint64_t epoch = 0;
    ARROW_RETURN_NOT_OK(Beside(context, [&](ServedTable& served, TableCopy& copy) {
      return copy.Take(served, nothing, context).Value(&epoch);
    }));
    return epoch;
  }

  Status Compare(const Delivery& whole, Context& context) const override {
    return Beside(context, [&](ServedTable& served, const TableCopy& copy) {
      return copy.Compare(served, whole, context);
    });
  }

 private:
  /// Works on a connection that takes none of the stream's locks.
  Status Beside(Context& context,
                const std::function<Status(ServedTable&, TableCopy&)>& work) const {
    static constexpr SharedKey<TableCopy> kCopies{Lifetime::kRun};
    ARROW_ASSIGN_OR_RAISE(const auto database, Connect(context.job, target_.connection, true));
    const Watching watching(*database, context);
    ServedTable served(*database, target_);
    ARROW_RETURN_NOT_OK(served.Describe());
    // The two calls may know a renamed sink by different names.
    const std::string name =
        target_.connection + '\0' + target_.table + '\0' + target_.replace_where;
    return work(served, *context.job.shared.Get(kCopies, name));
  }

  const ChangeTarget target_;
};

}  // namespace

Result<OperatorPtr> BindChangeWriter(ChangeTarget target, const Input& input) {
  const std::vector<int>& keys = target.layout.unique_key;
  ARROW_ASSIGN_OR_RAISE(BoundKeys bound,
                        BindKeys({{"input", input.schema, keys}}, /*nulls_equal=*/true));
  target.key = std::move(bound.sides.front());
  return std::make_unique<WriteChanges>(std::move(target), input);
}

}  // namespace tenon::sql
