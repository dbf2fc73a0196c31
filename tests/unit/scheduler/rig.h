#pragma once

#include <gmock/gmock.h>

#include <algorithm>
#include <memory>

#include "coordinator/scheduler/scheduler.h"
#include "runtime/control/control_plane.h"
#include "tests/simulation/script.h"

namespace tenon {

/// A Scheduler whose workers do only what a test says. Tasks go by short names: "0.2" for stage 0's
/// task 2, "discover s0", "survey s0", "publish" and "discard", after "JOB:" unless the job is "j".
class Rig : public testing::Test, private Host {
 protected:
  using Names = std::vector<std::string>;
  using Kind = v1::Failure::Kind;

  struct Pending {
    std::string name;
    WorkerKey worker = kNoWorker;
    v1::Assignment assignment;
  };

  Rig() { Restart(); }

  /// Replaces the scheduler with one that has only what was saved.
  void Restart() {
    pending_.clear();
    scheduler_ = std::make_unique<Scheduler>(static_cast<Host&>(*this), planning_, options_);
    for (const auto& [job, record] : saved_) {
      if (!record.finished) scheduler_->Recover(record);
    }
  }

  WorkerKey Join(uint32_t threads = 1, Scheduler::Lease lease = Scheduler::Lease::kNone,
                 uint32_t version = kEngineVersion) {
    v1::WorkerMessage message;
    message.mutable_hello()->set_threads(threads);
    message.mutable_hello()->set_budget_bytes(1000);
    message.mutable_hello()->set_engine_version(version);
    scheduler_->Connect(++last_key_, lease);
    Receive(last_key_, std::move(message));
    return last_key_;
  }

  void Kill(WorkerKey worker) { scheduler_->Disconnect(worker); }

  void Drain(WorkerKey worker) {
    v1::WorkerMessage message;
    message.mutable_drain();
    Receive(worker, std::move(message));
  }

  void Pass(Millis time) {
    for (; time > Millis(0); time -= options_.heartbeat) scheduler_->Tick(options_.heartbeat);
  }

  void Submit(Script script, const std::string& job = "j") {
    ASSERT_TRUE(scheduler_->Submit(job, "", planning_.Add(job, std::move(script))).ok());
  }

  /// Submits a job and answers its discoveries.
  void Begin(Script script, const std::string& job = "j") {
    Submit(std::move(script), job);
    FinishWhile([](const Pending& task) { return task.assignment.has_discover(); });
  }

  /// The tasks that have been assigned and not answered, oldest first.
  Names Running() const {
    Names names;
    for (const Pending& task : pending_) names.push_back(task.name);
    return names;
  }

  Pending Task(const std::string& name) const {
    const auto task = std::ranges::find(pending_, name, &Pending::name);
    if (task != pending_.end()) return *task;
    throw std::logic_error(name + " is not among " + testing::PrintToString(Running()));
  }

  v1::TaskResult SuccessOf(const Pending& task) const {
    return Success(task.assignment, planning_.script(task.assignment.id().job()));
  }

  void Answer(const Pending& task, v1::TaskResult result) {
    const std::string attempt = Name(task.assignment.id());
    std::erase_if(pending_, [&](const Pending& p) { return Name(p.assignment.id()) == attempt; });
    v1::WorkerMessage message;
    *message.mutable_result() = std::move(result);
    Receive(task.worker, std::move(message));
  }

  void Finish(const Names& names) {
    for (const std::string& name : names) Answer(Task(name), SuccessOf(Task(name)));
  }

  void Fail(const std::string& name, Kind kind, const std::string& subject = "trouble") {
    Answer(Task(name), Failure(Task(name).assignment.id(), kind, subject));
  }

  void FinishWhile(const std::function<bool(const Pending&)>& wanted) {
    for (auto task = std::ranges::find_if(pending_, wanted); task != pending_.end();
         task = std::ranges::find_if(pending_, wanted)) {
      Finish({task->name});
    }
  }

  void FinishAll() {
    FinishWhile([](const Pending&) { return true; });
  }

  /// Passes a message on, and then the answers to any Release of everything.
  void Receive(WorkerKey worker, v1::WorkerMessage message) {
    scheduler_->Receive(worker, std::move(message));
    for (auto& [key, answer] : std::exchange(answers_, {})) Receive(key, std::move(answer));
  }

  v1::JobStatus StatusOf(const std::string& job = "j") const {
    return scheduler_->Find(job).value_or(saved_.at(job).status);
  }
  v1::JobState State(const std::string& job = "j") const { return StatusOf(job).state(); }

  std::string IdOf(WorkerKey worker) const { return orders_.at(worker)[0].welcome().worker_id(); }
  bool Dismissed(WorkerKey worker) const { return orders_.at(worker).back().has_dismiss(); }

  SchedulerOptions options_;
  ScriptedPlanning planning_;
  std::unique_ptr<Scheduler> scheduler_;
  std::map<std::string, JobRecord> saved_;
  std::map<WorkerKey, std::vector<v1::Order>> orders_;
  std::set<WorkerKey> closed_;
  bool disk_full_ = false;

  /// What each worker answers a Release with; if nothing, it does not answer.
  std::optional<v1::JobUsage> final_usage_{std::in_place};

 private:
  static std::string ShortName(const v1::Assignment& task) {
    const std::string job = task.id().job() == "j" ? "" : task.id().job() + ":";
    if (task.has_settle()) return job + (task.settle().publish() ? "publish" : "discard");
    if (task.has_discover()) {
      return job + (task.discover().survey() ? "survey " : "discover ") +
             task.discover().transform();
    }
    return job + std::to_string(task.id().stage()) + "." + std::to_string(task.id().task());
  }

  void Send(WorkerKey worker, v1::Order order) override {
    if (order.has_assign()) pending_.push_back({ShortName(order.assign()), worker, order.assign()});
    if (order.release().everything() && final_usage_) {
      auto& released =
          *answers_.emplace_back(worker, v1::WorkerMessage()).second.mutable_released();
      released.set_job(order.release().job());
      released.set_run(order.release().run());
      *released.mutable_usage() = *final_usage_;
    }
    orders_[worker].push_back(std::move(order));
  }

  void Close(WorkerKey worker) override {
    closed_.insert(worker);
    std::erase_if(pending_, [&](const Pending& task) { return task.worker == worker; });
  }

  Status Save(const JobRecord& record) override {
    if (disk_full_) return Status::IOError("disk full");
    saved_[record.status.job_id()] = record;
    return Status::OK();
  }

  google::protobuf::Timestamp WallClock() override { return {}; }
  void Log(const std::string&) override {}

  WorkerKey last_key_ = kNoWorker;
  std::vector<Pending> pending_;
  std::vector<std::pair<WorkerKey, v1::WorkerMessage>> answers_;
};

}  // namespace tenon
