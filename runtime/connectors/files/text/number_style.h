#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "runtime/connectors/files/text/spelling.h"
#include "tenon/v1/scans.pb.h"

namespace tenon {

/// What the values of one column prove of how its numbers are written. 7,25 and 1.234,50 prove a
/// decimal comma; 1.234 and 1 234 prove nothing.
class StyleEvidence {
 public:
  explicit StyleEvidence(v1::StyleFacts& facts) : facts_(facts) {}

  /// Takes in what options say. It comes before the values that they apply to.
  void Assume(const NumberHints& hints);

  /// Gives the text, which has a cell's padding, as a plain number in a style that it may have. It
  /// lies in `room`, or is the text itself. Gives no text if it is a number in no style.
  std::string_view Add(std::string_view text, const NumberHints& hints, Respelt& room);

  void Merge(const v1::StyleFacts& other);

 private:
  void NoteThousands(std::string_view mark, bool proved);

  v1::StyleFacts& facts_;
};

/// Gives the one style that the facts prove for an inferred column, if they do.
std::optional<NumberStyle> ProvedStyle(const v1::StyleFacts& facts);

/// A declared number goes by most of its values, and rejects the rest. Gives nothing if a value
/// such as 1.234 would be taken, and might be a thousand times too small.
std::optional<NumberStyle> LikelyStyle(const v1::StyleFacts& facts);

/// Whether text, which needs no padding, is a number in any usual style.
bool IsNumberInSomeStyle(std::string_view text);

/// Says why no style is proved, and what to set.
std::string DescribeStyleDoubt(const v1::StyleFacts& facts);

}  // namespace tenon
