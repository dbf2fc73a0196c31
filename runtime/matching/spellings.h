#pragma once

#include <array>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/values/loosen.h"

namespace tenon::matching {

/// The ways in which one text key is commonly spelt differently: those of Ignored, and this part of
/// kIgnoreAccents, which the eye cannot see.
constexpr unsigned kForm = 16;
constexpr unsigned kAnyDifference = 31;

/// Gives the spelling that all texts share which differ from this one only in these ways.
std::string Fold(std::string_view text, unsigned differences = kAnyDifference);

/// Gives the fewest ways in which two texts with one Fold differ.
unsigned Differences(std::string_view a, std::string_view b);

/// Such as "case" and "leading zeros".
std::vector<std::string> NameDifferences(unsigned differences);

/// Gives the option that makes up for them, such as "ignore: [case, blanks]".
std::string IgnoreOption(unsigned differences);

/// The lengths that a column's values are padded to.
struct Padding {
  /// For a column of which nothing is known.
  static Padding Guess();

  void Learn(std::string_view value);

  std::set<size_t> with_zeros;
  std::set<size_t> with_spaces;
};

/// Gives the likeliest other spellings of a text.
std::vector<std::string> Respell(std::string_view text, const Padding& padding);

/// A key's values as v1::MatchSample holds them.
std::string PackKey(std::span<const std::string> values);
std::vector<std::string> UnpackKey(std::string_view key);

}  // namespace tenon::matching
