#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "runtime/connectors/files/text/convert.h"

namespace tenon {

/// What the values seen so far allow a column to be. Their order does not matter.
class TypeGuess {
 public:
  void Add(std::span<const Cell> cells, const NumberStyle& style);
  void Merge(const TypeGuess& other);

  /// The narrowest reading that loses nothing. If it fits the values that were not seen too, seeing
  /// them would give the same one, unless `undecided`.
  ColumnRule Rule(std::string name) const;

  /// Whether the values are dates that read both day first and month first.
  bool undecided() const;

  /// Why a column that looks typed stays text, or is padded, and what to do; empty if there is
  /// nothing to say.
  std::string Warning(const std::string& name) const;

  /// The size of the values' text.
  int64_t bytes() const { return bytes_; }
  bool empty() const { return !has_values_; }

 private:
  std::string WhyText() const;

  uint32_t fits_ = ~uint32_t{0};
  bool has_values_ = false;
  int64_t bytes_ = 0;

  /// For a warning: whether any value has a digit, and the first that is nearly a number.
  bool has_digits_ = false;
  std::string odd_number_;

  /// How many values have a type and how many are plain text, until a few are; the first of those.
  int64_t typed_ = 0;
  int64_t strays_ = 0;
  std::string stray_;

  /// The first value with a blank at either end.
  std::string padded_;
};

}  // namespace tenon
