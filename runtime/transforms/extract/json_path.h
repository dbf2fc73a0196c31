#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/base/status.h"

namespace tenon {

/// A value of a JSON document, whose text must outlive it.
struct JsonNode {
  /// Requires what AppendCompactJson gave. Takes the first value off `compact`.
  static JsonNode Take(std::string_view& compact);

  bool is_null() const { return json == "null"; }
  bool is_object() const { return json.starts_with('{'); }
  bool is_array() const { return json.starts_with('['); }

  /// Without its quotes and escapes, if it is a string.
  std::string text() const;

  /// As it is written, and likewise its name within an object.
  std::string_view json;
  std::string_view name;
  std::vector<JsonNode> children;
};

/// A JSONPath with names, wildcards, `..`, indexes, slices and filters. Immutable.
class JsonPath {
 public:
  /// When an object that lacks the path's last name gives a null, in place of no match.
  enum class Missing { kNever, kUnlessSearching, kAlways };

  /// An error says that it is not supported.
  static Result<JsonPath> Parse(std::string_view path);

  std::vector<const JsonNode*> Find(const JsonNode& root, Missing missing) const;

 private:
  class Parser;
  struct Test;

  struct Step {
    enum class Kind { kName, kAll, kIndexes, kSlice, kFilter };

    Kind kind = Kind::kAll;

    /// Whether it follows `..`, and so applies at any depth.
    bool searches = false;
    std::string name;

    /// For a slice, its start and end. Negative ones count from the end.
    std::vector<int64_t> indexes;

    /// A value passes if it passes all tests of any one list.
    std::vector<std::vector<std::shared_ptr<const Test>>> tests;
  };

  static void Apply(const Step& step, const JsonNode& node, bool fills,
                    std::vector<const JsonNode*>& found);

  std::vector<Step> steps_;
};

}  // namespace tenon
