#include <algorithm>

#include "runtime/plan/inputs.h"
#include "runtime/plan/rewrite/rules.h"
#include "runtime/transforms/join/cross_join.h"

namespace tenon {
namespace {

bool IsFilteredCrossJoin(const v1::Transform& first, const v1::Transform& second) {
  return first.has_cross_join() && second.has_filter() && !IsGuarded(first.cross_join());
}

/// The filter stays, and finds nothing more to drop.
void FilterInCrossJoin(v1::Transform& first, const v1::Transform& second) {
  std::string& where = *first.mutable_cross_join()->mutable_where();
  const std::string& condition = second.filter().where();
  where = where.empty() ? condition : "(" + where + "\n) is true and (" + condition + "\n)";
}

bool IsDeduplicatedSort(const v1::Transform& first, const v1::Transform& second) {
  return first.has_sort() && second.has_deduplicate() && second.deduplicate().order_by().empty();
}

/// Only the rows that stay are sorted.
void DeduplicateBeforeSort(v1::Transform& first, v1::Transform& second, v1::Pipeline& pipeline) {
  for (v1::Transform& reader : *pipeline.mutable_transforms()) {
    ForEachInput(reader, [&](std::string& output, std::string_view /*option*/) {
      if (output == second.name()) output = first.name();
    });
  }
  v1::Deduplicate& deduplicate = *second.mutable_deduplicate();
  *deduplicate.mutable_order_by() = first.sort().by();
  deduplicate.mutable_input()->Swap(first.mutable_sort()->mutable_input());
  first.mutable_sort()->set_input(0, second.name());
}

}  // namespace

std::optional<v1::Pipeline> Redraw(const v1::Pipeline& drawn, const Descent& descent,
                                   int64_t small) {
  const std::vector<Node>& nodes = descent.nodes;
  const bool large =
      std::ranges::any_of(nodes, [&](const Node& node) { return node.estimated_rows > small; });
  std::map<std::string, int> places;
  for (int i = 0; i < drawn.transforms_size(); ++i) places[drawn.transforms(i).name()] = i;
  std::optional<v1::Pipeline> redrawn;
  for (int node = 0; node < std::ssize(nodes); ++node) {
    const std::vector<Node::Port>& inputs = nodes[node].inputs;
    if (inputs.size() != 1 || inputs[0].sources.size() != 1 || !nodes[node].after.empty()) continue;
    const int source = inputs[0].sources[0].node;
    if (!descent.HasOneReader(source) || descent.LatitudeOf(node) == nullptr) continue;
    const int first = places.at(nodes[source].name);
    const int second = places.at(nodes[node].name);
    const bool filtered = IsFilteredCrossJoin(drawn.transforms(first), drawn.transforms(second));
    if (!filtered &&
        !(large && IsDeduplicatedSort(drawn.transforms(first), drawn.transforms(second))))
      continue;
    if (!redrawn) redrawn = drawn;
    auto& specs = *redrawn->mutable_transforms();
    if (filtered) {
      FilterInCrossJoin(specs[first], specs[second]);
    } else {
      DeduplicateBeforeSort(specs[first], specs[second], *redrawn);
    }
  }
  return redrawn;
}

}  // namespace tenon
