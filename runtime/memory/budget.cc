#include "runtime/memory/budget.h"

#include <sys/resource.h>

#include <algorithm>
#include <fstream>
#include <string>
#include <utility>

#include "runtime/memory/heap.h"

namespace tenon {
namespace {

constexpr int64_t kCodeBytes = 60 << 20;
constexpr int64_t kThreadBytes = 14 << 20;
constexpr int64_t kFloorBytes = 4 << 20;

}  // namespace

// A quarter is left to shipped caches and stored rows when every thread has its full share.
MemoryBudget::MemoryBudget(int64_t limit, int threads)
    : limit_(limit), task_share_(limit / 4 * 3 / std::max(threads, 1)) {}

int64_t MemoryBudget::Within(int64_t process_limit, int threads) {
  // A fifth of the rest goes to the allocator's slack.
  const int64_t rest = process_limit - kCodeBytes - threads * kThreadBytes;
  return std::max(rest / 5 * 4, process_limit / 8);
}

std::shared_ptr<void> MemoryBudget::AddReclaimer(Reclaimer reclaimer) {
  const std::scoped_lock lock(mutex_);
  const auto place = reclaimers_.insert(reclaimers_.end(), std::move(reclaimer));
  return {this, [this, place](void*) {
            const std::scoped_lock erasing(mutex_);
            reclaimers_.erase(place);
          }};
}

bool MemoryBudget::MakeRoom(int64_t bytes) {
  KeepHeapWithinLimit();
  auto excess = [&] { return used_ + bytes - limit_; };
  if (excess() <= 0) return true;
  const std::shared_lock lock(mutex_);
  for (const Reclaimer& reclaim : reclaimers_) {
    if (const int64_t wanted = excess(); wanted > 0) reclaim(wanted);
  }
  return excess() <= 0;
}

Reservation::Reservation(Reservation&& other) noexcept
    : budget_(other.budget_), bytes_(std::exchange(other.bytes_, 0)) {}

Reservation& Reservation::operator=(Reservation&& other) noexcept {
  std::swap(budget_, other.budget_);
  std::swap(bytes_, other.bytes_);
  other.budget_->used_ -= std::exchange(other.bytes_, 0);
  return *this;
}

bool Reservation::TryResize(int64_t bytes) {
  if (bytes > bytes_) {
    if (bytes > budget_->task_share()) return false;
    const int64_t floor = std::min(kFloorBytes, budget_->task_share() / 2);
    if (!budget_->MakeRoom(bytes - bytes_) && bytes > floor) return false;
  }
  budget_->used_ += bytes - std::exchange(bytes_, bytes);
  return true;
}

void Reservation::Resize(int64_t bytes) {
  if (bytes > bytes_) budget_->MakeRoom(bytes - bytes_);
  budget_->used_ += bytes - std::exchange(bytes_, bytes);
}

int64_t PeakResidentBytes() {
  // getrusage would count what the parent process held before exec.
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word;) {
    if (int64_t kib = 0; word == "VmHWM:" && status >> kib) return kib * 1024;
  }
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return int64_t{usage.ru_maxrss} * 1024;
}

}  // namespace tenon
