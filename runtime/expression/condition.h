#pragma once

#include <functional>
#include <string>

#include "runtime/expression/expression.h"
#include "runtime/values/extent.h"

namespace tenon {

namespace expression {
struct Syntax;
}  // namespace expression

/// For each column of one schema: the column of another that always equals it, or -1.
using Places = std::vector<int>;

/// Places for a schema whose columns stay where they are.
Places SamePlaces(int columns);

/// Gives what is known of a column's values in some rows.
using Extents = std::function<Extent(int column)>;

/// A condition that cannot fail, cut at its ANDs and ORs so that parts of it can be tested alone.
/// By default it always holds.
class Condition {
 public:
  /// What a comparison of a column with constants tells of the column. Values are of its type.
  struct Bounds {
    int column = 0;

    /// Each may be null. A value that equals one may or may not pass.
    Column low;
    Column high;

    /// Null unless only these pass.
    Column values;
  };

  /// Requires that Expression::BindCondition takes `sql`. Leaves out the first of its ANDed parts
  /// that could fail, and those after it.
  static Result<Condition> Bind(std::string_view sql, const arrow::Schema& schema);

  bool always() const { return !test_ && parts_.empty(); }

  /// Gives what it implies of the columns that have a place, over those places. So from
  /// (a = 1 and b = 2) or (a = 3 and b = 4) it gives a = 1 or a = 3.
  Condition On(const Places& places) const;

  /// The conditions that must all hold.
  std::vector<Condition> Split() const;

  /// In rising order.
  std::vector<int> columns() const;

  /// Gives the rows for which it is true, in order.
  Result<std::vector<uint32_t>> Select(const Batch& batch) const;

  /// False only if no row can pass.
  bool MayHold(const Extents& extents) const;

  /// Nothing unless it is one comparison.
  std::optional<Bounds> bounds() const;

  /// As SQL, with the names that its columns had where it was written.
  std::string text() const;

 private:
  struct Test;

  static Result<Condition> Bind(const expression::Syntax& node, std::string_view sql,
                                const arrow::Schema& schema);

  /// Either one test, with where each column that it reads is now; or all or any of the parts.
  std::shared_ptr<const Test> test_;
  std::vector<int> places_;
  std::vector<Condition> parts_;
  bool any_ = false;
};

}  // namespace tenon
