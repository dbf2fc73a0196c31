#include <arrow/type.h>
#include <algorithm>

#include "runtime/plan/rewrite/rules.h"

namespace tenon {
namespace {

bool PassesNulls(const Condition& condition, const arrow::Schema& schema) {
  Batch row{1, std::vector<Column>(schema.num_fields())};
  for (const int column : condition.columns()) {
    if (!Nulls(schema.field(column)->type(), 1).Value(&row.columns[column]).ok()) return true;
  }
  const auto passed = condition.Select(row);
  return !passed.ok() || !passed->empty();
}

/// Moves one condition of one filter.
class ConditionPush {
 public:
  ConditionPush(Descent& descent, int filter, Condition condition, std::vector<PartnerTest>& tests)
      : descent_(descent), filter_(filter), condition_(std::move(condition)), tests_(tests) {}

  /// Gives whether it is now tested in all rows before they reach the filter.
  bool Run() {
    return Enter(filter_, 0, SamePlaces(descent_.nodes[filter_].traits().output->num_fields()));
  }

 private:
  /// Gives whether all that it implies of the port is tested in all of the port's rows.
  bool Enter(int node, int port, const Places& places) {
    const std::string text = condition_.On(places).text();
    size_t tested = 0;
    descent_.Enter(node, port, places, path_, [&](int source, const Places& own) {
      tested += static_cast<size_t>(Visit(source, own) && condition_.On(own).text() == text);
    });
    return tested == descent_.nodes[node].inputs[port].sources.size();
  }

  /// Gives whether the node's output is then free of rows that fail.
  bool Visit(int node, const Places& places) {
    const Condition here = condition_.On(places);
    if (here.always()) return false;
    Node& target = descent_.nodes[node];
    const Latitude& latitude = target.traits().latitude;
    bool done = false;
    for (const auto& [port, columns] : latitude.passages) {
      const Places there = Chained(places, columns);
      done |= Enter(node, port, there) && condition_.On(there).text() == here.text();
    }
    if (latitude.outer) NoteOuter(node, *latitude.outer, places);
    if (done) return true;
    const bool pays = target.traits().sifts || std::ranges::any_of(path_, [&](auto crossing) {
                        return descent_.nodes[crossing.node].traits().shape != Shape::kRowByRow;
                      });
    if (!pays) return false;
    target.early_tests.push_back({here, filter_});
    descent_.NoteThinning(path_, node);
    return true;
  }

  void NoteOuter(int node, const Latitude::Passage& outer, const Places& places) {
    const Condition there = condition_.On(Chained(places, outer.columns));
    if (there.always() || PassesNulls(there, *descent_.nodes[node].inputs[outer.port].schema)) {
      return;
    }
    tests_.push_back({node, {outer.port, 1 - outer.port}, there, path_});
  }

  Descent& descent_;
  const int filter_;
  const Condition condition_;
  std::vector<PartnerTest>& tests_;
  Descent::Path path_;
};

}  // namespace

std::vector<PartnerTest> PushConditions(Descent& descent) {
  std::vector<PartnerTest> tests;
  for (int node = 0; node < std::ssize(descent.nodes); ++node) {
    const Latitude* latitude = descent.LatitudeOf(node);
    if (latitude == nullptr || !latitude->condition) continue;
    bool moved = !latitude->passages.empty();
    for (Condition& part : latitude->condition->Split()) {
      moved &= ConditionPush(descent, node, std::move(part), tests).Run();
    }
    descent.nodes[node].demand.tested = moved;
  }
  return tests;
}

}  // namespace tenon
