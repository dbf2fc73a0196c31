#pragma once

#include <array>
#include <optional>
#include <utility>
#include <vector>

#include "runtime/expression/expression.h"
#include "runtime/keys/key_spec.h"
#include "runtime/transforms/join/combinations.h"
#include "runtime/transforms/lookup/moments.h"

namespace tenon {

/// A part of a join's condition that reads one side alone.
struct SideExpression {
  /// As Expression::Try, on rows of that side.
  Result<Column> Try(const Batch& rows, std::vector<int64_t>& failed) const;

  Expression expression;
  int width = 0;

  /// Each column that it reads: its place among the join's, and in the side's rows.
  std::vector<std::pair<int, int>> columns;
};

/// A value of one side's row that is below a value of the other's, in every pair that matches.
struct Inequality {
  std::vector<SideExpression> values;
  int lower_side = 0;
  bool strict = false;

  /// In which the values compare; see Moments.
  TypePtr type;

  /// Whether terms of an inexact type were moved, so that it says nothing of infinities.
  bool approximate = false;

  /// By side: a row for which one of these holds is exempt.
  std::array<std::vector<SideExpression>, 2> exemptions;
};

/// What an index can use of a join's condition. It only narrows the pairs that are tried: each of
/// those must still meet the whole condition.
///
/// The *bounds* of some rows are a batch with two columns for each inequality: the row's value, or
/// NULL if it can match only an exempt row; and whether it is exempt, as a row is whose value
/// cannot be computed.
struct Inequalities {
  bool empty() const { return chosen.empty(); }

  Result<Batch> BoundsOf(int side, const Batch& rows) const;

  /// Gives `count` rows of bounds, each of which admits all that those of its group do.
  Result<Batch> Loosest(int side, const Batch& bounds, std::span<const int32_t> groups,
                        int count) const;

  /// At most two.
  std::vector<Inequality> chosen;

  /// By side: what each of its rows must meet.
  std::array<std::vector<SideExpression>, 2> filters;
};

/// What a join's condition implies.
struct Implied {
  /// By side: further key columns.
  std::array<KeySpec, 2> keys;
  Inequalities inequalities;
};

/// Requires that `where` binds as a condition over `columns`, which are an inner join's.
Result<Implied> Analyse(std::string_view where, const JoinedColumns& columns);

}  // namespace tenon
