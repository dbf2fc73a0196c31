#include "runtime/plan/inputs.h"

#include <algorithm>
#include <array>
#include <vector>

namespace tenon {
namespace {

using google::protobuf::FieldDescriptor;

constexpr auto kInputOptions = std::to_array<std::string_view>(
    {"input", "inputs", "left", "right", "lookup", "old", "new", "source", "target"});

/// `outer` is the option that holds `message`, if that is one which names inputs.
void Visit(google::protobuf::Message& message, std::string_view outer, const InputVisitor& visit) {
  const auto& reflection = *message.GetReflection();
  std::vector<const FieldDescriptor*> fields;
  reflection.ListFields(message, &fields);
  for (const FieldDescriptor* field : fields) {
    if (field->message_type() != nullptr && !field->is_repeated()) {
      Visit(*reflection.MutableMessage(&message, field), outer, visit);
    }
    if (!field->is_repeated() || std::ranges::count(kInputOptions, field->name()) == 0) continue;
    for (int i = 0; i < reflection.FieldSize(message, field); ++i) {
      if (field->message_type() != nullptr) {
        Visit(*reflection.MutableRepeatedMessage(&message, field, i), field->name(), visit);
        continue;
      }
      std::string output = reflection.GetRepeatedString(message, field, i);
      visit(output, outer.empty() ? field->name() : outer);
      reflection.SetRepeatedString(&message, field, i, std::move(output));
    }
  }
}

}  // namespace

std::string TransformOf(const std::string& output) {
  return output.substr(
      0, output.size() - (output.ends_with(kRejectedSuffix) ? kRejectedSuffix.size() : 0));
}

void ForEachInput(v1::Transform& transform, const InputVisitor& visit) {
  Visit(transform, "", visit);
}

}  // namespace tenon
