#include "runtime/memory/resources.h"

#include <sys/resource.h>

#include <utility>

#include "runtime/memory/heap.h"

namespace tenon {

void TuneProcess(const Limits& limits) {
  SetUpHeap(limits.memory_bytes);
  // Each spilled output keeps a file open.
  if (rlimit files{}; getrlimit(RLIMIT_NOFILE, &files) == 0) {
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
  }
}

Resources::Resources(Limits given)
    : limits(std::move(given)),
      memory(MemoryBudget::Within(limits.memory_bytes, limits.threads), limits.threads),
      spill(limits.spill_dir, limits.spill_quota_bytes) {}

}  // namespace tenon
