#include "runtime/pipeline/to_yaml.h"

#include <algorithm>
#include <format>
#include <map>
#include <vector>

#include "runtime/pipeline/load.h"
#include "runtime/values/text.h"

namespace tenon {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;
using Texts = std::vector<std::string>;

constexpr size_t kWidth = 100;

/// Whether YAML would lose or change it, outside double quotes. The two-byte controls count too.
bool IsControl(std::string_view text, size_t at) {
  const auto byte = static_cast<uint8_t>(text[at]);
  return byte < ' ' || byte == 0x7F ||
         (byte == 0xC2 && at + 1 < text.size() && static_cast<uint8_t>(text[at + 1]) < 0xA0);
}

bool HasControls(std::string_view text, std::string_view but = "") {
  for (size_t at = 0; at < text.size(); ++at) {
    if (IsControl(text, at) && but.find(text[at]) == std::string_view::npos) return true;
  }
  return false;
}

std::string Scalar(std::string_view text) {
  const auto is_word = [](char c) {
    return IsAsciiDigit(c) || (LowerAscii(c) >= 'a' && LowerAscii(c) <= 'z') || c == '_' ||
           c == '/';
  };
  const auto is_plain = [&](char c) {
    return is_word(c) || std::string_view(" .-()").find(c) != std::string_view::npos;
  };
  if (!text.empty() && is_word(text.front()) && text.back() != ' ' && LowerAscii(text) != "null" &&
      std::ranges::all_of(text, is_plain)) {
    return std::string(text);
  }
  std::string quoted;
  if (!HasControls(text) && text.find_first_of("\"\\") != std::string_view::npos) {
    for (const char c : text) quoted.append(c == '\'' ? 2 : 1, c);
    return "'" + quoted + "'";
  }
  for (size_t at = 0; at < text.size(); ++at) {
    if (text[at] == '\n' || text[at] == '\t' || text[at] == '\r') {
      quoted += text[at] == '\n' ? "\\n" : text[at] == '\t' ? "\\t" : "\\r";
    } else if (IsControl(text, at)) {
      at += static_cast<uint8_t>(text[at]) == 0xC2;
      quoted += std::format("\\u{:04X}", static_cast<uint8_t>(text[at]));
    } else {
      quoted.append(text[at] == '"' || text[at] == '\\' ? "\\" : "").push_back(text[at]);
    }
  }
  return '"' + quoted + '"';
}

/// A value, which is written on one line if that fits and else as a block.
struct Value {
  std::string line;

  /// For a list or a mapping: each item, after "-" or "KEY:".
  Texts heads;
  std::vector<Value> items;

  /// For a text of several lines that a literal block can hold.
  std::string literal;

  static Value Text(const std::string& text) {
    Value value{Scalar(text)};
    const bool fits = !text.empty() && !IsAsciiBlank(text.front()) && !text.ends_with("\n\n");
    if (fits && text.find('\n') != std::string::npos && !HasControls(text, "\n")) {
      value.literal = text;
    }
    return value;
  }

  static Value Of(Texts heads, std::vector<Value> items, bool is_list) {
    std::string line;
    for (size_t i = 0; i < items.size(); ++i) {
      line += (i > 0 ? ", " : "") + (is_list ? "" : heads[i] + " ") + items[i].line;
    }
    return {is_list ? "[" + line + "]" : "{" + line + "}", std::move(heads), std::move(items)};
  }

  bool HasLiteral() const {
    return !literal.empty() || std::ranges::any_of(items, &Value::HasLiteral);
  }

  /// Goes on from `head`, which is already written after `indent` blanks.
  void Write(std::string_view head, size_t indent, bool as_block, std::string& out) const {
    const std::string inner(indent + 2, ' ');
    if (!literal.empty()) {
      out += literal.ends_with('\n') ? " |\n" : " |-\n";
      for (std::string_view rest = literal; !rest.empty();) {
        const std::string_view row = rest.substr(0, rest.find('\n'));
        out.append(row.empty() ? "" : inner).append(row).push_back('\n');
        rest.remove_prefix(std::min(row.size() + 1, rest.size()));
      }
    } else if (items.empty() ||
               (!as_block && !HasLiteral() && indent + head.size() + line.size() < kWidth)) {
      out += " " + line + "\n";
    } else {
      out += head == "-" ? " " : "\n";
      for (size_t i = 0; i < items.size(); ++i) {
        out += (i == 0 && head == "-" ? "" : inner) + heads[i];
        items[i].Write(heads[i], indent + 2, head == "transforms:", out);
      }
    }
  }
};

Value OfMessage(const Message& message, bool may_shorten);

/// `index` is for a repeated field.
Value OfItem(const Message& message, const FieldDescriptor& field, int index) {
  const auto& reflection = *message.GetReflection();
  if (field.message_type() != nullptr) {
    return field.is_repeated()
               ? OfMessage(reflection.GetRepeatedMessage(message, &field, index), true)
               : OfMessage(reflection.GetMessage(message, &field), false);
  }
  switch (field.cpp_type()) {
    case FieldDescriptor::CPPTYPE_STRING:
      return Value::Text(field.is_repeated() ? reflection.GetRepeatedString(message, &field, index)
                                             : reflection.GetString(message, &field));
    case FieldDescriptor::CPPTYPE_BOOL:
      return {reflection.GetBool(message, &field) ? "true" : "false"};
    case FieldDescriptor::CPPTYPE_ENUM: {
      const size_t prefix = field.enum_type()->value(0)->name().rfind('_') + 1;
      return {LowerAscii(reflection.GetEnum(message, &field)->name().substr(prefix))};
    }
    case FieldDescriptor::CPPTYPE_INT32:
      return {std::to_string(reflection.GetInt32(message, &field))};
    case FieldDescriptor::CPPTYPE_INT64:
      return {std::to_string(reflection.GetInt64(message, &field))};
    case FieldDescriptor::CPPTYPE_UINT32:
      return {std::to_string(reflection.GetUInt32(message, &field))};
    case FieldDescriptor::CPPTYPE_UINT64:
      return {std::to_string(reflection.GetUInt64(message, &field))};
    default:
      return {std::format("{}", reflection.GetDouble(message, &field))};
  }
}

Value OfField(const Message& message, const FieldDescriptor& field) {
  if (!field.is_repeated()) return OfItem(message, field, 0);
  const auto& reflection = *message.GetReflection();
  const int count = reflection.FieldSize(message, &field);
  Texts heads;
  std::vector<Value> items;
  std::map<std::string, Value> entries;
  for (int i = 0; i < count; ++i) {
    if (field.is_map()) {
      const Message& entry = reflection.GetRepeatedMessage(message, &field, i);
      entries[OfItem(entry, *field.message_type()->map_key(), 0).line + ":"] =
          OfItem(entry, *field.message_type()->map_value(), 0);
    } else {
      heads.emplace_back("-");
      items.push_back(OfItem(message, field, i));
    }
  }
  if (items.size() == 1 && items.front().items.empty()) return items.front();
  for (auto& [key, value] : entries) {
    heads.push_back(key);
    items.push_back(std::move(value));
  }
  return Value::Of(std::move(heads), std::move(items), !field.is_map());
}

/// With `may_shorten`, a message that has only its first field is that field's text.
Value OfMessage(const Message& message, bool may_shorten) {
  std::vector<const FieldDescriptor*> fields;
  message.GetReflection()->ListFields(message, &fields);
  Texts heads;
  std::vector<Value> items;
  for (const FieldDescriptor* field : fields) {
    Value value = OfField(message, *field);
    if (value.line == "{}" && field->name() == "cache") continue;
    heads.push_back(std::string(field->name()) + ":");
    items.push_back(std::move(value));
  }
  if (may_shorten && items.size() == 1 && fields.front()->index() == 0 &&
      items.front().items.empty()) {
    return items.front();
  }
  return Value::Of(std::move(heads), std::move(items), false);
}

}  // namespace

std::string PipelineToYaml(v1::Pipeline resolved) {
  v1::SubmitRequest escaped = RequestFor(std::move(resolved));
  escaped.mutable_pipeline()->clear_origin();
  const Value root = OfMessage(escaped.pipeline(), false);
  std::string yaml;
  for (size_t i = 0; i < root.items.size(); ++i) {
    yaml += root.heads[i];
    root.items[i].Write(root.heads[i], 0, /*as_block=*/true, yaml);
  }
  return yaml;
}

}  // namespace tenon
