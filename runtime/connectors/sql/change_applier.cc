#include "runtime/connectors/sql/change_applier.h"

#include <arrow/type.h>

#include <algorithm>
#include <ranges>
#include <utility>

#include "runtime/batch/gather.h"
#include "runtime/values/columns.h"
#include "runtime/values/parse.h"

namespace tenon::sql {
namespace {

using Text = std::string_view;

/// With no rejected output, so many keys may wait for a later change to mend their values.
constexpr int64_t kMostUnfit = 100;

Result<Column> SpeltKeys(const KeySpec& key, const Batch& changes) {
  ARROW_ASSIGN_OR_RAISE(const Keys keys, Keys::Encode(key, changes));
  return keys.Spelt();
}

ChangeReader ReaderOf(const SpilledRows& rows) {
  return [&rows](const TakeChanges& take) { return rows.ForEach(take); };
}

}  // namespace

ChangeApplier::ChangeApplier(ServedTable& served, const Delivery& delivery, bool alone,
                             Context& context, const Context*& busy)
    : served_(served),
      database_(served.database()),
      target_(served.target()),
      delivery_(delivery),
      alone_(alone),
      context_(context),
      busy_(busy),
      file_(std::make_shared<SpillFile>(context.spill())),
      puts_(file_),
      deletes_(file_),
      held_(file_) {}

Status ChangeApplier::Apply(std::vector<ChangeApplier*> group) {
  // Parents come before their children.
  std::ranges::stable_sort(group, {}, [](const ChangeApplier* each) {
    return std::pair(each->served_.ties().refers, !each->served_.ties().referenced);
  });
  for (ChangeApplier* each : group) {
    ARROW_ASSIGN_OR_RAISE(each->upsert_, each->served_.upsert());
  }
  ChangeApplier& first = *group.front();
  const bool in_order = group.size() == 1 && !first.delivery_.whole;
  ARROW_RETURN_NOT_OK(in_order ? first.Pass(first.delivery_.read) : ApplyNet(group));
  for (ChangeApplier* each : group) ARROW_RETURN_NOT_OK(each->MakeRoom());
  ARROW_RETURN_NOT_OK(RetryAll(group));
  for (ChangeApplier* each : std::views::reverse(group)) ARROW_RETURN_NOT_OK(each->Finish());
  return Status::OK();
}

// A row that others refer to goes last, when those that are to stay have left it.
Status ChangeApplier::ApplyNet(const std::vector<ChangeApplier*>& group) {
  for (ChangeApplier* each : group) {
    ARROW_RETURN_NOT_OK(each->Net());
    if (!each->served_.ties().referenced) ARROW_RETURN_NOT_OK(each->Remove());
  }
  for (ChangeApplier* each : group) ARROW_RETURN_NOT_OK(each->Put());
  bool retried = false;
  bool removed = false;
  for (ChangeApplier* each : std::views::reverse(group)) {
    if (!each->served_.ties().referenced) continue;
    if (!std::exchange(retried, true)) ARROW_RETURN_NOT_OK(RetryAll(group));
    ARROW_RETURN_NOT_OK(each->Remove());
    removed = removed || each->changed_.deleted > 0;
  }
  if (!removed) return Status::OK();
  // A delete may have taken rows that are to stay: by a cascade, or since the table takes two
  // spellings of a key for the same.
  for (ChangeApplier* each : group) {
    const int64_t updated = each->changed_.updated;
    ARROW_RETURN_NOT_OK(each->Put());
    each->changed_.updated = updated;
  }
  return Status::OK();
}

Status ChangeApplier::RetryAll(const std::vector<ChangeApplier*>& group) {
  for (bool gained = true; std::exchange(gained, false);) {
    for (ChangeApplier* each : group) {
      ARROW_ASSIGN_OR_RAISE(const bool more, each->Retry());
      gained = gained || more;
    }
  }
  return Status::OK();
}

Status ChangeApplier::Pass(const ChangeReader& read) {
  busy_ = &context_;
  // One savepoint serves all, since many would slow a PostgreSQL server down.
  if (waiting_.empty()) {
    const Upsert::Changed before = changed_;
    Status all = database_.Try([&] {
      return read([&](const Batch& changes) {
        return InPieces(changes, [&](int64_t first, int64_t count) {
          return Write(changes.Slice(first, count));
        });
      });
    });
    if (!IsRefused(Refusal::kRow, all)) return all;
    changed_ = before;
  }
  return read([&](const Batch& changes) { return WriteOrHold(changes, /*held=*/false); });
}

// A set's deletes go first, so it must end where that would make a difference and no error.
Status ChangeApplier::InPieces(const Batch& changes, const OnRows& work) const {
  const TableTies& ties = served_.ties();
  const auto starts_piece = [&](int64_t row) {
    return ties.hides_clashes || (ties.cascades && ties.referenced && IsDelete(changes, row) &&
                                  !IsDelete(changes, row - 1));
  };
  for (int64_t first = 0, end = 1; first < changes.rows; first = end++) {
    while (end < changes.rows && !starts_piece(end)) ++end;
    ARROW_RETURN_NOT_OK(work(first, end - first));
  }
  return Status::OK();
}

Status ChangeApplier::Write(const Batch& changes) {
  ARROW_ASSIGN_OR_RAISE(Batch net, NetOfBatch(changes, target_));
  std::vector<Upsert::Action> actions(net.rows);
  for (int64_t row = 0; row < net.rows; ++row) {
    actions[row] = IsDelete(net, row) ? Upsert::kDelete : Upsert::kPut;
  }
  net.columns.resize(target_.layout.fields.size());
  ++context_.counters.queries;
  staged_ = false;
  ARROW_RETURN_NOT_OK(upsert_->Add(std::move(net), actions, 0));
  staged_ = true;
  return upsert_->Flush(changed_);
}

Status ChangeApplier::WriteOrHold(const Batch& changes, bool held) {
  ARROW_ASSIGN_OR_RAISE(const Column spelt, SpeltKeys(target_.key, changes));
  const Values<Text> keys(*spelt);
  const auto forget = [&](int64_t row) {
    const auto found = waiting_.find(keys[row]);
    if (found == waiting_.end()) return;
    unfit_ -= found->second.clashes ? 0 : 1;
    waiting_.erase(found);
  };
  const auto write = [&](int64_t first, int64_t count) {
    ARROW_RETURN_NOT_OK(Write(changes.Slice(first, count)));
    for (int64_t row = first; row < first + count; ++row) forget(row);
    return Status::OK();
  };
  std::vector<uint32_t> refused;
  const auto hold = [&](int64_t row, const Status& why) {
    const int64_t place =
        held ? waiting_.find(keys[row])->second.place : held_.rows() + std::ssize(refused);
    forget(row);
    // The table has no row with a key that it cannot hold.
    if (IsDelete(changes, row) && !staged_) return upsert_->Clear();
    const bool clashes = IsRefused(Refusal::kClash, why);
    waiting_.emplace(keys[row], Waiting{place, why.message(), clashes});
    if (!held) refused.push_back(row);
    unfit_ += clashes ? 0 : 1;
    return unfit_ > kMostUnfit && !rejects() ? Refuses(changes, row, why.message())
                                             : upsert_->Clear();
  };
  ARROW_RETURN_NOT_OK(InPieces(changes, [&](int64_t first, int64_t count) {
    return Sift(database_, first, count, write, hold);
  }));
  if (refused.empty()) return Status::OK();
  ARROW_ASSIGN_OR_RAISE(const Batch rows, Take(changes, refused));
  held_starts_.push_back(held_.rows());
  return held_.Append(rows);
}

Status ChangeApplier::Net() {
  if (delivery_.whole && served_.seen().filled) {
    ARROW_ASSIGN_OR_RAISE(keys_, served_.OpenStage(/*only_keys=*/true, Upsert::Use::kOnce));
  }
  return NetOfAll(delivery_.read, target_, context_, [&](const Batch& net) {
    ARROW_ASSIGN_OR_RAISE(const Batch puts, PickChanges(net, /*deletes=*/false));
    if (puts.rows > 0) ARROW_RETURN_NOT_OK(puts_.Append(puts));
    if (puts.rows == net.rows) return Status::OK();
    ARROW_ASSIGN_OR_RAISE(const Batch deletes, PickChanges(net, /*deletes=*/true));
    return deletes_.Append(deletes);
  });
}

Status ChangeApplier::Put() { return Pass(ReaderOf(puts_)); }

Status ChangeApplier::StageKeys() {
  const auto stage_all = [&](bool sifts) {
    int64_t place = 0;
    return puts_.ForEach([&](const Batch& puts) {
      Batch keys{.rows = puts.rows};
      for (const int key : target_.layout.unique_key) keys.columns.push_back(puts.columns[key]);
      const int64_t start = std::exchange(place, place + puts.rows);
      const auto add = [&](int64_t first, int64_t count) {
        return keys_->Add(keys.Slice(first, count), std::vector(count, Upsert::kKeep),
                          start + first);
      };
      // Put will find those that the table cannot hold.
      const auto skip = [](int64_t, const Status&) { return Status::OK(); };
      return sifts ? Sift(database_, 0, keys.rows, add, skip) : add(0, keys.rows);
    });
  };
  const Status all = database_.Try([&] { return stage_all(false); });
  return IsRefused(Refusal::kRow, all) ? stage_all(true) : all;
}

Status ChangeApplier::Remove() {
  busy_ = &context_;
  if (deletes_.rows() > 0) ARROW_RETURN_NOT_OK(Pass(ReaderOf(deletes_)));
  if (!keys_) return Status::OK();
  ARROW_RETURN_NOT_OK(StageKeys());
  ARROW_ASSIGN_OR_RAISE(const std::string scope, served_.Scope());
  ARROW_ASSIGN_OR_RAISE(const std::string unstaged, keys_->Unstaged());
  lacking_ = " FROM " + database_.Name(served_.table().name) + " WHERE " +
             (scope.empty() ? "" : scope + " AND ") + unstaged;
  ARROW_ASSIGN_OR_RAISE(const auto counted,
                        database_.AskList("SELECT CAST(count(*) AS CHAR(20))" + lacking_));
  const int64_t rows = ParseInteger(counted[0].substr(0, counted[0].find(' '))).value_or(0);
  if (rows == 0) return Status::OK();
  if (scope.empty() && !alone_) {
    return Status::Invalid(
        "table ", served_.table().name.Shown(), " has ", rows, rows == 1 ? " row" : " rows",
        " that the result lacks, and may have other writers, since tenon has no record that this ",
        "pipeline alone has filled it; say which rows are this pipeline's with a replace_where, ",
        "which may be \"true\" for all or \"false\" for none, and run again");
  }
  ARROW_RETURN_NOT_OK(CheckDeleted(target_.table, changed_.deleted + rows, target_.max_deleted));
  return Sweep();
}

Status ChangeApplier::Sweep() {
  const auto remove = [&](const std::string& verb) -> Result<int64_t> {
    ARROW_ASSIGN_OR_RAISE(const int64_t rows, database_.Execute({.sql = verb + lacking_}));
    changed_.deleted += rows;
    return rows;
  };
  // MySQL checks a foreign key at each row, so a tree must go leaf by leaf.
  const bool peels = database_.dialect() == Dialect::kMysql && served_.ties().referenced;
  for (int64_t gone = peels ? 1 : 0; gone > 0;) {
    ARROW_ASSIGN_OR_RAISE(gone, remove("DELETE IGNORE"));
  }
  sweep_ = database_.Try([&] { return remove("DELETE").status(); });
  return IsRefused(Refusal::kRow, sweep_) ? Status::OK() : sweep_;
}

Result<Batch> ChangeApplier::WaitingIn(size_t batch, Which which, bool backwards) const {
  ARROW_ASSIGN_OR_RAISE(const Batch changes, held_.Read(batch));
  ARROW_ASSIGN_OR_RAISE(const Column spelt, SpeltKeys(target_.key, changes));
  std::vector<uint32_t> rows;
  for (uint32_t row = 0; row < changes.rows; ++row) {
    const auto found = waiting_.find(Values<Text>(*spelt)[row]);
    if (found == waiting_.end() || found->second.place != held_starts_[batch] + row) continue;
    if (which == Which::kAll || found->second.clashes == (which == Which::kClashing)) {
      rows.push_back(row);
    }
  }
  if (backwards) std::ranges::reverse(rows);
  return Take(changes, rows);
}

// Each round goes the other way, so a chain of changes that wait for each other soon unwinds.
Result<bool> ChangeApplier::Retry() {
  const auto state = [&] { return std::pair(waiting_.size(), sweep_.ok()); };
  const auto before = state();
  backwards_ = !backwards_;
  for (size_t i = 0; i < held_.batches(); ++i) {
    const size_t batch = backwards_ ? held_.batches() - 1 - i : i;
    ARROW_ASSIGN_OR_RAISE(const Batch changes, WaitingIn(batch, Which::kClashing, backwards_));
    if (changes.rows > 0) ARROW_RETURN_NOT_OK(WriteOrHold(changes, /*held=*/true));
  }
  if (!sweep_.ok()) ARROW_RETURN_NOT_OK(Sweep());
  return state() != before;
}

// Rows that trade their values of a unique column fit in no order. They can go and come again if
// nothing is lost by that.
Status ChangeApplier::MakeRoom() {
  if (waiting_.empty()) return Status::OK();
  if (rejects()) ARROW_RETURN_NOT_OK(DeleteOutdated(Which::kUnfit, /*must=*/false));
  ARROW_RETURN_NOT_OK(Retry());
  if (std::ssize(waiting_) == unfit_ || !target_.insert_only.empty() ||
      served_.columns().size() < served_.table().columns.size()) {
    return Status::OK();
  }
  ARROW_ASSIGN_OR_RAISE(const TableTies ties, TiesOf(database_, served_.table()));
  if (ties.referenced) return Status::OK();
  const Upsert::Changed before = changed_;
  ARROW_RETURN_NOT_OK(DeleteOutdated(Which::kClashing, /*must=*/false));
  ARROW_RETURN_NOT_OK(Retry());
  const int64_t back =
      std::min(changed_.deleted - before.deleted, changed_.inserted - before.inserted);
  changed_ = {changed_.inserted - back, changed_.updated + back, changed_.deleted - back};
  return Status::OK();
}

Status ChangeApplier::DeleteOutdated(Which which, bool must) {
  for (size_t batch = 0; batch < held_.batches(); ++batch) {
    ARROW_ASSIGN_OR_RAISE(Batch changes, WaitingIn(batch, which, /*backwards=*/false));
    if (changes.rows == 0) continue;
    ARROW_ASSIGN_OR_RAISE(changes.columns.back(),
                          MakeTextColumn(arrow::utf8(), Validity(changes.rows),
                                         [](int64_t, std::string& text) { text += "delete"; }));
    const auto write = [&](int64_t first, int64_t count) {
      return Write(changes.Slice(first, count));
    };
    const auto refuse = [&](int64_t row, const Status& why) {
      return must && staged_ ? Refuses(changes, row, why.message()) : upsert_->Clear();
    };
    ARROW_RETURN_NOT_OK(Sift(database_, 0, changes.rows, write, refuse));
  }
  return Status::OK();
}

Status ChangeApplier::Finish() {
  busy_ = &context_;
  if (!sweep_.ok()) {
    return Status::Invalid("table ", served_.table().name.Shown(),
                           " refuses to lose the rows that the result lacks: ", sweep_.message(),
                           "; remove what holds them, and run again");
  }
  if (keys_) ARROW_RETURN_NOT_OK(keys_->Close());
  // A value that can never fit may be why others clash.
  for (size_t batch = 0; batch < held_.batches() && !rejects(); ++batch) {
    const Which which = unfit_ > 0 ? Which::kUnfit : Which::kAll;
    ARROW_ASSIGN_OR_RAISE(const Batch changes, WaitingIn(batch, which, /*backwards=*/false));
    if (changes.rows == 0) continue;
    ARROW_ASSIGN_OR_RAISE(const Column keys, SpeltKeys(target_.key, changes));
    return Refuses(changes, 0, waiting_.find(Values<Text>(*keys)[0])->second.why);
  }
  ARROW_RETURN_NOT_OK(DeleteOutdated(Which::kAll, /*must=*/true));
  return CheckDeleted(target_.table, changed_.deleted, target_.max_deleted);
}

Status ChangeApplier::Reject() const {
  size_t batch = 0;
  return delivery_.reject([&]() -> Result<std::optional<Batch>> {
    while (batch < held_.batches()) {
      ARROW_ASSIGN_OR_RAISE(Batch changes, WaitingIn(batch++, Which::kAll, /*backwards=*/false));
      if (changes.rows == 0) continue;
      ARROW_ASSIGN_OR_RAISE(const Column keys, SpeltKeys(target_.key, changes));
      const auto why = [&](int64_t row, std::string& text) {
        text += waiting_.find(Values<Text>(*keys)[row])->second.why;
      };
      ARROW_ASSIGN_OR_RAISE(Column errors,
                            MakeTextColumn(arrow::utf8(), Validity(changes.rows), why));
      changes.columns.insert(changes.columns.end() - 2, std::move(errors));
      return changes;
    }
    return std::nullopt;
  });
}

Status ChangeApplier::Refuses(const Batch& changes, int64_t row, const std::string& why) const {
  const std::string key =
      DescribeKey(target_.key, arrow::Schema(target_.layout.fields), changes, row);
  const std::string table = "table " + served_.table().name.Shown();
  if (IsDelete(changes, row)) {
    return Status::Invalid(table, " refuses to lose its outdated row with ", key, ": ", why,
                           "; remove what holds it, and run again");
  }
  return Status::Invalid(table, " refuses the row with ", key, ": ", why,
                         "; change the table and run again, or mend the source and run with ",
                         "--resnapshot; to go on without such rows, read the .rejected output");
}

}  // namespace tenon::sql
