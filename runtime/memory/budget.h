#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <shared_mutex>

namespace tenon {

/// The memory that a process's tasks may hold beyond the batches in their hands. Thread-safe.
class MemoryBudget {
 public:
  MemoryBudget(int64_t limit, int threads);

  /// The part of a process's limit that is left once its code and each thread's batches and file
  /// buffers have theirs.
  static int64_t Within(int64_t process_limit, int threads);

  int64_t limit() const { return limit_; }
  int64_t used() const { return used_; }

  /// The most that TryResize lets one reservation reach.
  int64_t task_share() const { return task_share_; }

  /// Frees up to about the given bytes without waiting on a task, and says how many it freed.
  using Reclaimer = std::function<int64_t(int64_t bytes)>;

  /// Lets memory that can move to disk or be dropped make way. Holds until the handle goes.
  /// It runs on any threads that reserve, so never reserve under a lock that it takes.
  [[nodiscard]] std::shared_ptr<void> AddReclaimer(Reclaimer reclaimer);

 private:
  friend class Reservation;

  /// Has reclaimers free memory until `bytes` more fit. Says whether they do.
  bool MakeRoom(int64_t bytes);

  const int64_t limit_;
  const int64_t task_share_;
  std::atomic<int64_t> used_ = 0;
  std::shared_mutex mutex_;
  std::list<Reclaimer> reclaimers_;
};

/// One holder's claim on the budget, given back when it goes. For one thread at a time.
class Reservation {
 public:
  explicit Reservation(MemoryBudget& budget) : budget_(&budget) {}
  Reservation(Reservation&& other) noexcept;
  Reservation& operator=(Reservation&& other) noexcept;
  ~Reservation() { Resize(0); }

  int64_t bytes() const { return bytes_; }

  /// Claims `bytes` in all if they are to be had; a holder that is refused spills. Never waits.
  /// A small floor is always granted, so that every task makes progress.
  [[nodiscard]] bool TryResize(int64_t bytes);

  /// Claims `bytes` in all, past the limit if need be: for memory that cannot spill.
  void Resize(int64_t bytes);

 private:
  MemoryBudget* budget_;
  int64_t bytes_ = 0;
};

/// The process's peak resident memory.
int64_t PeakResidentBytes();

}  // namespace tenon
