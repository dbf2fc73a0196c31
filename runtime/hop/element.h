#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/base/status.h"

namespace tenon::hop {

/// Whether two names are one to Hop, which ignores case.
bool SameName(std::string_view a, std::string_view b);

/// An element of a Hop file. A `path` such as "lookup/key" leads down from it, ignoring case; a
/// missing element is like an empty one. Variables are not expanded: see Step::Expand.
struct Element {
  std::string tag;
  std::string text;
  int line = 0;
  std::vector<Element> children;

  /// The first element at `path`, or an empty one.
  const Element& At(std::string_view path) const;

  /// Every element at `path`, in order.
  std::vector<const Element*> All(std::string_view path) const;

  bool Has(std::string_view path) const { return !All(path).empty(); }
  const std::string& Text(std::string_view path) const { return At(path).text; }
  std::vector<std::string> Texts(std::string_view path) const;

  /// True for Y, YES, TRUE and T. `absent` is for an element that is missing.
  bool Flag(std::string_view path, bool absent = false) const;

  /// `absent` is for an element that is missing or empty. An error names the tag and its line.
  Result<int64_t> Integer(std::string_view path, int64_t absent = 0) const;
};

/// Gives a document's root. It opens nothing. An error starts with "FILE:LINE: ".
Result<Element> ParseElements(std::string_view xml, const std::string& file);

}  // namespace tenon::hop
