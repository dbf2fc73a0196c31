#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "runtime/batch/batch.h"
#include "tenon/v1/steps.pb.h"

namespace tenon {

/// How consecutive rows divide into runs. Only a lone run may be empty.
struct Runs {
  /// Where each run starts, and then where the last one ends.
  std::vector<uint32_t> bounds;

  /// For each row, its run.
  std::vector<uint32_t> ids;

  int64_t size() const { return std::ssize(bounds) - 1; }
  int64_t rows() const { return std::ssize(ids); }
};

/// One column of a group_adjacent, bound to its input.
struct RunSummary {
  static Result<RunSummary> Bind(const v1::GroupAdjacent::Summary& options,
                                 const arrow::Schema& input);

  /// The input's column, or -1 for none.
  int column = -1;
  TypePtr type;

  /// Whether it gives a value for each row, not for each run.
  bool by_row = false;

  /// Takes that column, which is null for none, and whole runs.
  std::function<Result<Column>(const Column& values, const Runs& runs)> evaluate;
};

}  // namespace tenon
