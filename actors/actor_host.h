#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include "actors/work.h"

namespace tenon {

/// How far an I/O actor may read ahead of its task. It overshoots by at most one Read.
constexpr int64_t kCreditBytes = 4 << 20;

/// What the smallest batch costs in credit, so that tiny ones cannot flood a mailbox.
constexpr int64_t kMinBatchCredit = 16 << 10;

/// A process's actors, behind calls that never block. Thread-safe.
class ActorHost {
 public:
  /// Runs up to `threads` tasks at once.
  explicit ActorHost(int threads);

  /// Does the chores that it was given, cancels all work, and waits for it to end.
  ~ActorHost();

  /// Work starts in the order given.
  void Run(std::shared_ptr<Work> work);

  /// Ends work early, even while it queues or waits for a cache. It may have ended already.
  void Cancel(const std::shared_ptr<Work>& work);

  /// Each of these has a thread that does its chores one by one. A chore must not throw.
  void InOrder(std::function<void()> chore);
  void InBackground(std::function<void()> chore);

 private:
  struct Actors;
  std::unique_ptr<Actors> actors_;
};

}  // namespace tenon
