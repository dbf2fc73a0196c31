#pragma once

#include <memory>
#include <vector>

#include "runtime/operator/context.h"
#include "runtime/operator/transform.h"
#include "runtime/values/inferred.h"

namespace tenon {

struct SortColumn {
  int column = 0;
  bool descending = false;
  bool nulls_first = false;
  /// For text.
  Reading reading = Reading::kText;
};

/// Gives a transform that emits its input in order when it ends: stable, with NaN above
/// every number. It sorts any number of rows within its share of memory, by merging spilled runs.
std::unique_ptr<Transform> MakeSorter(std::vector<SortColumn> by, Context& context);

}  // namespace tenon
