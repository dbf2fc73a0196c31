#include "runtime/transforms/join/inequalities.h"

#include <arrow/type.h>

#include <cmath>

#include "runtime/batch/gather.h"
#include "runtime/values/cast.h"
#include "runtime/values/columns.h"

namespace tenon {
namespace {

/// Gives the rows for which a condition is true, or would fail.
Result<std::vector<bool>> MayHold(const SideExpression& condition, const Batch& rows) {
  std::vector<int64_t> failed;
  ARROW_ASSIGN_OR_RAISE(const Column column, condition.Try(rows, failed));
  const Values<bool> values(*column);
  std::vector<bool> holds(rows.rows);
  for (int64_t row = 0; row < rows.rows; ++row) holds[row] = column->IsValid(row) && values[row];
  for (const int64_t row : failed) holds[row] = true;
  return holds;
}

/// Gives a side's values of an inequality, and lists the rows that are exempt from it.
Result<Column> ValuesOf(const Inequality& inequality, int side, const Batch& rows,
                        std::vector<int64_t>& exempt) {
  ARROW_ASSIGN_OR_RAISE(const Column own, inequality.values[side].Try(rows, exempt));
  Result<Column> values = CastToOrder(own, inequality.type);
  if (!values.ok()) {
    ARROW_ASSIGN_OR_RAISE(values, Cast(own, inequality.type, OnBadValue::kNull));
    for (int64_t row = 0; row < rows.rows; ++row) {
      if ((*values)->IsNull(row) && own->IsValid(row)) exempt.push_back(row);
    }
  }
  for (int64_t row = 0; inequality.approximate && row < rows.rows; ++row) {
    if ((*values)->IsValid(row) && !std::isfinite(Values<double>(**values)[row])) {
      exempt.push_back(row);
    }
  }
  for (const SideExpression& exemption : inequality.exemptions[side]) {
    ARROW_ASSIGN_OR_RAISE(const std::vector<bool> holds, MayHold(exemption, rows));
    for (int64_t row = 0; row < rows.rows; ++row) {
      if (holds[row]) exempt.push_back(row);
    }
  }
  return values;
}

Result<Column> Flags(int64_t rows, std::span<const int64_t> raised) {
  ARROW_ASSIGN_OR_RAISE(BufferPtr bits, arrow::AllocateEmptyBitmap(rows));
  for (const int64_t row : raised) arrow::bit_util::SetBit(bits->mutable_data(), row);
  return Validity(rows).Finish(arrow::boolean(), {std::move(bits)});
}

}  // namespace

Result<Column> SideExpression::Try(const Batch& rows, std::vector<int64_t>& failed) const {
  Batch joined{rows.rows, std::vector<Column>(width)};
  for (const auto& [place, own] : columns) joined.columns[place] = rows.columns[own];
  return expression.Try(joined, failed);
}

Result<Batch> Inequalities::BoundsOf(int side, const Batch& rows) const {
  std::vector<Pick> picks;
  for (const SideExpression& filter : filters[side]) {
    ARROW_ASSIGN_OR_RAISE(const std::vector<bool> holds, MayHold(filter, rows));
    for (uint32_t row = 0; row < rows.rows; ++row) {
      if (row == picks.size()) picks.push_back({0, row});
      if (!holds[row]) picks[row] = {};
    }
  }
  Batch bounds{.rows = rows.rows};
  for (const Inequality& inequality : chosen) {
    std::vector<int64_t> exempt;
    ARROW_ASSIGN_OR_RAISE(Column values, ValuesOf(inequality, side, rows, exempt));
    if (!picks.empty()) {
      ARROW_ASSIGN_OR_RAISE(values, PickValues(values->type(), {values}, picks));
      std::erase_if(exempt, [&](int64_t row) { return picks[row].column == Pick::kNull; });
    }
    bounds.columns.push_back(std::move(values));
    ARROW_ASSIGN_OR_RAISE(bounds.columns.emplace_back(), Flags(rows.rows, exempt));
  }
  return bounds;
}

Result<Batch> Inequalities::Loosest(int side, const Batch& bounds, std::span<const int32_t> groups,
                                    int count) const {
  Batch loosest{.rows = count};
  for (size_t i = 0; i < chosen.size(); ++i) {
    const Column& column = bounds.columns[2 * i];
    ARROW_ASSIGN_OR_RAISE(const Moments values, Moments::Of(column, chosen[i].type));
    const Values<bool> is_exempt(*bounds.columns[2 * i + 1]);
    std::vector<std::optional<OrderedValue>> best(count);
    std::vector<Pick> picks(count);
    std::vector<int64_t> exempt;
    for (uint32_t row = 0; row < bounds.rows; ++row) {
      const int32_t group = groups[row];
      if (is_exempt[row]) exempt.push_back(group);
      const std::optional<OrderedValue> value = values[row];
      if (value && (!best[group] || (value < best[group]) == (side == chosen[i].lower_side))) {
        best[group] = value;
        picks[group] = {0, row};
      }
    }
    ARROW_ASSIGN_OR_RAISE(loosest.columns.emplace_back(),
                          PickValues(column->type(), {column}, picks));
    ARROW_ASSIGN_OR_RAISE(loosest.columns.emplace_back(), Flags(count, exempt));
  }
  return loosest;
}

}  // namespace tenon
