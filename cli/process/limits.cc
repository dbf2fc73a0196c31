#include "cli/process/limits.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <thread>

#include "runtime/base/names.h"

namespace tenon {
namespace {

namespace fs = std::filesystem;

constexpr int kMostThreads = 1024;
constexpr int64_t kLeastMemory = int64_t{1} << 20;

/// The rest is for the page cache, and for what a budget cannot see.
constexpr double kDefaultMemoryShare = 0.8;

/// Gives 0 for an unknown unit.
double UnitBytes(std::string unit) {
  std::erase(unit, ' ');
  for (char& c : unit) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  if (unit.empty() || unit == "b") return 1;
  const size_t place = std::string_view("kmgt").find(unit[0]);
  if (place == std::string_view::npos) return 0;
  unit.erase(0, 1);
  if (unit == "b") return std::pow(1000, place + 1);
  return unit.empty() || unit == "i" || unit == "ib" ? std::pow(1024, place + 1) : 0;
}

/// Gives a file's word at `index` if it is a positive number; "max" and -1 mean no limit.
std::optional<int64_t> ReadLimit(const fs::path& path, int index = 0) {
  std::ifstream file(path);
  int64_t number = 0;
  for (int i = 0; i <= index; ++i) file >> number;
  return file && number > 0 ? std::optional(number) : std::nullopt;
}

void Tighten(CgroupLimits& limits, const fs::path& group, bool unified) {
  const auto bytes = ReadLimit(group / (unified ? "memory.max" : "memory.limit_in_bytes"));
  if (bytes) limits.memory_bytes = std::min(*bytes, limits.memory_bytes.value_or(*bytes));
  const auto quota = ReadLimit(group / (unified ? "cpu.max" : "cpu.cfs_quota_us"));
  if (!quota) return;
  const auto period =
      unified ? ReadLimit(group / "cpu.max", 1) : ReadLimit(group / "cpu.cfs_period_us");
  if (!period) return;
  const double cpus = static_cast<double>(*quota) / static_cast<double>(*period);
  limits.cpus = std::min(cpus, limits.cpus.value_or(cpus));
}

int AllowedCpus() {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) return CPU_COUNT(&allowed);
  return static_cast<int>(std::thread::hardware_concurrency());
}

Limits DefaultLimits(int processes) {
  const CgroupLimits cgroup = ReadCgroupLimits("/proc/self/cgroup", "/sys/fs/cgroup");
  const double cpus = std::min<double>(AllowedCpus(), cgroup.cpus.value_or(kMostThreads));
  const int64_t memory = std::min<int64_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE),
                                           cgroup.memory_bytes.value_or(INT64_MAX));
  Limits limits;
  limits.threads = std::max(1, static_cast<int>(std::ceil(cpus / processes)));
  limits.memory_bytes =
      static_cast<int64_t>(static_cast<double>(memory) * kDefaultMemoryShare / processes);
  const char* temporary = std::getenv("TMPDIR");
  if (temporary != nullptr && *temporary != '\0') limits.spill_dir = temporary;
  return limits;
}

}  // namespace

Result<int64_t> ParseSize(std::string_view flag, std::string_view text) {
  const char* const begin = text.data();
  const char* const end = begin + text.size();
  double number = 0;
  const auto [unit, error] = std::from_chars(begin, end, number, std::chars_format::fixed);
  const double bytes = number * UnitBytes(std::string(unit, end));
  if (error == std::errc() && bytes >= 1 && bytes < 0x1p59) return static_cast<int64_t>(bytes);
  return Status::Invalid(flag, " cannot be ", Quote(text), "; give a size such as 512MiB or 2GB");
}

CgroupLimits ReadCgroupLimits(const std::string& membership, const std::string& root) {
  CgroupLimits limits;
  std::ifstream file(membership);
  for (std::string id, controllers, path; std::getline(file, id, ':') &&
                                          std::getline(file, controllers, ':') &&
                                          std::getline(file, path);) {
    const bool unified = controllers.empty();
    if (!unified && controllers != "memory" && !controllers.starts_with("cpu")) continue;
    // A container sees its own group at the root, whatever the path says.
    fs::path group = fs::path(root) / controllers;
    Tighten(limits, group, unified);
    for (const fs::path& part : fs::path(path).relative_path()) {
      Tighten(limits, group /= part, unified);
    }
  }
  return limits;
}

Result<Limits> LimitsFrom(const Options::Process& options, int processes) {
  Limits limits = DefaultLimits(processes);
  limits.threads = options.threads.value_or(limits.threads);
  if (limits.threads < 1 || limits.threads > kMostThreads) {
    return Status::Invalid("--threads cannot be ", limits.threads, "; give 1 to ", kMostThreads);
  }
  if (!options.memory.empty()) {
    ARROW_ASSIGN_OR_RAISE(limits.memory_bytes, ParseSize("--memory", options.memory));
    if (limits.memory_bytes < kLeastMemory) {
      return Status::Invalid("--memory is only ", FormatBytes(limits.memory_bytes),
                             "; give a size with its unit, such as 512MiB");
    }
  }
  if (!options.spill_quota.empty()) {
    ARROW_ASSIGN_OR_RAISE(limits.spill_quota_bytes,
                          ParseSize("--spill-quota", options.spill_quota));
  }
  std::error_code error;
  if (!options.spill_dir.empty()) {
    limits.spill_dir = options.spill_dir;
    fs::create_directories(limits.spill_dir, error);
    if (error) {
      return Status::Invalid("--spill-dir ", Quote(options.spill_dir),
                             " cannot be made: ", error.message(), "; choose a writable folder");
    }
  }
  limits.spill_dir = fs::absolute(limits.spill_dir, error);
  ARROW_ASSIGN_OR_RAISE(limits.allowed, AllowList::Parse(options.allow_paths, options.allow_hosts));
  limits.secrets_dir = options.secrets_dir;
  if (!limits.secrets_dir.empty() && !fs::is_directory(limits.secrets_dir, error)) {
    return Status::Invalid("--secrets-dir ", Quote(limits.secrets_dir),
                           " is not a folder; give one that holds a file for each secret");
  }
  return limits;
}

}  // namespace tenon
