#pragma once

#include <string>
#include <string_view>

#include "runtime/batch/batch.h"

namespace tenon {

/// Differences between texts that do not count, as bits in the order of v1::Ignore.
using Ignored = unsigned;
constexpr Ignored kIgnoreCase = 1;
constexpr Ignored kIgnoreBlanks = 2;
constexpr Ignored kIgnoreAccents = 4;
constexpr Ignored kIgnoreZeros = 8;

/// Takes an `ignore` option.
template <class Option>
Ignored IgnoredOf(const Option& option) {
  Ignored ignored = 0;
  for (const int value : option) ignored |= 1U << value >> 1;
  return ignored;
}

/// Appends the spelling that all texts share which differ from this one only in those ways.
void AppendLoosened(std::string& out, std::string_view text, Ignored ignored);

/// Does that to a column of text, and gives any other as it is.
Result<Column> Loosen(const Column& column, Ignored ignored);

}  // namespace tenon
