#include "runtime/plan/typing.h"

#include <arrow/type.h>

#include <algorithm>
#include <utility>

#include "runtime/base/names.h"
#include "runtime/batch/frame.h"
#include "runtime/connectors/files/joint_typing.h"
#include "runtime/values/types.h"

namespace tenon {

const v1::Discovery& Typing::DiscoveryOf(const std::string& transform) const {
  if (const auto own = retyped_.find(transform); own != retyped_.end()) return own->second;
  const auto found = job_.discoveries().find(transform);
  return found == job_.discoveries().end() ? v1::Discovery::default_instance() : found->second;
}

void Typing::AddSource(const std::string& name, const arrow::Schema& output) {
  for (int place = 0; place < output.num_fields(); ++place) {
    const TypePtr& type = output.field(place)->type();
    std::shared_ptr<InferredColumn> column = InferenceOf(type);
    if (!column || column->declared) continue;
    column->source = name;
    members_.push_back({std::move(column), place, KindOf(*type) == Kind::kText});
  }
}

Result<bool> Typing::Retype() {
  // In the order of their first members, so that every process does the same.
  std::vector<std::vector<Member>> groups;
  std::map<const InferredColumn*, size_t> places;
  for (const Member& member : members_) {
    const auto [place, added] = places.try_emplace(&member.column->Group(), groups.size());
    (added ? groups.emplace_back() : groups[place->second]).push_back(member);
  }
  members_.clear();
  bool changed = false;
  for (const std::vector<Member>& group : groups) {
    if (group.size() < 2) continue;
    ARROW_ASSIGN_OR_RAISE(const bool own, Retype(group));
    changed |= own;
  }
  return changed;
}

Result<bool> Typing::Retype(const std::vector<Member>& group) {
  std::vector<SourceColumn> columns;
  bool compared = false;
  for (const Member& member : group) {
    const std::string& source = member.column->source;
    const auto own = retyped_.try_emplace(source, DiscoveryOf(source)).first;
    columns.push_back({&own->second, member.place});
    compared |= member.column->compared;
  }
  ARROW_ASSIGN_OR_RAISE(const bool changed, TypeTogether(columns, compared));
  ARROW_ASSIGN_OR_RAISE(const SchemaPtr schema, DecodeSchema(columns[0].discovery->schema()));
  if (!changed || KindOf(*schema->field(columns[0].column)->type()) != Kind::kText) return changed;
  const auto text = std::ranges::find_if(group, &Member::text);
  for (const Member& member : group) {
    if (member.text) continue;
    const InferredColumn& other =
        *(text != group.end() ? *text : group[&member == group.data() ? 1 : 0]).column;
    warnings_.emplace(member.column->source, "column " + Quote(member.column->name) +
                                                 " is read as text, to go with " +
                                                 Quote(other.name) + " of " + Quote(other.source));
  }
  return true;
}

}  // namespace tenon
