#pragma once

#include <optional>
#include <string>

#include "runtime/batch/batch.h"
#include "runtime/values/decimal.h"

namespace tenon {

/// A value in a form that orders as the value does. Only those of one type compare.
struct Limit {
  Int128 number = 0;
  std::string text;

  auto operator<=>(const Limit&) const = default;
};

/// The least and the greatest of some values. Either may be unknown.
struct Extent {
  /// Whether a type's values have limits: integers, decimals, dates, timestamps and plain text.
  static bool Covers(const TypePtr& type);

  /// Of the values that are not NULL, if there are any. Requires a type that it covers.
  static std::optional<Extent> Of(const arrow::Array& column);

  /// Takes in the values of another. Requires that both know their limits.
  void Widen(const Extent& other);

  bool Overlaps(const Extent& other) const;

  std::optional<Limit> low;
  std::optional<Limit> high;
};

}  // namespace tenon
