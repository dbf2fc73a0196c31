#include "runtime/plan/turns.h"

#include <algorithm>
#include <ranges>

#include "runtime/base/names.h"
#include "runtime/plan/catalogue.h"
#include "runtime/plan/precedence.h"

namespace tenon {
namespace {

using Use = v1::TableUse;

/// A transform that uses a database.
struct User {
  int place;
  const Use* use;
  Turn* turn;

  bool Is(Use::Kind kind) const { return use->kind() == kind; }
  bool writes() const { return use->kind() >= Use::KIND_APPEND; }
  bool reads_outside() const { return !writes() && !turn->database.sees_writes; }
  bool SharesTable(const User& other) const {
    return !use->table().empty() && use->table() == other.use->table();
  }
};

/// Appends lose nothing to each other, and replaces delete their rows once between them.
bool OrderCanShow(const User& a, const User& b) {
  const auto adds = [](const User& user) {
    return user.Is(Use::KIND_APPEND) || user.Is(Use::KIND_REPLACE_SOME);
  };
  return !(adds(a) && adds(b)) && !(a.Is(Use::KIND_REPLACE) && b.Is(Use::KIND_REPLACE));
}

/// Orders the users of one database. Each rule gives way to the pipeline and to those before it.
class Sequencer {
 public:
  Sequencer(const v1::Pipeline& pipeline, Precedence& precedence, const std::vector<User>& users)
      : pipeline_(pipeline), precedence_(precedence) {
    for (const User& user : users) {
      (user.Is(Use::KIND_SCRIPT) ? scripts_ : user.writes() ? writers_ : readers_).push_back(user);
    }
  }

  Status OrderTables() {
    ARROW_RETURN_NOT_OK(CheckWriters());
    for (const User& a : writers_) {
      for (const User& b : writers_) {
        const bool clears_first = a.Is(Use::KIND_REPLACE_SOME) && b.Is(Use::KIND_APPEND);
        if (clears_first && a.SharesTable(b)) precedence_.Prefer(a.place, b.place);
      }
    }
    for (const User& reader : readers_) FollowDimension(reader);
    for (const User& reader : readers_) {
      // A reader in the transaction must not race a write. One outside must not be locked out.
      if (reader.reads_outside() && !reader.use->locks_out_readers()) continue;
      for (const User& writer : writers_) precedence_.Prefer(reader.place, writer.place);
    }
    KeepFileOrder(writers_);
    return Status::OK();
  }

  /// A script may drop what it cannot give back, so all else should have succeeded.
  void OrderScripts(const std::vector<bool>& is_script) {
    for (const User& script : scripts_) {
      for (int other = 0; other < pipeline_.transforms_size(); ++other) {
        if (!is_script[other] && precedence_.IsLeaf(other)) precedence_.Prefer(other, script.place);
      }
      for (const auto* users : {&readers_, &writers_}) {
        for (const User& user : *users) precedence_.Prefer(user.place, script.place);
      }
    }
    KeepFileOrder(scripts_);
  }

  /// Call it first, while the order is the pipeline's own.
  void NoteAwaited() {
    for (const auto* users : {&readers_, &writers_}) {
      for (const User& user : *users) {
        const auto awaited = [&](const User& w) {
          return precedence_.Awaited(w.place, user.place);
        };
        user.turn->database.sees_writes =
            std::ranges::any_of(writers_, awaited) || std::ranges::any_of(scripts_, awaited);
      }
    }
  }

  /// Call it last.
  void NoteOutcome() {
    for (const auto* users : {&readers_, &writers_, &scripts_}) {
      for (const User& user : *users) {
        const auto before = [&](const User& u) { return precedence_.Before(u.place, user.place); };
        user.turn->database.readers_done =
            user.writes() &&
            std::ranges::all_of(readers_ | std::views::filter(&User::reads_outside), before);
        if (!user.use->absent() || user.reads_outside()) continue;
        const auto creator = std::ranges::find_if(
            writers_, [&](const User& w) { return w.SharesTable(user) && before(w); });
        if (creator != writers_.end()) user.turn->creator = NameOf(*creator);
      }
    }
  }

 private:
  const std::string& NameOf(const User& user) const {
    return pipeline_.transforms(user.place).name();
  }

  Status CheckWriters() const {
    for (const User& later : writers_) {
      for (const User& earlier : writers_) {
        if (earlier.place >= later.place || !earlier.SharesTable(later) ||
            !OrderCanShow(earlier, later) || precedence_.Ordered(earlier.place, later.place)) {
          continue;
        }
        const bool replaces = earlier.Is(Use::KIND_REPLACE) || later.Is(Use::KIND_REPLACE);
        return Status::Invalid(
            Label(pipeline_, pipeline_.transforms(later.place)), ": ", Quote(NameOf(earlier)),
            " changes the same table, and the result ",
            "would depend on which runs first; choose, as with ",
            Quote("after: " + NameOf(earlier)), " beside this one's name",
            replaces ? ", or give each 'mode: replace', which empties it once" : "");
      }
    }
    return Status::OK();
  }

  void FollowDimension(const User& reader) {
    for (const User& update : writers_) {
      if (!reader.Is(Use::KIND_LOOKUP) || !update.Is(Use::KIND_DIMENSION) ||
          !update.SharesTable(reader)) {
        continue;
      }
      precedence_.Prefer(update.place, reader.place);
      reader.turn->database.sees_writes |= precedence_.Before(update.place, reader.place);
    }
  }

  void KeepFileOrder(const std::vector<User>& users) {
    for (size_t later = 0; later < users.size(); ++later) {
      for (size_t earlier = later; earlier-- > 0;) {
        precedence_.Prefer(users[earlier].place, users[later].place);
      }
    }
  }

  const v1::Pipeline& pipeline_;
  Precedence& precedence_;
  std::vector<User> readers_;
  std::vector<User> writers_;
  std::vector<User> scripts_;
};

}  // namespace

Result<std::map<std::string, Turn>> TakeTurns(const v1::JobPlan& job) {
  const v1::Pipeline& pipeline = job.pipeline();
  const bool streaming = IsStreaming(pipeline);
  std::map<std::string, Turn> turns;
  std::map<std::string, std::vector<User>> by_database;
  std::vector<bool> is_script;
  for (int place = 0; place < pipeline.transforms_size(); ++place) {
    const v1::Transform& spec = pipeline.transforms(place);
    if (streaming && !spec.after().empty()) {
      return Status::Invalid(Label(pipeline, spec), ": in a pipeline with read_changes no ",
                             "transform ends before another; drop 'after'");
    }
    Turn& turn = turns[spec.name()] = {{spec.after().begin(), spec.after().end()}};
    is_script.push_back(spec.has_execute_sql());
    const auto found = job.discoveries().find(spec.name());
    if (streaming || found == job.discoveries().end() || !found->second.has_table_use()) continue;
    const Use& use = found->second.table_use();
    by_database[use.database()].push_back({place, &use, &turn});
  }
  if (by_database.empty()) return turns;

  Precedence precedence(pipeline);
  std::vector<Sequencer> databases;
  for (const auto& [database, users] : by_database) {
    databases.emplace_back(pipeline, precedence, users).NoteAwaited();
  }
  for (Sequencer& database : databases) ARROW_RETURN_NOT_OK(database.OrderTables());
  for (Sequencer& database : databases) database.OrderScripts(is_script);
  for (Sequencer& database : databases) database.NoteOutcome();
  const bool has_scripts = std::ranges::count(is_script, true) > 0;
  for (int place = 0; place < pipeline.transforms_size(); ++place) {
    Turn& turn = turns[pipeline.transforms(place).name()];
    turn.database.has_scripts = has_scripts;
    for (const int earlier : precedence.preferred(place)) {
      turn.after.push_back(pipeline.transforms(earlier).name());
    }
  }
  return turns;
}

}  // namespace tenon
