#include "runtime/pipeline/to_yaml.h"

#include <google/protobuf/text_format.h>
#include <yaml-cpp/emitter.h>

#include <algorithm>
#include <map>
#include <vector>

#include "runtime/base/text.h"
#include "runtime/pipeline/load.h"

namespace tenon {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

/// A message that is smaller than this, as the wire has it, goes on one line.
constexpr size_t kShortBytes = 48;

/// A block keeps its lines readable, but yaml-cpp writes it only in the form that ends in one line
/// end and takes its indentation from its first line.
bool FitsBlock(std::string_view text) {
  return text.size() >= kShortBytes && text.ends_with('\n') && !text.ends_with("\n\n") &&
         !IsAsciiBlank(text.front()) &&
         std::ranges::none_of(text, [](unsigned char c) { return c < ' ' && c != '\n'; });
}

std::vector<const FieldDescriptor*> FieldsOf(const Message& message) {
  std::vector<const FieldDescriptor*> fields;
  message.GetReflection()->ListFields(message, &fields);
  std::erase_if(fields, [&](const FieldDescriptor* field) {
    return field->name() == "cache" &&
           message.GetReflection()->GetMessage(message, field).ByteSizeLong() == 0;
  });
  return fields;
}

/// Whether a list's item has only its first field, and so may be given as that field's text.
bool IsShorthand(const Message& item) {
  const std::vector<const FieldDescriptor*> fields = FieldsOf(item);
  return fields.size() == 1 && fields[0]->index() == 0 && !fields[0]->is_repeated() &&
         fields[0]->message_type() == nullptr;
}

void Emit(const Message& message, bool as_block, YAML::Emitter& out);

/// `index` is for a repeated field.
void EmitItem(const Message& message, const FieldDescriptor& field, int index, YAML::Emitter& out) {
  const auto& reflection = *message.GetReflection();
  if (field.message_type() != nullptr) {
    if (!field.is_repeated()) return Emit(reflection.GetMessage(message, &field), false, out);
    const Message& item = reflection.GetRepeatedMessage(message, &field, index);
    if (IsShorthand(item)) return EmitItem(item, *item.GetDescriptor()->field(0), 0, out);
    return Emit(item, /*as_block=*/field.name() == "transforms", out);
  }
  if (field.cpp_type() == FieldDescriptor::CPPTYPE_STRING) {
    const std::string text = field.is_repeated()
                                 ? reflection.GetRepeatedString(message, &field, index)
                                 : reflection.GetString(message, &field);
    if (!field.is_repeated() && FitsBlock(text)) {
      out << YAML::Literal << text.substr(0, text.size() - 1);
    } else {
      out << text;
    }
  } else if (field.cpp_type() == FieldDescriptor::CPPTYPE_ENUM) {
    const size_t prefix = field.enum_type()->value(0)->name().rfind('_') + 1;
    const auto* value = field.is_repeated() ? reflection.GetRepeatedEnum(message, &field, index)
                                            : reflection.GetEnum(message, &field);
    out << LowerAscii(value->name().substr(prefix));
  } else {
    std::string text;
    google::protobuf::TextFormat::PrintFieldValueToString(message, &field, -1, &text);
    out << text;
  }
}

void EmitField(const Message& message, const FieldDescriptor& field, YAML::Emitter& out) {
  if (!field.is_repeated()) return EmitItem(message, field, 0, out);
  const auto& reflection = *message.GetReflection();
  const int count = reflection.FieldSize(message, &field);
  if (field.is_map()) {
    std::map<std::string, const Message*> entries;
    for (int i = 0; i < count; ++i) {
      const Message& entry = reflection.GetRepeatedMessage(message, &field, i);
      entries[entry.GetReflection()->GetString(entry, field.message_type()->map_key())] = &entry;
    }
    out << YAML::BeginMap;
    for (const auto& [key, entry] : entries) {
      EmitItem(*entry, *field.message_type()->map_value(), 0, out << key);
    }
    out << YAML::EndMap;
    return;
  }
  const bool texts = field.message_type() == nullptr;
  if (texts && count == 1) return EmitItem(message, field, 0, out);
  out << (texts ? YAML::Flow : YAML::Block) << YAML::BeginSeq;
  for (int i = 0; i < count; ++i) EmitItem(message, field, i, out);
  out << YAML::EndSeq;
}

void Emit(const Message& message, bool as_block, YAML::Emitter& out) {
  out << (as_block || message.ByteSizeLong() >= kShortBytes ? YAML::Block : YAML::Flow)
      << YAML::BeginMap;
  for (const FieldDescriptor* field : FieldsOf(message)) {
    EmitField(message, *field, out << std::string(field->name()));
  }
  out << YAML::EndMap;
}

}  // namespace

std::string PipelineToYaml(v1::Pipeline resolved) {
  v1::SubmitRequest escaped = RequestFor(std::move(resolved));
  escaped.mutable_pipeline()->clear_origin();
  YAML::Emitter out;
  Emit(escaped.pipeline(), /*as_block=*/true, out);
  return std::string(out.c_str(), out.size()) + "\n";
}

}  // namespace tenon
