#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "runtime/batch/batch.h"
#include "runtime/connectors/files/text/cell.h"
#include "runtime/connectors/files/text/spelling.h"

namespace tenon {

namespace v1 {
class Pattern;
}

/// How the cells of one column become values.
struct ColumnRule {
  std::string name;

  /// Null for a column that a pipeline names but leaves to inference.
  TypePtr type;

  /// A declared type takes whatever PostgreSQL would; an inferred one only what loses nothing.
  bool declared = false;

  /// For a declared date or timestamp: as strptime has it, or empty for ISO 8601.
  std::string format;

  /// For an inferred date or timestamp.
  DateParts date_order = DateParts::kYearFirst;

  /// For a declared number or time, in place of `format` and the file's style. May be null.
  std::shared_ptr<const v1::Pattern> pattern;
};

/// Gives the cells as a column of the rule's type. A cell that does not fit becomes NULL, and adds
/// a fault. Cells need their padding only for strings, patterns and inferred types.
Result<Column> ConvertCells(std::span<const Cell> cells, const ColumnRule& rule,
                            const NumberStyle& style, std::vector<Fault>& faults);

/// Says that a value, which is already quoted, does not fit a column.
std::string DescribeMisfit(const ColumnRule& rule, const std::string& value);

}  // namespace tenon
