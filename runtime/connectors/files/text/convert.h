#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "runtime/batch/batch.h"
#include "runtime/connectors/files/text/cell.h"
#include "runtime/connectors/files/text/inference.h"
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

  /// For a declared date, time or timestamp: as strptime has it, or empty for ISO 8601.
  std::string format;

  /// For an inferred date or timestamp.
  DateParts date_order = DateParts::kYearFirst;

  /// For a declared number or time, in place of `format` and `style`. May be null.
  std::shared_ptr<const v1::Pattern> pattern;

  /// For numbers, in a file that has no style of its own for the column.
  NumberStyle style;

  /// What the values that were seen show.
  TypeGuess guess;

  /// Whether a scan must check that the values are still as `guess` has them.
  bool watched = false;

  static ColumnRule Inferred(std::string name, TypeGuess guess);

  /// Whether it is declared a number, and read in the style that its values show.
  bool has_style() const;
};

/// Gives the cells as a column of the rule's type. A cell that does not fit becomes NULL, and adds
/// a fault. Cells need their padding only for strings, patterns and inferred types.
Result<Column> ConvertCells(std::span<const Cell> cells, const ColumnRule& rule,
                            const NumberStyle& style, std::vector<Fault>& faults);

/// Says that a value, which is already quoted, does not fit a column.
std::string DescribeMisfit(const ColumnRule& rule, const std::string& value);

}  // namespace tenon
