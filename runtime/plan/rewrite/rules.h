#pragma once

#include "runtime/plan/rewrite/descent.h"
#include "tenon/v1/pipeline.pb.h"

/// The rules drop rows early that a later transform would drop anyway. The plan keeps its
/// transforms, and its rows keep their order.
namespace tenon {

/// A join's or lookup's rows that can pass a later filter only with a partner that passes this.
struct PartnerTest {
  int node;
  Latitude::Pairing pairing;
  Condition condition;

  /// From the filter down to the node.
  Descent::Path path;
};

/// Gives the pipeline with a filter's condition in the cross_join before it, and, if a source has
/// over `small` rows, a deduplicate ahead of its sort. Gives nothing if it has neither pair.
std::optional<v1::Pipeline> Redraw(const v1::Pipeline& drawn, const Descent& descent,
                                   int64_t small);

/// Has each part of each filter's condition tested as early as it can be.
std::vector<PartnerTest> PushConditions(Descent& descent);

/// Has the scans on one side of a join test their keys against those of the other side. Of sources
/// with up to `small` rows, that is worth it only on the way to a larger one.
void PushKeys(Descent& descent, const std::vector<PartnerTest>& tests, int64_t small,
              std::vector<KeyTest>& key_tests);

}  // namespace tenon
