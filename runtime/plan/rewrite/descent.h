#pragma once

#include <functional>
#include <set>
#include <string>

#include "runtime/plan/plan.h"

namespace tenon {

/// Finds how far towards the sources a test can move. It passes only through nodes that allow it,
/// and whose rows nothing else reads or waits for.
class Descent {
 public:
  /// A port that a test has gone through.
  struct Crossing {
    int node;
    int port;
  };
  using Path = std::vector<Crossing>;

  /// Takes a node and where its output has a test's columns.
  using Visitor = std::function<void(int node, const Places& places)>;

  explicit Descent(std::vector<Node>& nodes);

  /// Null if the node's rejected output is read.
  const Latitude* LatitudeOf(int node) const;

  /// Whether one port reads the node's main output, and nothing else reads it or waits for it.
  bool HasOneReader(int node) const { return readers_[node] == std::array{1, 0}; }

  /// The sources of over `small` rows that had better be scanned for each of their readers, so that
  /// each one's tests can reach its own scan.
  std::set<std::string> SharedScans(int64_t small) const;

  /// Visits the nodes that feed a port and nothing else. `places` are in the port's columns.
  void Enter(int node, int port, const Places& places, Path& path, const Visitor& visit) const;

  /// Notes, at each join on the path, that `target` drops rows which it would have seen.
  void NoteThinning(const Path& path, int target, int own_join = -1);

  std::vector<Node>& nodes;

 private:
  /// By node and output port. A node that others wait for counts as read.
  std::vector<std::array<int, 2>> readers_;
};

/// Gives the places that two steps lead to.
Places Chained(const Places& first, const Places& second);

}  // namespace tenon
