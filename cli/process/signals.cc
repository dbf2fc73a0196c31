#include "cli/process/signals.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <mutex>
#include <thread>
#include <tuple>
#include <utility>
#include <vector>

#include "cli/process/exit.h"

namespace tenon {
namespace {

struct Waiting {
  std::mutex mutex;
  std::vector<const OnSignal::Handler*> handlers;
};

Waiting& WaitingHandlers() {
  static auto* waiting = new Waiting;  // Never destroyed: its thread runs until the process ends.
  return *waiting;
}

std::array<int, 2> signal_pipe = {-1, -1};

void Note(int signal) {
  const int saved = errno;
  std::ignore = write(signal_pipe[1], &signal, sizeof signal);
  errno = saved;
}

void Deliver(std::chrono::milliseconds echo) {
  Waiting& waiting = WaitingHandlers();
  std::chrono::steady_clock::time_point deaf_until;
  for (int signal = 0; read(signal_pipe[0], &signal, sizeof signal) > 0;) {
    const auto now = std::chrono::steady_clock::now();
    if (now < deaf_until) continue;
    deaf_until = now + echo;
    const std::scoped_lock lock(waiting.mutex);
    if (waiting.handlers.empty()) _exit(static_cast<int>(Exit::kInterrupted));
    (*waiting.handlers.back())(signal);
    waiting.handlers.pop_back();
  }
}

}  // namespace

void CatchSignals(std::initializer_list<int> signals, std::chrono::milliseconds echo) {
  if (pipe2(signal_pipe.data(), O_CLOEXEC) != 0) return;
  struct sigaction action = {};
  action.sa_handler = Note;
  action.sa_flags = SA_RESTART;
  for (const int signal : signals) {
    struct sigaction before = {};
    sigaction(signal, &action, &before);
    const bool under_nohup = signal == SIGHUP && before.sa_handler == SIG_IGN;
    if (under_nohup) sigaction(signal, &before, nullptr);
  }
  std::thread(Deliver, echo).detach();
}

OnSignal::OnSignal(Handler handler) : handler_(std::move(handler)) {
  const std::scoped_lock lock(WaitingHandlers().mutex);
  WaitingHandlers().handlers.push_back(&handler_);
}

OnSignal::~OnSignal() {
  const std::scoped_lock lock(WaitingHandlers().mutex);
  std::erase(WaitingHandlers().handlers, &handler_);
}

}  // namespace tenon
