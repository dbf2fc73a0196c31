#include "runtime/plan/rewrite/descent.h"

#include <arrow/type.h>

namespace tenon {

Places Chained(const Places& first, const Places& second) {
  Places places = first;
  for (int& place : places) place = place < 0 ? -1 : second[place];
  return places;
}

Descent::Descent(std::vector<Node>& nodes) : nodes(nodes), readers_(nodes.size()) {
  for (const Node& node : nodes) {
    for (const int earlier : node.after) ++readers_[earlier][kRejectedPort];
    for (const Node::Port& port : node.inputs) {
      for (const OutputRef& source : port.sources) ++readers_[source.node][source.port];
    }
  }
}

const Latitude* Descent::LatitudeOf(int node) const {
  return readers_[node][kRejectedPort] > 0 ? nullptr : &nodes[node].traits().latitude;
}

std::set<std::string> Descent::SharedScans(int64_t small) const {
  std::set<std::string> names;
  for (size_t i = 0; i < nodes.size(); ++i) {
    if (nodes[i].traits().rereads && nodes[i].estimated_rows > small &&
        readers_[i][kMainPort] > 1 && readers_[i][kRejectedPort] == 0) {
      names.insert(nodes[i].name);
    }
  }
  return names;
}

void Descent::Enter(int node, int port, const Places& places, Path& path,
                    const Visitor& visit) const {
  const Node::Port& input = nodes[node].inputs[port];
  path.push_back({node, port});
  for (size_t i = 0; i < input.sources.size(); ++i) {
    const int source = input.sources[i].node;
    if (!HasOneReader(source)) continue;
    Places own = places;
    for (int& place : own) {
      if (place < 0 || input.layouts[i].empty()) continue;
      const TypePtr& type = input.schema->field(place)->type();
      place = input.layouts[i][place];
      if (!nodes[source].traits().output->field(place)->type()->Equals(*type)) place = -1;
    }
    visit(source, own);
  }
  path.pop_back();
}

void Descent::NoteThinning(const Path& path, int target, int own_join) {
  for (const auto [node, port] : path) {
    if (nodes[node].joins) nodes[node].thinned.push_back({port, target, node == own_join});
  }
}

}  // namespace tenon
