#include "runtime/plan/sizing.h"

#include <algorithm>
#include <bit>

#include "runtime/keys/join_table.h"

namespace tenon {
namespace {

constexpr int64_t kMiB = 1 << 20;

/// A cache of this size costs less than an exchange would, however many workers get it.
constexpr int64_t kSmallCache = 32 * kMiB;

/// What row ids can number in one cache, with room to spare.
constexpr int64_t kLargestCache = 8192 * kMiB;

/// Tasks for each thread, so that uneven ones level out.
constexpr int kTasksPerThread = 4;

}  // namespace

int64_t Size::held() const { return bytes + rows * JoinTable::kBytesPerRow; }

Sizing::Sizing(const ClusterShape& cluster, const v1::Tuning& tuning)
    : cluster_(cluster),
      strategy_(tuning.strategy()),
      least_task_bytes_(strategy_ == v1::STRATEGY_PARTITIONED ? 1 : 2 * kMiB) {}

int Sizing::StreamedPort(std::span<const Size> ports, const std::vector<bool>& allowed) {
  int chosen = -1;
  int64_t to_beat = -1;
  for (size_t port = 0; port < ports.size(); ++port) {
    const int64_t size = ports[port].held();
    if (!allowed[port] || size <= to_beat) continue;
    chosen = static_cast<int>(port);
    to_beat = port == 0 ? std::max(size + size / 4, kMiB) : size;
  }
  return chosen;
}

int Sizing::SpreadPort(std::span<const Size> sizes, std::span<const KeyedPort> ports) {
  if (ports.size() < 2) return -1;
  std::vector<bool> free;
  std::vector<bool> any;
  for (const KeyedPort& port : ports) {
    free.push_back(port.can_stream && port.spread == Spread::kFreely);
    any.push_back(port.can_stream && port.spread != Spread::kNever);
  }
  const int usual = StreamedPort(sizes, free);
  const int largest = StreamedPort(sizes, any);
  return usual < 0 || sizes[largest].held() > 4 * sizes[usual].held() + kMiB ? largest : usual;
}

bool Sizing::ShouldShip(Size held, Size streamed, int64_t shipped_bytes) const {
  if (strategy_ == v1::STRATEGY_PARTITIONED) return false;
  if (held.held() > std::min(cluster_.worker_budget / 2 - shipped_bytes, kLargestCache)) {
    return false;
  }
  if (strategy_ == v1::STRATEGY_BROADCAST || held.held() <= kSmallCache) return true;
  // Each further worker fetches and indexes all of it; an exchange moves both sides once.
  return held.held() <= 2 * streamed.held() / (4 * cluster_.workers - 3);
}

bool Sizing::ShouldTestKeys(Size held, Size scanned) const {
  // Building the filter holds the keys for a moment, and at worst they are all of the rows.
  const bool fits = held.bytes + 16 * held.rows <= cluster_.worker_budget / 8;
  return fits && held.rows * KeyTest::kLeastGain <= scanned.rows;
}

int64_t Sizing::CostlyTasks(std::span<const Size> ports, size_t streamed) const {
  const double pairs_in_task = least_task_bytes_ == 1 ? 1 : 1 << 20;
  double pairs = 1;
  for (const Size& port : ports) pairs *= static_cast<double>(port.rows);
  const int64_t most = std::min<int64_t>(kTasksPerThread * cluster_.threads, ports[streamed].rows);
  return static_cast<int64_t>(
      std::max(std::min(pairs / pairs_in_task, static_cast<double>(most)), 1.0));
}

int Sizing::MostBuckets() const {
  constexpr int64_t kLeastPiece = 32 << 10;
  const int64_t buffer = std::min(cluster_.thread_budget * 3 / 8, 32 * kMiB);
  const int64_t most = std::max({buffer / kLeastPiece, int64_t{16}, int64_t{2} * cluster_.threads});
  return static_cast<int>(
      std::bit_floor<uint64_t>(std::min<int64_t>(most, 1 << kExchangeHashBits)));
}

int Sizing::Buckets(Size held) const {
  const int64_t part = std::clamp<int64_t>(cluster_.thread_budget / 2, 1, 32 * kMiB);
  const int64_t wanted =
      std::max<int64_t>(held.held() / part + 1, kTasksPerThread * cluster_.threads);
  return static_cast<int>(std::bit_ceil<uint64_t>(std::min<int64_t>(wanted, MostBuckets())));
}

int64_t Sizing::TaskBytes(int64_t total) const {
  const int64_t even = total / (kTasksPerThread * std::max(cluster_.threads, 1));
  const int64_t most = std::clamp<int64_t>(cluster_.thread_budget / 2, 1, 32 * kMiB);
  return std::min(std::max(even, least_task_bytes_), most);
}

std::vector<Range> GroupByWeight(std::span<const int64_t> weights, int64_t target) {
  std::vector<Range> groups(1);
  int64_t weight = 0;
  for (uint32_t i = 0; i < weights.size(); ++i) {
    if (weight > 0 && weights[i] > 0 && weight + weights[i] > target) {
      groups.push_back({i, i});
      weight = 0;
    }
    weight += weights[i];
    groups.back().end = i + 1;
  }
  return groups;
}

std::vector<Range> CutEvenly(uint32_t count, int64_t parts) {
  parts = std::clamp<int64_t>(parts, 1, count);
  std::vector<Range> ranges;
  ranges.reserve(parts);
  for (int64_t i = 0; i < parts; ++i) {
    ranges.push_back(
        {static_cast<uint32_t>(count * i / parts), static_cast<uint32_t>(count * (i + 1) / parts)});
  }
  return ranges;
}

}  // namespace tenon
