#include "runtime/transforms/extract/json_path.h"

#include <re2/re2.h>

#include <algorithm>
#include <compare>
#include <ranges>

#include "runtime/base/names.h"
#include "runtime/base/text.h"
#include "runtime/values/json_parts.h"
#include "runtime/values/parse.h"

namespace tenon {
namespace {

using Text = std::string_view;

Text TakeString(Text& json) {
  size_t end = 1;
  while (json[end] != '"') end += json[end] == '\\' ? 2 : 1;
  const Text string = json.substr(0, end + 1);
  json.remove_prefix(string.size());
  return string;
}

std::string Unquoted(Text json) {
  if (!json.starts_with('"')) return std::string(json);
  if (json.find('\\') == Text::npos) return std::string(json.substr(1, json.size() - 2));
  thread_local JsonParts parts;
  std::string text;
  parts.AppendText(json, text);
  return text;
}

bool IsCalled(const JsonNode& member, const std::string& name) {
  const Text bare = member.name.substr(1, member.name.size() - 2);
  return bare.find('\\') == Text::npos ? bare == name : Unquoted(member.name) == name;
}

}  // namespace

JsonNode JsonNode::Take(std::string_view& compact) {
  JsonNode node{.json = compact};
  if (node.is_object() || node.is_array()) {
    if (compact[1] == '}' || compact[1] == ']') compact.remove_prefix(1);
    while (compact.front() != '}' && compact.front() != ']') {
      compact.remove_prefix(1);
      const Text name = node.is_object() ? TakeString(compact) : "";
      compact.remove_prefix(node.is_object() ? 1 : 0);
      node.children.emplace_back(Take(compact)).name = name;
    }
    compact.remove_prefix(1);
  } else if (compact.starts_with('"')) {
    TakeString(compact);
  } else {
    compact.remove_prefix(std::min(compact.find_first_of(",]}"), compact.size()));
  }
  node.json.remove_suffix(compact.size());
  return node;
}

std::string JsonNode::text() const { return Unquoted(json); }

/// Compares what a path finds with a literal. With no operator, it need only find something.
struct JsonPath::Test {
  bool Holds(const JsonNode& node) const {
    const std::vector<const JsonNode*> found = path.Find(node, Missing::kNever);
    if (op.empty()) return !found.empty();
    auto order = std::partial_ordering::unordered;
    if (!found.empty() && found.front()->json.starts_with('"') == quoted) {
      const std::string text = found.front()->text();
      const std::optional<double> a = ParseDouble(text);
      const std::optional<double> b = ParseDouble(literal);
      if (quoted || text == literal) {
        order = text <=> literal;
      } else if (a && b) {
        order = *a <=> *b;
      }
    }
    if (op == "!=") return order != 0;
    return (order == 0 && op.ends_with('=')) || (order < 0 && op.starts_with('<')) ||
           (order > 0 && op.starts_with('>'));
  }

  JsonPath path;
  std::string op;
  std::string literal;
  bool quoted = false;
};

class JsonPath::Parser {
 public:
  explicit Parser(Text path) : rest_(path) {}

  /// Takes steps for as long as there are any. False if one is broken.
  bool TakeSteps(JsonPath& path, bool in_filter) {
    static const RE2 plain_name(R"(([^.\[\]()]+))");
    static const RE2 name_in_filter(R"(([^.\[\]()\s<>=!&|]+))");
    while (rest_.starts_with('.') || rest_.starts_with('[')) {
      Step& step = path.steps_.emplace_back();
      step.searches = Take("..");
      if (!step.searches) Take(".");
      if (Take("[")) {
        if (!TakeSelector(step, in_filter) || !Take("]")) return false;
      } else if (!Take("*")) {
        step.kind = Step::Kind::kName;
        if (!RE2::Consume(&rest_, in_filter ? name_in_filter : plain_name, &step.name))
          return false;
      }
    }
    return true;
  }

  Text rest() const { return rest_; }

 private:
  bool Take(Text word) {
    const size_t start = std::min(rest_.find_first_not_of(' '), rest_.size());
    if (!rest_.substr(start).starts_with(word)) return false;
    rest_.remove_prefix(start + word.size());
    return true;
  }

  bool TakeQuoted(std::string& text) {
    static const RE2 quoted(R"re(\s*('(?:[^'\\]|\\['"\\])*'|"(?:[^"\\]|\\['"\\])*"))re");
    if (!RE2::Consume(&rest_, quoted, &text)) return false;
    text = text.substr(1, text.size() - 2);
    RE2::GlobalReplace(&text, R"(\\(.))", R"(\1)");
    return true;
  }

  bool TakeIndex(std::vector<int64_t>& indexes) {
    static const RE2 number(R"(\s*(-?\d{1,9}))");
    int64_t index = 0;
    if (!RE2::Consume(&rest_, number, &index)) return false;
    indexes.push_back(index);
    return true;
  }

  bool TakeSelector(Step& step, bool in_filter) {
    using enum Step::Kind;
    if (Take("*")) return true;
    step.kind = kName;
    if (TakeQuoted(step.name)) return true;
    step.kind = kFilter;
    if (Take("?(")) return !in_filter && TakeTests(step) && Take(")");
    const bool starts = TakeIndex(step.indexes);
    step.kind = Take(":") ? kSlice : kIndexes;
    if (step.kind == kSlice) {
      step.indexes.resize(1);
      if (!TakeIndex(step.indexes)) step.indexes.push_back(INT32_MAX);
      return true;
    }
    while (Take(",")) {
      if (!TakeIndex(step.indexes)) return false;
    }
    return starts;
  }

  bool TakeTests(Step& step) {
    static const RE2 op(R"(\s*([=!<>]=|[<>]))");
    static const RE2 literal(R"(\s*(true|false|null|-?\d[\d.eE+-]*))");
    for (bool more = true; more; more = Take("||")) {
      step.tests.emplace_back();
      for (bool also = true; also; also = Take("&&")) {
        Test test;
        if (!Take("@") || !TakeSteps(test.path, /*in_filter=*/true)) return false;
        if (RE2::Consume(&rest_, op, &test.op)) {
          test.quoted = TakeQuoted(test.literal);
          if (!test.quoted && !RE2::Consume(&rest_, literal, &test.literal)) return false;
        }
        step.tests.back().push_back(std::make_shared<const Test>(std::move(test)));
      }
    }
    return true;
  }

  absl::string_view rest_;
};

Result<JsonPath> JsonPath::Parse(std::string_view path) {
  path = TrimBlanks(path);
  const std::string steps =
      path.starts_with('$') ? std::string(path.substr(1)) : "." + std::string(path);
  JsonPath parsed;
  Parser parser(steps);
  if (parser.TakeSteps(parsed, /*in_filter=*/false) && parser.rest().empty()) return parsed;
  return Status::Invalid("the JSONPath ", Quote(path), " is not supported near ",
                         Quote(parser.rest()), "; write one such as $.orders[*].id");
}

std::vector<const JsonNode*> JsonPath::Find(const JsonNode& root, Missing missing) const {
  std::vector<const JsonNode*> nodes = {&root};
  for (const Step& step : steps_) {
    const bool fills = &step == &steps_.back() &&
                       missing >= (step.searches ? Missing::kAlways : Missing::kUnlessSearching);
    for (const JsonNode* node : std::exchange(nodes, {})) Apply(step, *node, fills, nodes);
  }
  return nodes;
}

void JsonPath::Apply(const Step& step, const JsonNode& node, bool fills,
                     std::vector<const JsonNode*>& found) {
  using enum Step::Kind;
  static const JsonNode null{.json = "null"};
  const std::vector<JsonNode>& children = node.children;
  const int64_t size = node.is_array() ? std::ssize(children) : 0;
  const auto place = [&](int64_t index) { return index < 0 ? index + size : index; };
  const auto passes = [&](const JsonNode& value) {
    return std::ranges::any_of(step.tests, [&](const auto& tests) {
      return std::ranges::all_of(tests, [&](const auto& test) { return test->Holds(value); });
    });
  };
  if (step.kind == kName && node.is_object()) {
    const auto member = std::find_if(children.rbegin(), children.rend(),
                                     [&](const JsonNode& own) { return IsCalled(own, step.name); });
    if (member != children.rend() || fills)
      found.push_back(member != children.rend() ? &*member : &null);
  } else if (step.kind == kIndexes) {
    for (const int64_t index : step.indexes) {
      if (place(index) >= 0 && place(index) < size) found.push_back(&children[place(index)]);
    }
  } else if (step.kind == kSlice) {
    const int64_t end = std::min(place(step.indexes[1]), size);
    for (int64_t i = std::max<int64_t>(place(step.indexes[0]), 0); i < end; ++i) {
      found.push_back(&children[i]);
    }
  } else if (step.kind == kFilter && node.is_object()) {
    if (passes(node)) found.push_back(&node);
  } else if (step.kind == kAll || (step.kind == kFilter && !step.searches)) {
    for (const JsonNode& child : children) {
      if (step.kind == kAll || passes(child)) found.push_back(&child);
    }
  }
  if (!step.searches) return;
  for (const JsonNode& child : children) Apply(step, child, fills, found);
}

}  // namespace tenon
