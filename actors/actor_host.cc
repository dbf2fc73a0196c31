#include "actors/actor_host.h"

#include <algorithm>
#include <caf/actor_system.hpp>
#include <caf/actor_system_config.hpp>
#include <caf/event_based_actor.hpp>
#include <caf/send.hpp>
#include <deque>
#include <future>
#include <map>
#include <utility>
#include <vector>

#include "actors/messages.h"
#include "actors/task_actor.h"

namespace tenon {
namespace {

/// Builds one cache, on a thread of its own, and quits.
class CacheActor final : public caf::event_based_actor {
 public:
  using event_based_actor::event_based_actor;

 private:
  caf::behavior make_behavior() override {
    return {[this](const message::NeedCache& need) {
      send(caf::actor_cast<caf::actor>(current_sender()),
           message::CacheBuilt{need.order.key, message::Outcome::Of(need.order.build)});
      quit();
    }};
  }
};

class ChoreActor final : public caf::event_based_actor {
 public:
  using event_based_actor::event_based_actor;

 private:
  caf::behavior make_behavior() override {
    return {[](const message::Chore& chore) { chore.call(); }};
  }
};

/// Starts tasks as slots come free, lends them I/O actors, and reports those that die.
class Supervisor final : public caf::event_based_actor {
 public:
  Supervisor(caf::actor_config& config, int slots)
      : event_based_actor(config), free_slots_(slots) {}

 private:
  struct Running {
    std::shared_ptr<Work> work;
    caf::actor task;
    caf::actor io;
  };

  caf::behavior make_behavior() override {
    set_down_handler([this](caf::down_msg& down) { Reap(down); });
    return {
        [this](const message::Run& run) {
          run.work->habits().urgent ? Start(run.work) : queue_.push_back(run.work);
          Proceed();
        },
        [this](const message::Cancel& cancel) { Cancel(cancel.work); },
        [this](const message::NeedCache& need) {
          std::vector<caf::actor>& tasks = waiting_[need.order.key];
          if (tasks.empty()) send(system().spawn<CacheActor, caf::detached>(), need);
          tasks.push_back(need.task);
        },
        [this](const message::CacheBuilt& built) {
          for (const caf::actor& task : waiting_[built.key]) send(task, built);
          waiting_.erase(built.key);
        },
        [this](const message::Shutdown&) {
          closing_ = true;
          while (!queue_.empty()) Cancel(std::shared_ptr(queue_.front()));
          for (const Running& running : running_) Cancel(running.work);
          Proceed();
        },
    };
  }

  void Proceed() {
    for (; free_slots_ > 0 && !queue_.empty(); --free_slots_) {
      Start(queue_.front());
      queue_.pop_front();
    }
    if (closing_ && running_.empty()) {
      for (const caf::actor& io : idle_io_) send_exit(io, caf::exit_reason::user_shutdown);
      quit();
    }
  }

  void Start(const std::shared_ptr<Work>& work) {
    const caf::actor io = work->habits().read_waits ? LendIo() : caf::actor();
    const caf::actor task = SpawnTaskActor(system(), work, caf::actor_cast<caf::actor>(this), io);
    monitor(task);
    running_.push_back({work, task, io});
  }

  /// The pool never outgrows the tasks that run at once.
  caf::actor LendIo() {
    if (idle_io_.empty()) return SpawnIoActor(system());
    caf::actor io = std::move(idle_io_.back());
    idle_io_.pop_back();
    return io;
  }

  void Cancel(const std::shared_ptr<Work>& work) {
    work->Cancel();
    if (std::erase(queue_, work) > 0) work->Finish(Status::Cancelled("the task was cancelled"));
    const auto running = std::ranges::find(running_, work, &Running::work);
    if (running != running_.end()) send(running->task, message::Cancel{work});
  }

  void Reap(const caf::down_msg& down) {
    const auto ended = std::ranges::find_if(
        running_, [&](const Running& running) { return running.task == down.source; });
    if (down.reason) {
      const caf::message& context = down.reason.context();
      ended->work->Cancel();
      ended->work->Crashed(context.match_elements<std::string>() ? context.get_as<std::string>(0)
                                                                 : system().render(down.reason));
    }
    if (ended->io) idle_io_.push_back(ended->io);
    if (!ended->work->habits().urgent) ++free_slots_;
    running_.erase(ended);
    Proceed();
  }

  int free_slots_;
  bool closing_ = false;
  std::deque<std::shared_ptr<Work>> queue_;
  std::vector<Running> running_;
  std::vector<caf::actor> idle_io_;

  /// The tasks that wait for each cache that is being built.
  std::map<std::string, std::vector<caf::actor>> waiting_;
};

struct Config : caf::actor_system_config {
  explicit Config(int threads) {
    // Only tasks run on the scheduler, and never more of them than it has threads. So a task keeps
    // its thread for as long as it has messages, and there is nothing to steal. Unlike stealing,
    // sharing neither spins nor sleeps through a wake-up.
    set("scheduler.policy", caf::atom("sharing"));
    set("scheduler.max-threads", threads);
  }
};

}  // namespace

struct ActorHost::Actors {
  explicit Actors(int threads)
      : config(threads),
        system(config),
        supervisor(system.spawn<Supervisor, caf::detached>(threads)),
        in_order(system.spawn<ChoreActor, caf::detached>()),
        in_background(system.spawn<ChoreActor, caf::detached>()) {}

  Config config;
  caf::actor_system system;
  caf::actor supervisor;
  caf::actor in_order;
  caf::actor in_background;
};

ActorHost::ActorHost(int threads) : actors_(std::make_unique<Actors>(threads)) {}

ActorHost::~ActorHost() {
  // A chore may hand out more work.
  std::promise<void> done;
  InOrder([&done] { done.set_value(); });
  done.get_future().wait();

  caf::anon_send(actors_->supervisor, message::Shutdown{});
  caf::anon_send_exit(actors_->in_order, caf::exit_reason::user_shutdown);
  caf::anon_send_exit(actors_->in_background, caf::exit_reason::user_shutdown);
}

void ActorHost::Run(std::shared_ptr<Work> work) {
  caf::anon_send(actors_->supervisor, message::Run{std::move(work)});
}

void ActorHost::Cancel(const std::shared_ptr<Work>& work) {
  caf::anon_send(actors_->supervisor, message::Cancel{work});
}

void ActorHost::InOrder(std::function<void()> chore) {
  caf::anon_send(actors_->in_order, message::Chore{std::move(chore)});
}

void ActorHost::InBackground(std::function<void()> chore) {
  caf::anon_send(actors_->in_background, message::Chore{std::move(chore)});
}

}  // namespace tenon
