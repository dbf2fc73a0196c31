#include "runtime/hop/environment.h"

#include <re2/re2.h>

#include "runtime/base/text.h"
#include "runtime/hop/project.h"
#include "runtime/values/json.h"
#include "runtime/values/json_parts.h"

namespace tenon::hop {
namespace {

/// Java's escapes are JSON's, but that a backslash before any other character is dropped.
Result<std::string> Unescaped(std::string_view text) {
  std::string json = "\"";
  for (size_t i = 0; i < text.size(); ++i) {
    const bool escaped = text[i] == '\\';
    if (escaped) ++i;
    if (escaped && i < text.size() &&
        std::string_view("tnrfu").find(text[i]) != std::string_view::npos) {
      json += {'\\', text[i]};
      continue;
    }
    std::string quoted;
    AppendJsonString(text.substr(std::min(i, text.size()), 1), quoted);
    json += quoted.substr(1, quoted.size() - 2);
  }
  std::string plain;
  json += '"';
  if (!AppendCompactJson(json, plain)) {
    return Status::Invalid("a \\u lacks its four digits; write \\\\ for a backslash");
  }
  plain.clear();
  JsonParts().AppendText(json, plain);
  return plain;
}

}  // namespace

Result<Assignments> ReadProperties(const Access& access, const std::string& path) {
  static const RE2 line(R"([ \t\f\n]*(?:[#!].*|((?:(?s:\\.)|[^\\\n])+)))");
  static const RE2 continued(R"((\\\\)|\\\n[ \t\f]*)");
  static const RE2 pair(R"(((?:\\.|[^\\=: \t\f])*)[ \t\f]*[=:]?[ \t\f]*(.*))");
  ARROW_ASSIGN_OR_RAISE(std::string text, ReadSmallText(access, path));
  RE2::GlobalReplace(&text, "\r\n?", "\n");
  Assignments assignments;
  absl::string_view rest = text;
  for (std::string whole, name, value; RE2::Consume(&rest, line, &whole);) {
    RE2::GlobalReplace(&whole, continued, R"(\1)");
    if (TrimBlanks(whole).empty() || !RE2::FullMatch(whole, pair, &name, &value)) continue;
    auto& [own_name, own_value] = assignments.emplace_back();
    ARROW_RETURN_NOT_OK(
        Prefix(path, Unescaped(name).Value(&own_name) & Unescaped(value).Value(&own_value)));
  }
  return assignments;
}

Result<Assignments> ReadEnvironment(const Access& access, const std::string& path) {
  if (LowerAscii(path).ends_with(".properties")) return ReadProperties(access, path);
  ARROW_ASSIGN_OR_RAISE(const Element config, ReadJson(access, path));
  if (!config.children.empty() && !config.Has("variables") && !config.Has("description")) {
    return Status::Invalid(path, " has no 'variables'; give the file of a Hop environment");
  }
  Assignments assignments;
  for (const Element* variable : config.All("variables")) {
    assignments.emplace_back(variable->Text("name"), variable->Text("value"));
  }
  return assignments;
}

}  // namespace tenon::hop
