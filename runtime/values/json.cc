#include "runtime/values/json.h"

#include <utility>

#include "runtime/base/names.h"
#include "runtime/base/text.h"
#include "runtime/values/json_copier.h"

namespace tenon {
namespace {

namespace json = simdjson::ondemand;

constexpr int kMaxDepth = 256;

/// By JSON's grammar, whatever its size; or NaN or Infinity, as Python writes them.
bool IsJsonNumber(std::string_view text) {
  auto take = [&text](std::string_view any) {
    const bool found = !text.empty() && any.find(text[0]) != std::string_view::npos;
    if (found) text.remove_prefix(1);
    return found;
  };
  auto take_digits = [&text] {
    const size_t count = std::ranges::find_if_not(text, IsAsciiDigit) - text.begin();
    text.remove_prefix(count);
    return count > 0;
  };
  if (text == "NaN") return true;
  take("-");
  if (!take("0") && !take_digits()) return text == "Infinity";
  if (take(".") && !take_digits()) return false;
  if (take("eE")) {
    take("+-");
    if (!take_digits()) return false;
  }
  return text.empty();
}

}  // namespace

Status ExplainJson(simdjson::error_code code) {
  const char* cause = "a bracket, comma, colon or quote is missing or out of place";
  if (code == simdjson::STRING_ERROR) cause = "a string has a bad \\ escape";
  if (code == simdjson::UNESCAPED_CHARS) cause = "a string has a raw control character";
  if (code == simdjson::EMPTY) cause = "there is no text";
  return Status::Invalid("not valid JSON: ", cause);
}

Status JsonCopier::Copy(json::value& value, int depth) {
  if (depth > kMaxDepth) {
    return Status::Invalid("values nest deeper than the limit of ", kMaxDepth);
  }
  const std::string_view token = TrimBlanks(value.raw_json_token());
  if (token.starts_with('{')) return CopyObject(value, depth);
  if (token.starts_with('[')) return CopyArray(value, depth);
  if (token.starts_with('"')) {
    std::string_view text;
    ARROW_RETURN_NOT_OK(CheckJson(value.get_string(false).get(text)));
    return PutString(text);
  }
  if (!IsJsonNumber(token) && token != "true" && token != "false" && token != "null") {
    return Status::Invalid("not valid JSON: ", Quote(token), " is not a value");
  }
  Put(token);
  return Status::OK();
}

Status JsonCopier::CopyObject(json::value& value, int depth) {
  json::object object;
  ARROW_RETURN_NOT_OK(CheckJson(value.get_object().get(object)));
  Put("{");
  std::string_view separator;
  for (auto entry : object) {
    json::field field;
    std::string_view key;
    ARROW_RETURN_NOT_OK(CheckJson(std::move(entry).get(field)));
    ARROW_RETURN_NOT_OK(CheckJson(field.unescaped_key(false).get(key)));
    Put(std::exchange(separator, ","));
    ARROW_RETURN_NOT_OK(PutString(key));
    Put(":");
    ARROW_RETURN_NOT_OK(Copy(field.value(), depth + 1));
  }
  Put("}");
  return Status::OK();
}

Status JsonCopier::CopyArray(json::value& value, int depth) {
  json::array array;
  ARROW_RETURN_NOT_OK(CheckJson(value.get_array().get(array)));
  Put("[");
  std::string_view separator;
  for (auto entry : array) {
    json::value element;
    ARROW_RETURN_NOT_OK(CheckJson(std::move(entry).get(element)));
    Put(std::exchange(separator, ","));
    ARROW_RETURN_NOT_OK(Copy(element, depth + 1));
  }
  Put("]");
  return Status::OK();
}

/// Escapes only what must be, so that equal strings give equal text.
Status JsonCopier::PutString(std::string_view text) {
  escaper_.clear();
  escaper_.escape_and_append_with_quotes(text);
  ARROW_RETURN_NOT_OK(CheckJson(escaper_.view().get(text)));
  Put(text);
  return Status::OK();
}

bool AppendCompactJson(std::string_view text, std::string& out) {
  thread_local json::parser parser;
  thread_local JsonCopier copier;
  // The library gives no value for a document that is only a number or a string.
  const simdjson::padded_string list("[" + std::string(text) + "]");
  json::document document;
  json::array items;
  if (parser.iterate(list).get(document) != simdjson::SUCCESS ||
      document.get_array().get(items) != simdjson::SUCCESS) {
    return false;
  }
  const size_t before = out.size();
  out.resize(before + text.size());
  copier.out = out.data() + before;
  int count = 0;
  bool sound = true;
  for (auto item : items) {
    json::value value;
    sound =
        ++count == 1 && std::move(item).get(value) == simdjson::SUCCESS && copier.Copy(value).ok();
    if (!sound) break;
  }
  sound = sound && count == 1 && document.at_end();
  out.resize(sound ? copier.out - out.data() : before);
  return sound;
}

}  // namespace tenon
