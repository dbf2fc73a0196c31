#include "actors/actor_host.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <atomic>
#include <future>
#include <latch>
#include <new>
#include <set>
#include <stdexcept>
#include <thread>

namespace tenon {
namespace {

using testing::HasSubstr;

/// Work that reads `batches` column-less batches, each with its number as its row count. The hooks
/// let a test hold it up or break it.
class FakeWork final : public Work, private Output {
 public:
  Habits given_habits;
  int batches = 3;
  std::function<std::vector<CacheOrder>()> on_caches = [] { return std::vector<CacheOrder>(); };
  std::function<void()> on_open = [] {};
  std::function<void()> on_read = [] {};
  std::function<Status()> on_batch = [] { return Status::OK(); };

  std::atomic<int> read = 0;
  std::atomic<int> consumed = 0;
  std::atomic<bool> cancelled = false;

  /// Waits, and gives "OK", the error, or "crashed: " and the reason.
  std::string Outcome() { return outcome_.get_future().get(); }

 private:
  Habits habits() const override { return given_habits; }
  std::vector<CacheOrder> MissingCaches() override { return on_caches(); }
  Output& input() override { return *this; }
  void Cancel() override { cancelled = true; }
  void Crashed(const std::string& reason) override { outcome_.set_value("crashed: " + reason); }

  Status Open() override {
    on_open();
    return Status::OK();
  }

  Result<bool> Read(Output& out) override {
    if (cancelled) return Status::Cancelled("cancelled");
    on_read();
    if (read == batches) return false;
    ARROW_RETURN_NOT_OK(out.Emit(Batch{.rows = ++read}));
    return true;
  }

  Status Emit(int /*port*/, Batch batch) override {
    EXPECT_EQ(batch.rows, ++consumed);
    return on_batch();
  }

  void Finish(const Status& status) override { outcome_.set_value(status.ToString()); }

  std::promise<std::string> outcome_;
};

std::shared_ptr<FakeWork> MakeWork(Work::Habits habits = {}) {
  auto work = std::make_shared<FakeWork>();
  work->given_habits = habits;
  return work;
}

/// Work that holds its slot until `gate` opens.
std::shared_ptr<FakeWork> MakeBlocker(std::latch& gate) {
  auto work = MakeWork();
  work->on_open = [&gate] { gate.wait(); };
  return work;
}

constexpr Work::Habits kEveryHabit[] = {
    {}, {.read_waits = true}, {.steps_wait = true}, {.read_waits = true, .steps_wait = true}};

TEST(ActorHost, DeliversEveryBatchInOrder) {
  ActorHost host(2);
  for (const Work::Habits habits : kEveryHabit) {
    const auto work = MakeWork(habits);
    work->batches = 2000;
    host.Run(work);
    EXPECT_EQ(work->Outcome(), "OK");
    EXPECT_EQ(work->consumed, 2000);
  }
}

TEST(ActorHost, KeepsATaskOnOneThread) {
  ActorHost host(4);
  std::set<std::thread::id> threads;
  const auto work = MakeWork();
  work->batches = 1000;
  work->on_read = [&] { threads.insert(std::this_thread::get_id()); };
  host.Run(work);
  EXPECT_EQ(work->Outcome(), "OK");
  EXPECT_EQ(threads.size(), 1);
}

TEST(ActorHost, QueuesInOrderButLetsUrgentWorkPass) {
  std::latch gate(1);
  ActorHost host(1);
  host.Run(MakeBlocker(gate));
  std::vector<int> opened;
  std::vector<std::shared_ptr<FakeWork>> works;
  for (int i = 0; i < 4; ++i) {
    works.push_back(MakeWork({.steps_wait = i == 1, .urgent = i == 3}));
    works.back()->on_open = [&opened, i] { opened.push_back(i); };
    host.Run(works.back());
  }
  EXPECT_EQ(works[3]->Outcome(), "OK");
  gate.count_down();
  EXPECT_EQ(works[2]->Outcome(), "OK");
  EXPECT_THAT(opened, testing::ElementsAre(3, 0, 1, 2));
}

TEST(ActorHost, CancelsQueuedWorkWithoutWaitingForASlot) {
  std::latch gate(1);
  ActorHost host(1);
  host.Run(MakeBlocker(gate));
  const auto queued = MakeWork();
  host.Run(queued);
  host.Cancel(queued);
  EXPECT_THAT(queued->Outcome(), HasSubstr("Cancelled"));
  gate.count_down();
}

TEST(ActorHost, ReadsAheadAsFarAsItsCreditAndNoFurther) {
  static constexpr int kBatchesInCredit = kCreditBytes / kMinBatchCredit;
  ActorHost host(1);
  const auto work = MakeWork({.read_waits = true});
  work->batches = 3 * kBatchesInCredit;
  work->on_read = [&work = *work] { EXPECT_LE(work.read - work.consumed, kBatchesInCredit); };
  work->on_batch = [&work = *work] {
    while (work.read < kBatchesInCredit) std::this_thread::yield();
    if (work.consumed == 1) {
      std::this_thread::sleep_for(std::chrono::milliseconds(20));  // A chance to overrun.
      EXPECT_EQ(work.read, kBatchesInCredit);
    }
    return Status::OK();
  };
  host.Run(work);
  EXPECT_EQ(work->Outcome(), "OK");
}

TEST(ActorHost, StopsReadingOnceAStepFails) {
  ActorHost host(1);
  for (const Work::Habits habits : kEveryHabit) {
    const auto work = MakeWork(habits);
    work->batches = INT32_MAX;
    work->on_batch = [] { return Status::Invalid("a bad row"); };
    host.Run(work);
    EXPECT_EQ(work->Outcome(), "Invalid: a bad row");
    EXPECT_EQ(work->consumed, 1);
  }
}

TEST(ActorHost, ReportsAnExceptionAsACrashAndGoesOn) {
  ActorHost host(1);
  for (const Work::Habits habits : kEveryHabit) {
    const auto in_read = MakeWork(habits);
    in_read->on_read = [] { throw std::runtime_error("in read"); };
    const auto in_step = MakeWork(habits);
    in_step->batches = INT32_MAX;
    in_step->on_batch = []() -> Status { throw std::bad_alloc(); };
    const auto in_cache = MakeWork(habits);
    in_cache->on_caches = [] {
      return std::vector<CacheOrder>{{"c", []() -> Status { throw std::logic_error("in cache"); }}};
    };
    const auto sound = MakeWork(habits);
    for (const auto& work : {in_read, in_step, in_cache, sound}) host.Run(work);
    EXPECT_EQ(in_read->Outcome(), "crashed: in read");
    EXPECT_EQ(in_step->Outcome(), "crashed: std::bad_alloc");
    EXPECT_EQ(in_cache->Outcome(), "crashed: in cache");
    EXPECT_EQ(sound->Outcome(), "OK");
  }
}

TEST(ActorHost, BuildsACacheOnceForAllWhoWaitAndLetsOneLeave) {
  std::latch asked(3);
  std::latch gate(1);
  std::atomic<int> builds = 0;
  std::atomic<bool> built = false;
  const CacheOrder order = {"c", [&] {
                              if (built) return Status::OK();
                              ++builds;
                              gate.wait();
                              built = true;
                              return Status::OK();
                            }};
  ActorHost host(3);
  const std::vector works = {MakeWork(), MakeWork(), MakeWork()};
  for (const auto& work : works) {
    work->on_caches = [&] {
      if (built) return std::vector<CacheOrder>();
      asked.count_down();
      return std::vector{order};
    };
    work->on_open = [&] { EXPECT_TRUE(built); };
    host.Run(work);
  }
  asked.wait();
  host.Cancel(works[0]);
  EXPECT_THAT(works[0]->Outcome(), HasSubstr("Cancelled"));
  gate.count_down();
  EXPECT_EQ(works[1]->Outcome(), "OK");
  EXPECT_EQ(works[2]->Outcome(), "OK");
  EXPECT_EQ(builds, 1);
}

TEST(ActorHost, FailsWorkWhoseCacheFails) {
  ActorHost host(1);
  const auto work = MakeWork();
  work->on_caches = [] {
    return std::vector<CacheOrder>{{"c", [] { return Status::IOError("no peer"); }}};
  };
  host.Run(work);
  EXPECT_EQ(work->Outcome(), "IOError: no peer");
}

TEST(ActorHost, EndsAllWorkWhenItGoes) {
  std::vector<std::shared_ptr<FakeWork>> works;
  {
    ActorHost host(2);
    for (const Work::Habits habits : kEveryHabit) {
      works.push_back(MakeWork(habits));
      works.back()->batches = INT32_MAX;
      host.InOrder([&host, work = works.back()] { host.Run(work); });
    }
  }
  for (const auto& work : works) {
    EXPECT_THAT(work->Outcome(), HasSubstr("Cancelled"));
    EXPECT_EQ(work.use_count(), 1);
  }
}

}  // namespace
}  // namespace tenon
