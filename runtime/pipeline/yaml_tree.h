#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/base/status.h"
#include "runtime/base/utf8.h"

namespace tenon {

struct YamlNode;
using YamlPtr = std::shared_ptr<const YamlNode>;

/// A YAML value. Scalars stay text, since only the field that takes one knows its type.
struct YamlNode {
  enum class Kind { kNull, kScalar, kList, kMap };

  struct Entry {
    std::string key;
    int line = 0;
    YamlPtr value;
  };

  Kind kind = Kind::kNull;
  int line = 0;

  /// A scalar's text, or a null's spelling if that is a word.
  std::string text;

  std::vector<YamlPtr> items;

  /// In the file's order, with no key twice.
  std::vector<Entry> entries;

  /// Gives null if there is no such key.
  const YamlNode* Find(std::string_view key) const;
};

/// Parses one YAML or JSON document, in UTF-8 or UTF-16. Aliases and merge keys are resolved, and
/// the tree is of bounded depth and size even when they are followed.
Result<YamlPtr> ParseYaml(std::string_view bytes, const std::string& file);

/// How a message about a line starts, such as "sales.yaml:7: ".
std::string PlaceOf(const std::string& file, int line);

}  // namespace tenon
