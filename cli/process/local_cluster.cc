#include "cli/process/local_cluster.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <sstream>
#include <string>

#include "cli/process/console.h"
#include "cli/process/exit.h"
#include "cli/process/security.h"
#include "net/token.h"

namespace tenon {
namespace {

constexpr int kJoinTimeoutMs = 60'000;
constexpr const char* kAnyLoopbackPort = "127.0.0.1:0";

/// What a worker process learns once the coordinator listens, as texts that each end in a zero:
/// its address, the token, and the paths that are allowed by then.
std::string Handover(const std::string& address, const std::string& token, const Limits& limits) {
  std::string handover = address + '\0' + token + '\0';
  for (const std::string& path : limits.allowed.paths) handover += path + '\0';
  return handover;
}

/// Waits for the Handover on `link`, and puts it in a worker's options.
bool AwaitHandover(int link, Options& options) {
  std::stringstream handover;
  std::array<char, 4096> bytes{};
  for (ssize_t size = 0; (size = read(link, bytes.data(), bytes.size())) > 0;) {
    handover.write(bytes.data(), size);
  }
  std::string token;
  if (!std::getline(handover, options.coordinator, '\0')) return false;
  std::getline(handover, token, '\0');
  const int file = memfd_create("token", MFD_CLOEXEC);
  WriteAll(file, token);
  options.security.token_file = "/proc/self/fd/" + std::to_string(file);
  options.process.allow_paths.clear();
  for (std::string path; std::getline(handover, path, '\0');) {
    options.process.allow_paths.push_back(path);
  }
  return true;
}

}  // namespace

/// A worker process.
class LocalCluster::Child {
 public:
  ~Child() {
    Reap(0);
    if (lifeline_ >= 0) close(lifeline_);
  }

  Status Fork(Options options, WorkerMain work) {
    std::array<int, 2> ends{};
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
      return CannotStart(errno);
    lifeline_ = ends[0];
    id_ = fork();
    const int error = errno;
    if (id_ == 0) {
      close(lifeline_);
      // In a group of its own it misses the terminal's Ctrl-C, and stays to clean up after the job.
      setpgid(0, 0);
      const int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
      for (const int stream : {STDIN_FILENO, STDOUT_FILENO}) dup2(nothing, stream);
      std::exit(static_cast<int>(AwaitHandover(ends[1], options) ? work(options) : Exit::kDone));
    }
    close(ends[1]);
    running_ = id_ > 0;
    return running_ ? Status::OK() : CannotStart(error);
  }

  void Release(const std::string& handover) const {
    WriteAll(lifeline_, handover);
    shutdown(lifeline_, SHUT_WR);
  }

  /// Hangs up when the process ends.
  int lifeline() const { return lifeline_; }

  void Signal(int signal) const {
    if (running_) kill(id_, signal);
  }

  /// Gives whether it has ended. `flags` are waitpid's.
  bool Reap(int flags) {
    if (running_ && waitpid(id_, &status_, flags) != 0) running_ = false;
    return !running_;
  }

  /// How it ended.
  std::string Fate() const {
    if (!WIFSIGNALED(status_)) return "exited with status " + std::to_string(WEXITSTATUS(status_));
    return std::string("was ended by a signal (") + strsignal(WTERMSIG(status_)) + ")";
  }

 private:
  static Status CannotStart(int error) {
    return Status::IOError("cannot start a worker process: ", std::strerror(error),
                           "; try fewer --workers");
  }

  pid_t id_ = 0;
  int lifeline_ = -1;
  int status_ = 0;
  bool running_ = false;
};

LocalCluster::LocalCluster() = default;

LocalCluster::~LocalCluster() {
  StopProcesses();
  worker_.reset();
  server_.reset();
  coordinator_.reset();
  if (joined_ >= 0) close(joined_);
}

Status LocalCluster::Fork(Options options, const Limits& limits, WorkerMain work) {
  // An authority alone, as in TENON_TLS_CA, is meant for clients of another cluster.
  if (options.security.tls_cert.empty()) options.security.tls_ca.clear();
  security_ = options.security;
  options.process.threads = limits.threads;
  options.process.memory = std::to_string(limits.memory_bytes);
  options.server = {.log_level = "off", .parent = getpid()};
  for (int i = 0; i < options.workers; ++i) {
    ARROW_RETURN_NOT_OK(children_.emplace_back(std::make_unique<Child>())->Fork(options, work));
  }
  return Status::OK();
}

Status LocalCluster::Start(const Limits& limits) {
  limits_ = limits;
  CoordinatorOptions options;
  if (!children_.empty()) {
    joined_ = eventfd(0, EFD_CLOEXEC);
    options.on_joined = [this] { eventfd_write(joined_, 1); };
  }
  ARROW_ASSIGN_OR_RAISE(coordinator_, Coordinator::Open(options));
  if (!children_.empty()) return StartProcesses();
  worker_ = WorkerHost::StartLocal(*coordinator_, limits_);
  return Status::OK();
}

Status LocalCluster::StartProcesses() {
  const auto count = static_cast<int>(children_.size());
  ARROW_ASSIGN_OR_RAISE(NetOptions net, NetOptionsFrom(security_, /*insecure=*/false));
  if (net.token.empty()) net.token = RandomToken();
  ARROW_ASSIGN_OR_RAISE(
      server_, CoordinatorServer::Start(*coordinator_,
                                        {.listen = kAnyLoopbackPort, .http = "", .net = net}));
  std::vector<pollfd> events;
  events.reserve(count + 1);
  for (const auto& child : children_) {
    child->Release(Handover(server_->address(), net.token, limits_));
    events.push_back({child->lifeline(), 0, 0});
  }
  events.push_back({joined_, POLLIN, 0});
  for (int joined = 0; joined < count;) {
    const int ready = poll(events.data(), events.size(), kJoinTimeoutMs);
    if (ready < 0 && errno == EINTR) continue;
    if (ready <= 0) {
      return Status::IOError("only ", joined, " of ", count,
                             " worker processes joined in time; try fewer --workers");
    }
    for (int i = 0; i < count; ++i) {
      if (events[i].revents == 0) continue;
      children_[i]->Reap(0);
      return Status::IOError("a worker process could not start: it ", children_[i]->Fate(),
                             "; see any message above, or run without --workers");
    }
    if (eventfd_t more = 0; eventfd_read(joined_, &more) == 0) joined += static_cast<int>(more);
  }
  return Status::OK();
}

Status LocalCluster::CheckWorkers() {
  auto ended = [](const auto& child) { return child->Reap(WNOHANG); };
  if (worker_ || !std::ranges::all_of(children_, ended)) return Status::OK();
  worker_ = WorkerHost::StartLocal(*coordinator_, limits_);
  return Status::IOError("every worker process has died, and one ", children_.back()->Fate(),
                         "; if the machine ran out of memory, lower --memory or --workers");
}

void LocalCluster::StopProcesses() {
  for (const auto& child : children_) child->Signal(kOrderlyShutdown ? SIGINT : SIGKILL);
  children_.clear();
}

}  // namespace tenon
