#pragma once

#include <chrono>
#include <functional>
#include <initializer_list>

namespace tenon {

/// From now on, each of these signals goes to the newest OnSignal that has not had one; with none,
/// the process exits as interrupted. A signal within `echo` of the last is dropped, for `timeout`
/// and some shells send each one twice. Call it once.
void CatchSignals(std::initializer_list<int> signals, std::chrono::milliseconds echo = {});

/// Handles at most one signal while it lives, on a thread kept for that. Be quick.
class OnSignal {
 public:
  using Handler = std::function<void(int signal)>;

  explicit OnSignal(Handler handler);
  OnSignal(const OnSignal&) = delete;
  OnSignal& operator=(const OnSignal&) = delete;
  ~OnSignal();

 private:
  Handler handler_;
};

/// How long the repeat of a Ctrl-C counts as the same one.
constexpr std::chrono::milliseconds kInterruptEcho{100};

}  // namespace tenon
