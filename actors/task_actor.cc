#include "actors/task_actor.h"

#include <algorithm>
#include <caf/actor_system.hpp>
#include <caf/event_based_actor.hpp>
#include <utility>
#include <vector>

#include "actors/actor_host.h"
#include "actors/messages.h"

namespace tenon {
namespace {

class IoActor final : public caf::event_based_actor, private Output {
 public:
  using event_based_actor::event_based_actor;

 private:
  caf::behavior make_behavior() override {
    return {[this](const message::Credit& credit) { Spend(*credit.feed, credit.bytes); }};
  }

  void Spend(message::Feed& feed, int64_t bytes) {
    feed.credit += bytes;
    while (feed.work && feed.credit > 0) {
      bool more = false;
      message::Outcome outcome =
          message::Outcome::Of([&] { return feed.work->Read(*this).Value(&more); });
      feed.credit -= std::exchange(spent_, 0);
      if (outcome.ok() && more) continue;
      feed.work = nullptr;
      send(Task(), message::InputEnded{std::move(outcome)});
    }
  }

  Status Emit(int port, Batch batch) override {
    const int64_t cost = std::max(batch.Bytes(), kMinBatchCredit);
    spent_ += cost;
    send(Task(), message::Rows{port, std::move(batch), cost});
    return Status::OK();
  }

  caf::actor Task() { return caf::actor_cast<caf::actor>(current_sender()); }

  int64_t spent_ = 0;
};

class TaskActor final : public caf::event_based_actor {
 public:
  TaskActor(caf::actor_config& config, std::shared_ptr<Work> work, caf::actor supervisor,
            caf::actor io)
      : event_based_actor(config),
        work_(std::move(work)),
        supervisor_(std::move(supervisor)),
        io_(std::move(io)) {}

 private:
  caf::behavior make_behavior() override {
    set_exception_handler([](caf::scheduled_actor*, std::exception_ptr& thrown) {
      return caf::make_error(caf::sec::runtime_error, Describe(thrown));
    });
    send(this, message::Advance{});
    return {
        [this](const message::Advance&) { opened_ ? ReadOnce() : Prepare(); },
        [this](const message::CacheBuilt& built) {
          const Status status = built.outcome.Unwrap();
          status.ok() ? Prepare() : End(status);
        },
        [this](message::Rows& rows) { Consume(rows); },
        [this](const message::InputEnded& ended) { End(failure_ & ended.outcome.Unwrap()); },
        [this](const message::Cancel&) {
          // Once it is open, its next Read fails.
          if (!opened_) End(Status::Cancelled("the task was cancelled"));
        },
    };
  }

  static std::string Describe(const std::exception_ptr& thrown) {
    try {
      std::rethrow_exception(thrown);
    } catch (const std::exception& error) {
      return error.what();
    } catch (...) {
      return "an unknown exception";
    }
  }

  /// Asks for the next cache, or opens the work once it has them all.
  void Prepare() {
    if (std::vector<CacheOrder> missing = work_->MissingCaches(); !missing.empty()) {
      send(supervisor_,
           message::NeedCache{std::move(missing.front()), caf::actor_cast<caf::actor>(this)});
      return;
    }
    opened_ = true;
    if (const Status status = work_->Open(); !status.ok()) {
      End(status);
    } else if (io_) {
      feed_ = std::make_shared<message::Feed>(message::Feed{.work = work_});
      send(io_, message::Credit{feed_, kCreditBytes});
    } else {
      send(this, message::Advance{});
    }
  }

  void ReadOnce() {
    const Result<bool> more = work_->Read(work_->input());
    more.ValueOr(false) ? send(this, message::Advance{}) : End(more.status());
  }

  /// After a failure it still hands credit back, since the I/O actor must get to its last Read.
  void Consume(message::Rows& rows) {
    if (failure_.ok()) {
      failure_ = work_->input().Emit(rows.port, std::move(rows.batch));
      if (!failure_.ok()) work_->Cancel();
    }
    send(io_, message::Credit{feed_, rows.bytes});
  }

  void End(const Status& status) {
    work_->Finish(status);
    quit();
  }

  const std::shared_ptr<Work> work_;
  const caf::actor supervisor_;
  const caf::actor io_;
  std::shared_ptr<message::Feed> feed_;
  bool opened_ = false;
  Status failure_;
};

}  // namespace

caf::actor SpawnIoActor(caf::actor_system& system) {
  return system.spawn<IoActor, caf::detached>();
}

caf::actor SpawnTaskActor(caf::actor_system& system, std::shared_ptr<Work> work,
                          caf::actor supervisor, caf::actor io) {
  const Work::Habits habits = work->habits();
  if (habits.steps_wait || habits.urgent) {
    return system.spawn<TaskActor, caf::detached>(std::move(work), std::move(supervisor),
                                                  std::move(io));
  }
  return system.spawn<TaskActor>(std::move(work), std::move(supervisor), std::move(io));
}

}  // namespace tenon
