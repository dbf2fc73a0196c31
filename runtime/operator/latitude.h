#pragma once

#include <optional>

#include "runtime/expression/condition.h"

namespace tenon {

/// Which of an operator's input rows may be dropped before they reach it. By default none may: it
/// could fail on one, or count on seeing it. Nothing here applies if its rejected output is read.
struct Latitude {
  /// Where a port has the values of the output's columns.
  struct Passage {
    int port = 0;
    Places columns;
  };

  /// The rows of port `to` change nothing unless port `from` has their key.
  struct Pairing {
    int from = 0;
    int to = 0;
  };

  /// An output row that fails a test of these columns need not be made, and dropping the port's
  /// rows that fail it changes no other.
  std::vector<Passage> passages;

  /// These columns are NULL where a row of the other port has found no partner in this one.
  std::optional<Passage> outer;

  std::vector<Pairing> pairings;

  /// Whether all that it does is to drop rows; and their test, up to a part that could fail.
  /// If there is such a part, it has no passage.
  bool filters = false;
  std::optional<Condition> condition;
};

/// Whether values that are equal as keys cannot be told apart, as 1.0 and 1.00 can.
bool KeysAreValues(const TypePtr& a, const TypePtr& b);

}  // namespace tenon
