#include "runtime/base/parallel.h"

#include <algorithm>
#include <atomic>
#include <future>
#include <vector>

namespace tenon {

Status ParallelFor(int count, int threads, const std::function<Status(int)>& work) {
  std::atomic<int> next = 0;
  auto run = [&] {
    for (int i = next++; i < count; i = next++) {
      if (Status status = work(i); !status.ok()) {
        next = count;
        return status;
      }
    }
    return Status::OK();
  };
  std::vector<std::future<Status>> helpers;
  for (int i = 1; i < std::min(count, threads); ++i) {
    helpers.push_back(std::async(std::launch::async, run));
  }
  Status status = run();
  for (auto& helper : helpers) status &= helper.get();
  return status;
}

}  // namespace tenon
