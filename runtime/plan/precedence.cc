#include "runtime/plan/precedence.h"

#include <map>
#include <string>
#include <utility>

#include "runtime/plan/inputs.h"

namespace tenon {

Precedence::Precedence(const v1::Pipeline& pipeline)
    : edges_(pipeline.transforms_size()), read_(edges_.size()) {
  std::map<std::string, int> places;
  for (int i = 0; i < pipeline.transforms_size(); ++i) places[pipeline.transforms(i).name()] = i;
  const auto link = [&](const std::string& name, std::vector<int>& edges) {
    if (const auto found = places.find(name); found != places.end()) edges.push_back(found->second);
  };
  for (int i = 0; i < pipeline.transforms_size(); ++i) {
    v1::Transform transform = pipeline.transforms(i);
    ForEachInput(transform, [&](const std::string& output, auto) {
      link(TransformOf(output), edges_[i].inputs);
    });
    for (const std::string& name : transform.after()) link(name, edges_[i].after);
    for (const int input : edges_[i].inputs) read_[input] = true;
  }
}

bool Precedence::Prefer(int earlier, int later) {
  if (Ordered(earlier, later)) return false;
  edges_[later].preferred.push_back(earlier);
  return true;
}

std::vector<Precedence::Way> Precedence::Reached(int later) const {
  std::vector<Way> ways(edges_.size(), kNot);
  std::vector<std::pair<int, Way>> open = {{later, kOtherwise}};
  const auto follow = [&](const std::vector<int>& edges, Way way) {
    for (const int earlier : edges) {
      if (ways[earlier] < way) open.emplace_back(earlier, ways[earlier] = way);
    }
  };
  while (!open.empty()) {
    const auto [at, way] = open.back();
    open.pop_back();
    follow(edges_[at].inputs, way);
    follow(edges_[at].preferred, way);
    follow(edges_[at].after, kByAfter);
  }
  return ways;
}

}  // namespace tenon
