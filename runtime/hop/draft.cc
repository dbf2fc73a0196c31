#include "runtime/hop/draft.h"

#include <algorithm>
#include <array>
#include <functional>
#include <ranges>

namespace tenon::hop {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

constexpr std::string_view kRejected = ".rejected";
constexpr auto kInputOptions = std::to_array<std::string_view>(
    {"input", "inputs", "left", "right", "lookup", "old", "new", "source", "target"});

/// Calls `visit` with each output that a transform reads, which it may change.
void ForEachInput(Message& message, const std::function<void(std::string&)>& visit) {
  const auto& reflection = *message.GetReflection();
  std::vector<const FieldDescriptor*> fields;
  reflection.ListFields(message, &fields);
  for (const FieldDescriptor* field : fields) {
    if (field->message_type() != nullptr && !field->is_repeated()) {
      ForEachInput(*reflection.MutableMessage(&message, field), visit);
    }
    if (!field->is_repeated() || std::ranges::count(kInputOptions, field->name()) == 0) continue;
    for (int i = 0; i < reflection.FieldSize(message, field); ++i) {
      if (field->message_type() != nullptr) {
        ForEachInput(*reflection.MutableRepeatedMessage(&message, field, i), visit);
        continue;
      }
      std::string output = reflection.GetRepeatedString(message, field, i);
      visit(output);
      reflection.SetRepeatedString(&message, field, i, std::move(output));
    }
  }
}

std::string TransformOf(const std::string& output) {
  return output.ends_with(kRejected) ? output.substr(0, output.size() - kRejected.size()) : output;
}

}  // namespace

void FollowRename(std::string& output, const std::string& from, const std::string& to) {
  if (TransformOf(output) == from) output.replace(0, from.size(), to);
}

v1::Transform& Draft::Add(const std::string& name, int line) {
  std::string free = name;
  for (int n = 2; !taken_.insert(free).second; ++n) free = name + " " + std::to_string(n);
  (*pipeline_.mutable_origin()->mutable_lines())[free] = line;
  v1::Transform& transform = *pipeline_.add_transforms();
  transform.set_name(free);
  return transform;
}

void Draft::Rename(const std::string& from, const std::string& to, int first) {
  auto& lines = *pipeline_.mutable_origin()->mutable_lines();
  const uint32_t line = lines[from];
  lines.erase(from);
  lines[to] = line;
  taken_.erase(from);
  for (v1::Transform& transform : *pipeline_.mutable_transforms() | std::views::drop(first)) {
    if (transform.name() == from) transform.set_name(to);
    ForEachInput(transform, [&](std::string& output) { FollowRename(output, from, to); });
  }
}

void Draft::Truncate(int first) {
  pipeline_.mutable_transforms()->DeleteSubrange(first, size() - first);
}

void Draft::MayDrop(int first) {
  for (const v1::Transform& transform : pipeline_.transforms() | std::views::drop(first)) {
    if (transform.has_sort() || transform.has_select() || transform.has_compute() ||
        transform.has_filter()) {
      droppable_.insert(transform.name());
    }
  }
}

v1::Pipeline Draft::Excerpt(const std::string& output,
                            const std::map<std::string, Fields>& known) const {
  v1::Pipeline excerpt;
  *excerpt.mutable_connections() = pipeline_.connections();
  excerpt.mutable_origin()->set_folder(pipeline_.origin().folder());
  std::set<std::string> wanted = {TransformOf(output)};
  std::set<std::string> emptied;
  const auto want = [&](std::string& input) {
    const auto fields = known.find(input);
    if (fields == known.end() || fields->second.empty()) {
      wanted.insert(TransformOf(input));
      return;
    }
    input += " (empty)";
    if (!emptied.insert(input).second) return;
    v1::Transform& empty = *excerpt.add_transforms();
    empty.set_name(input);
    for (const Field& field : fields->second) {
      v1::ColumnType& column = *empty.mutable_rows()->add_columns();
      column.set_name(field.name);
      column.set_type(NativeType(field));
    }
  };
  for (const v1::Transform& transform : pipeline_.transforms() | std::views::reverse) {
    if (wanted.contains(transform.name()))
      ForEachInput(*excerpt.add_transforms() = transform, want);
  }
  return excerpt;
}

v1::Pipeline Draft::Finish() && {
  std::set<std::string> read;
  for (int i = size(); i-- > 0;) {
    v1::Transform& transform = *pipeline_.mutable_transforms(i);
    if (droppable_.contains(transform.name()) && !read.contains(transform.name())) {
      pipeline_.mutable_transforms()->DeleteSubrange(i, 1);
      continue;
    }
    ForEachInput(transform, [&](const std::string& output) { read.insert(TransformOf(output)); });
  }
  return std::move(pipeline_);
}

}  // namespace tenon::hop
