#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "cli/options.h"
#include "runtime/base/status.h"
#include "runtime/memory/resources.h"

namespace tenon {

/// Reads a size of at least a byte, such as 4096, 512MiB or 1.5GB. KB, MB, GB and TB count in
/// thousands; KiB, Ki and K and their like in 1024s. `flag` is for the error.
Result<int64_t> ParseSize(std::string_view flag, std::string_view text);

/// The tightest limits of a process's control groups and of those above them.
struct CgroupLimits {
  std::optional<double> cpus;
  std::optional<int64_t> memory_bytes;
};

/// Reads cgroup v1 and v2. `membership` is a file such as /proc/self/cgroup, and `root` a folder
/// such as /sys/fs/cgroup.
CgroupLimits ReadCgroupLimits(const std::string& membership, const std::string& root);

/// Gives the limits for each of `processes` processes. By default they share what this one may use.
Result<Limits> LimitsFrom(const Options::Process& options, int processes = 1);

}  // namespace tenon
