#include "runtime/pipeline/json_schema.h"

#include <cstdint>
#include <iomanip>
#include <map>
#include <sstream>
#include <string_view>
#include <vector>

#include "runtime/pipeline/from_yaml.h"

namespace tenon {
namespace {

using google::protobuf::Descriptor;
using google::protobuf::FieldDescriptor;
using Texts = std::vector<std::string>;

// The loader sees every scalar as text, so a number may stand for text and quoted text for a
// number.
constexpr const char* kScalars = R"json(
  "text": {"type": ["string", "number", "boolean"]},
  "template": {"type": "string", "pattern": "\\$\\{"},
  "boolean": {"anyOf": [{"type": "boolean"}, {"type": "string", "pattern": "^(true|True|TRUE|false|False|FALSE)$"}, {"$ref": "#/definitions/template"}]},
  "quoted_number": {"type": "string", "pattern": "^[-+]?[.0-9][-+.0-9a-fA-Fox]*$"})json";

constexpr const char* kNull = R"({"type": "null"})";

std::string Quoted(std::string_view text) {
  return (std::ostringstream() << std::quoted(text)).str();
}

std::string Joined(const Texts& parts, std::string_view separator = ", ") {
  std::string joined;
  for (const std::string& part : parts) joined.append(joined.empty() ? "" : separator).append(part);
  return joined;
}

std::string Reference(std::string_view name) {
  return R"({"$ref": )" + Quoted("#/definitions/" + std::string(name)) + "}";
}

std::string AnyOf(const Texts& schemas, const std::string& description = "") {
  return "{" + description + R"("anyOf": [)" + Joined(schemas) + "]}";
}

std::string Number(const std::string& keywords) {
  return AnyOf({"{" + keywords + "}", Reference("quoted_number"), Reference("template")});
}

std::string Count(int64_t most) {
  return Number(R"("type": "integer", "minimum": 0, "maximum": )" + std::to_string(most));
}

std::string MapOf(const std::string& value) {
  return R"({"type": "object", "additionalProperties": )" + value + "}";
}

/// Gives the keyword with a comma after it, or nothing if there is no comment.
template <class Described>
std::string Description(const Described& described) {
  google::protobuf::SourceLocation place;
  if (!described.GetSourceLocation(&place)) return "";
  Texts words;
  std::istringstream comment(place.leading_comments);
  for (std::string word; comment >> word;) words.push_back(word);
  return words.empty() ? "" : R"("description": )" + Quoted(Joined(words, " ")) + ", ";
}

bool Is(const Descriptor* type, std::string_view name) {
  return type != nullptr && type->full_name() == "tenon.v1." + std::string(name);
}

/// Mirrors the Reader of from_yaml.cc, and gathers a definition for each message that it meets.
class SchemaWriter {
 public:
  std::string Write(const Descriptor& pipeline) {
    const std::string keywords = Mapping(pipeline);
    Texts definitions = {kScalars};
    for (const auto& [name, schema] : definitions_) {
      definitions.push_back("\n  " + Quoted(name) + ": " + schema);
    }
    return "{\"$schema\": \"http://json-schema.org/draft-07/schema#\",\n"
           " \"title\": \"tenon pipeline\",\n " +
           keywords + ",\n \"definitions\": {" + Joined(definitions, ",") + "}}\n";
  }

 private:
  /// The keywords of a message that is written as KEY: VALUE pairs.
  std::string Mapping(const Descriptor& type) {
    Texts properties;
    Texts kinds;
    for (int i = 0; i < type.field_count(); ++i) {
      const FieldDescriptor& field = *type.field(i);
      if (Is(field.message_type(), "Origin")) continue;
      const std::string name = Quoted(field.name());
      properties.push_back("\n    " + name + ": " + AnyOf(Forms(field), Description(field)));
      if (field.real_containing_oneof() != nullptr) {
        kinds.push_back(R"({"required": [)" + name + "]}");
      }
    }
    std::string keywords =
        Description(type) + R"("type": "object", "additionalProperties": false, )";
    if (Is(&type, "Transform")) {
      keywords += R"("required": ["name"], "oneOf": [)" + Joined(kinds) + "], ";
    }
    return keywords + R"("properties": {)" + Joined(properties, ",") + "}";
  }

  /// The ways to write a field. Null leaves it unset, and one value stands for a list of one.
  Texts Forms(const FieldDescriptor& field) {
    if (field.is_map()) {
      const FieldDescriptor& value = *field.message_type()->map_value();
      const bool nullable = Is(value.message_type(), "Parameter");
      return {MapOf(nullable ? AnyOf({Value(value), kNull}) : Value(value)), kNull};
    }
    const std::string value = Value(field);
    if (!field.is_repeated()) return {value, kNull};
    const std::string item = field.name() == "null_values" ? AnyOf({value, kNull}) : value;
    return {R"({"type": "array", "items": )" + item + "}", value, kNull};
  }

  std::string Value(const FieldDescriptor& field) {
    const Descriptor* type = field.message_type();
    if (type == nullptr) return Scalar(field);
    const std::string name(type->full_name());
    if (const auto [place, added] = definitions_.try_emplace(name); added) {
      const std::string mapping = "{" + Mapping(*type) + "}";
      // A transform needs more than its first field.
      place->second = Is(type, "Transform") ? mapping : AnyOf({mapping, Scalar(field)});
    }
    return Reference(name);
  }

  /// A scalar where a message is due sets its first field.
  static std::string Scalar(const FieldDescriptor& field) {
    switch (field.cpp_type()) {
      case FieldDescriptor::CPPTYPE_STRING:
        return Reference("text");
      case FieldDescriptor::CPPTYPE_BOOL:
        return Reference("boolean");
      case FieldDescriptor::CPPTYPE_INT32:
      case FieldDescriptor::CPPTYPE_UINT32:
        return Count(INT32_MAX);
      case FieldDescriptor::CPPTYPE_UINT64:
        return Count(INT64_MAX);
      case FieldDescriptor::CPPTYPE_INT64:
        return Number(R"("type": "integer")");
      case FieldDescriptor::CPPTYPE_DOUBLE:
        return Number(R"("type": "number")");
      case FieldDescriptor::CPPTYPE_ENUM: {
        Texts choices = Choices(*field.enum_type());
        for (std::string& choice : choices) choice = Quoted(choice);
        return AnyOf({R"({"enum": [)" + Joined(choices) + "]}", Reference("template")});
      }
      case FieldDescriptor::CPPTYPE_MESSAGE:
        return field.is_map() ? "false" : Scalar(*field.message_type()->field(0));
      default:
        return "false";
    }
  }

  std::map<std::string, std::string> definitions_;
};

}  // namespace

std::string PipelineJsonSchema(const Descriptor& pipeline) {
  return SchemaWriter().Write(pipeline);
}

}  // namespace tenon
