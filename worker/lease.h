#pragma once

#include <atomic>
#include <chrono>

namespace tenon {

/// A worker's right to act for its coordinator, which lasts while it hears from it. Once lost it
/// stays lost, so a process that wakes from a freeze obeys none of the orders that piled up.
/// One thread renews it; any may ask.
class Lease {
 public:
  using Clock = std::chrono::steady_clock;

  explicit Lease(Clock::duration term) : expiry_(Clock::now() + term) {}

  bool Holds() const { return !revoked_ && Clock::now() < expiry_.load(); }
  Clock::time_point expiry() const { return expiry_; }

  /// Extends it by `term` from now, unless it is lost.
  bool Renew(Clock::duration term) {
    if (!Holds()) return false;
    expiry_ = Clock::now() + term;
    return true;
  }

  void Revoke() { revoked_ = true; }

 private:
  std::atomic<Clock::time_point> expiry_;
  std::atomic<bool> revoked_ = false;
};

}  // namespace tenon
