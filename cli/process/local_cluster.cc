#include "cli/process/local_cluster.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <filesystem>
#include <string>

#include "cli/process/console.h"
#include "cli/process/exit.h"
#include "cli/process/security.h"
#include "net/token.h"

namespace tenon {
namespace {

constexpr int kJoinTimeoutMs = 60'000;
constexpr const char* kAnyLoopbackPort = "127.0.0.1:0";

/// Gives every flag that a worker has, so that none comes from a TENON_ variable meant for others.
std::vector<std::string> WorkerArguments(const std::string& coordinator, const Limits& limits,
                                         const Options::Security& files) {
  std::vector<std::pair<std::string, std::string>> flags = {
      {"--coordinator", coordinator},
      {"--listen", kAnyLoopbackPort},
      {"--advertise", ""},
      {"--http", ""},
      {"--threads", std::to_string(limits.threads)},
      {"--memory", std::to_string(limits.memory_bytes)},
      {"--spill-quota",
       limits.spill_quota_bytes == INT64_MAX ? "" : std::to_string(limits.spill_quota_bytes)},
      {"--spill-dir", limits.spill_dir},
      {"--secrets-dir", limits.secrets_dir},
      {"--tls-cert", files.tls_cert},
      {"--tls-key", files.tls_key},
      {"--tls-ca", files.tls_ca},
      {"--token-file", "/proc/self/fd/0"},
      {"--log-level", "off"},
      {"--parent", std::to_string(getpid())},
  };
  for (const std::string& path : limits.allowed.paths) flags.emplace_back("--allow-path", path);
  for (const std::string& host : limits.allowed.hosts) flags.emplace_back("--allow-host", host);
  std::error_code error;
  std::vector<std::string> arguments = {std::filesystem::read_symlink("/proc/self/exe", error),
                                        "worker"};
  for (const auto& [flag, value] : flags) arguments.insert(arguments.end(), {flag, value});
  return arguments;
}

}  // namespace

/// A worker process.
class LocalCluster::Child {
 public:
  ~Child() {
    Reap(0);
    if (lifeline_ >= 0) close(lifeline_);
  }

  /// Its standard input holds the token, which others could see in an argument.
  Status Spawn(std::vector<std::string> arguments, const std::string& token) {
    std::vector<char*> argv(arguments.size() + 1);
    std::ranges::transform(arguments, argv.begin(), [](std::string& text) { return text.data(); });
    std::array<int, 2> ends{};
    if (pipe2(ends.data(), O_CLOEXEC) != 0) return CannotStart(errno);
    lifeline_ = ends[0];
    const int input = memfd_create("token", MFD_CLOEXEC);
    WriteAll(input, token);

    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_adddup2(&files, input, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&files, ends[1], STDOUT_FILENO);
    // In a group of its own it misses the terminal's Ctrl-C, and stays to clean up after the job.
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
    const int error = posix_spawn(&id_, argv[0], &files, &attributes, argv.data(), environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&files);
    close(input);
    close(ends[1]);
    running_ = error == 0;
    return running_ ? Status::OK() : CannotStart(error);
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

Status LocalCluster::Start(int processes, const Limits& limits, const Options::Security& files) {
  limits_ = limits;
  CoordinatorOptions options;
  if (processes > 0) {
    joined_ = eventfd(0, EFD_CLOEXEC);
    options.on_joined = [this] { eventfd_write(joined_, 1); };
  }
  ARROW_ASSIGN_OR_RAISE(coordinator_, Coordinator::Open(options));
  if (processes > 0) return StartProcesses(processes, files);
  worker_ = WorkerHost::StartLocal(*coordinator_, limits_);
  return Status::OK();
}

Status LocalCluster::StartProcesses(int count, Options::Security files) {
  // An authority alone, as in TENON_TLS_CA, is meant for clients of another cluster.
  if (files.tls_cert.empty()) files.tls_ca.clear();
  ARROW_ASSIGN_OR_RAISE(NetOptions net, NetOptionsFrom(files, /*insecure=*/false));
  if (net.token.empty()) net.token = RandomToken();
  ARROW_ASSIGN_OR_RAISE(
      server_, CoordinatorServer::Start(*coordinator_,
                                        {.listen = kAnyLoopbackPort, .http = "", .net = net}));
  std::vector<pollfd> events;
  for (int i = 0; i < count; ++i) {
    Child& child = *children_.emplace_back(std::make_unique<Child>());
    ARROW_RETURN_NOT_OK(
        child.Spawn(WorkerArguments(server_->address(), limits_, files), net.token));
    events.push_back({child.lifeline(), 0, 0});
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
