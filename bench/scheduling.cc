// Measures what the real scheduler costs for one large job among simulated workers.
//
//   scheduling_bench [WORKERS [TASKS]]

#include <cstdio>
#include <cstdlib>

#include "tests/simulation/simulation.h"

int main(int argc, char** argv) {
  using tenon::Millis;
  using Microseconds = std::chrono::duration<double, std::micro>;
  constexpr uint32_t kThreads = 8;
  constexpr int kBuckets = 1024;
  const uint32_t workers = argc > 1 ? std::strtoul(argv[1], nullptr, 10) : 1'000;
  const uint32_t tasks = argc > 2 ? std::strtoul(argv[2], nullptr, 10) : 100'000;
  if (workers == 0 || tasks < 4) {
    std::fputs("usage: scheduling_bench [WORKERS [TASKS]], with at least 4 tasks\n", stderr);
    return 2;
  }

  tenon::Simulation simulation(/*seed=*/1);
  simulation.world().check_reads = false;
  simulation.world().longest_task = Millis(2'000);
  for (uint32_t worker = 0; worker < workers; ++worker) simulation.AddWorker(kThreads);
  // Two scans, and a join that reads both and writes.
  const uint32_t quarter = tasks / 4;
  simulation.Submit("join",
                    {{.tasks = quarter, .buckets = kBuckets},
                     {.tasks = quarter, .buckets = kBuckets},
                     {.tasks = tasks - 2 * quarter, .reads = {0, 1}, .sink = true, .late = true}});
  if (!simulation.RunJobs(std::chrono::hours(100)) || !simulation.world().violations.empty() ||
      simulation.status("join").finished_tasks() != tasks) {
    std::fputs("the simulated job went wrong\n", stderr);
    return 1;
  }

  const auto& cost = simulation.cost();
  const double total = Microseconds(cost.total).count();
  std::printf("%u simulated workers of %u threads, %u tasks, %.1f s of simulated time\n", workers,
              kThreads, tasks, std::chrono::duration<double>(simulation.world().now()).count());
  std::printf("scheduler: %.0f events in %.2f s, %.1f us a task, longest event %.0f ms\n",
              static_cast<double>(cost.events), total / 1e6, total / tasks,
              Microseconds(cost.longest).count() / 1e3);
  return 0;
}
