#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "runtime/batch/batch.h"
#include "runtime/values/loosen.h"

namespace tenon {

/// The form that the columns of one key position are brought to, so that equal values have equal
/// bytes on every side.
enum class KeyForm {
  kInteger,  // Integers, booleans, dates, times and timestamps, all in one unit.
  kDouble,
  kNumber,   // Numbers of mixed kinds, by exact value.
  kRounded,  // As kNumber, but a fraction by its nearest double, since some side has doubles.
  kInstant,  // Dates, times or timestamps of mixed units.
  kBytes,    // Text, binary, integers as text, and fixed-width values of one type.
};

struct KeyColumn {
  int column = 0;
  KeyForm form = KeyForm::kInteger;
  int64_t scale = 1;  // For kInstant: what a value is multiplied by.
  bool nulls_equal = false;

  /// If set, gives the values that are compared in place of the column's own, in the type
  /// that was bound.
  std::function<Result<Column>(const Column&)> respell;

  /// What does not count in a text. Absent if its transform has no such option.
  std::optional<Ignored> ignored;

  /// Whether it comes from a condition, and is none that the pipeline lists.
  bool implied = false;

  /// Whether the column's values are compared as they are.
  bool exact() const { return !respell && ignored.value_or(0) == 0; }
};

/// How one input's key is encoded. Keys compare only between specs that were bound together.
using KeySpec = std::vector<KeyColumn>;

/// One input's key columns, and what messages call that input, such as "left".
struct KeySide {
  std::string label;
  SchemaPtr schema;
  std::vector<int> columns;
};

struct BoundKeys {
  std::vector<KeySpec> sides;
  std::vector<std::string> warnings;
};

/// Decides how the sides' keys compare. Fails, with the cast to add, where they cannot.
Result<BoundKeys> BindKeys(const std::vector<KeySide>& sides, bool nulls_equal,
                           std::optional<Ignored> ignored = std::nullopt);

/// As BindKeys, for columns that are compared but identify no row.
Result<BoundKeys> BindValues(const std::vector<KeySide>& sides, bool nulls_equal);

/// The type in which one column of each side is ordered against the other.
Result<TypePtr> CommonOrderType(const KeySide& a, const KeySide& b);

/// The type of a column that is filled from matching keys of either type. It rounds no integer.
TypePtr CommonKeyType(const TypePtr& a, const TypePtr& b);

/// Flags the key's columns in `columns`.
void MarkKeys(const KeySpec& spec, ColumnSet& columns);

/// Gives a row's key for a message, such as "id = 7, code = 'A'".
std::string DescribeKey(const KeySpec& spec, const arrow::Schema& schema, const Batch& batch,
                        int64_t row);

}  // namespace tenon
