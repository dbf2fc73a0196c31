#include <algorithm>

#include "runtime/plan/inputs.h"
#include "runtime/plan/rewrite/rules.h"
#include "runtime/transforms/join/cross_join.h"

namespace tenon {
namespace {

/// The filter stays, and finds nothing more to drop.
bool FilterInCrossJoin(v1::Transform& first, const v1::Transform& second) {
  if (!first.has_cross_join() || !second.has_filter() || IsGuarded(first.cross_join()))
    return false;
  std::string& where = *first.mutable_cross_join()->mutable_where();
  const std::string& condition = second.filter().where();
  where = where.empty() ? condition : "(" + where + "\n) is true and (" + condition + "\n)";
  return true;
}

/// Only the rows that stay are sorted.
bool DeduplicateBeforeSort(v1::Transform& first, v1::Transform& second, v1::Pipeline& pipeline) {
  if (!first.has_sort() || !second.has_deduplicate() || !second.deduplicate().order_by().empty()) {
    return false;
  }
  for (v1::Transform& reader : *pipeline.mutable_transforms()) {
    ForEachInput(reader, [&](std::string& output, std::string_view /*option*/) {
      if (output == second.name()) output = first.name();
    });
  }
  v1::Deduplicate& deduplicate = *second.mutable_deduplicate();
  *deduplicate.mutable_order_by() = first.sort().by();
  deduplicate.mutable_input()->Swap(first.mutable_sort()->mutable_input());
  first.mutable_sort()->set_input(0, second.name());
  return true;
}

}  // namespace

std::optional<v1::Pipeline> Redraw(const v1::Pipeline& drawn, const Descent& descent,
                                   int64_t small) {
  const std::vector<Node>& nodes = descent.nodes;
  const bool large =
      std::ranges::any_of(nodes, [&](const Node& node) { return node.estimated_rows > small; });
  v1::Pipeline pipeline = drawn;
  std::map<std::string, v1::Transform*> specs;
  for (v1::Transform& spec : *pipeline.mutable_transforms()) specs[spec.name()] = &spec;
  bool changed = false;
  for (int node = 0; node < std::ssize(nodes); ++node) {
    const std::vector<Node::Port>& inputs = nodes[node].inputs;
    if (inputs.size() != 1 || inputs[0].sources.size() != 1 || !nodes[node].after.empty()) continue;
    const int source = inputs[0].sources[0].node;
    if (!descent.HasOneReader(source) || descent.LatitudeOf(node) == nullptr) continue;
    v1::Transform& first = *specs.at(nodes[source].name);
    v1::Transform& second = *specs.at(nodes[node].name);
    changed |= FilterInCrossJoin(first, second) ||
               (large && DeduplicateBeforeSort(first, second, pipeline));
  }
  return changed ? std::optional(std::move(pipeline)) : std::nullopt;
}

}  // namespace tenon
