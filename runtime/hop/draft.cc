#include "runtime/hop/draft.h"

#include <algorithm>
#include <functional>
#include <ranges>

#include "runtime/base/text.h"
#include "runtime/connectors/sql/table.h"
#include "runtime/connectors/sql/written_table.h"
#include "runtime/plan/inputs.h"
#include "runtime/plan/precedence.h"

namespace tenon::hop {
namespace {

/// Stands for every spelling of the table that a transform changes; empty if there is none.
std::string ChangedTable(const v1::Transform& transform) {
  const std::optional<sql::WrittenTable> written = sql::TableWrittenBy(transform);
  if (!written || written->table.empty()) return "";
  return LowerAscii(sql::TableName::Parse(written->table).ValueOr({}).name);
}

bool Appends(const v1::Transform& transform) {
  return transform.has_write_sql() && transform.write_sql().mode() != v1::WriteSql::MODE_UPSERT;
}

/// Until now an `after` names Hop's transforms. Puts their native writers in their place.
void ResolveWaits(v1::Pipeline& pipeline) {
  for (v1::Transform& waiting : *pipeline.mutable_transforms()) {
    const std::vector<std::string> awaited(waiting.after().begin(), waiting.after().end());
    if (awaited.empty()) continue;
    waiting.clear_after();
    for (const v1::Transform& other : pipeline.transforms()) {
      const auto made = [&](const std::string& name) {
        return other.name() == name || other.name().starts_with(name + ": ") ||
               other.name().starts_with(name + " #");
      };
      if (sql::TableWrittenBy(other) && std::ranges::any_of(awaited, made)) {
        waiting.add_after(other.name());
      }
    }
  }
}

bool UsesDatabase(const v1::Transform& transform) {
  const auto* type = v1::Transform::descriptor()->FindFieldByNumber(transform.type_case());
  return type != nullptr && type->message_type()->FindFieldByName("connection") != nullptr;
}

void PutFirst(v1::Pipeline& pipeline, const std::vector<std::string>& names) {
  for (v1::Transform& transform : *pipeline.mutable_transforms()) {
    if (!UsesDatabase(transform)) continue;
    for (const std::string& name : names) {
      if (name == transform.name()) break;
      if (std::ranges::count(transform.after(), name) == 0) transform.add_after(name);
    }
  }
}

/// Statements would otherwise run last, and so delete or update what later transforms write.
void OrderStatements(v1::Pipeline& pipeline) {
  Precedence precedence(pipeline);
  for (int earlier = 0; earlier < pipeline.transforms_size(); ++earlier) {
    const v1::Transform& statements = pipeline.transforms(earlier);
    if (!statements.has_execute_sql()) continue;
    for (int other = 0; other < pipeline.transforms_size(); ++other) {
      const auto written = sql::TableWrittenBy(pipeline.transforms(other));
      if (!written || written->connection != statements.execute_sql().connection()) continue;
      const auto [first, second] = std::minmax(earlier, other);
      if (!precedence.Prefer(first, second)) continue;
      pipeline.mutable_transforms(second)->add_after(pipeline.transforms(first).name());
    }
  }
}

/// Hop lets the writers of one table race. Here they take the order of the file.
void OrderWriters(v1::Pipeline& pipeline) {
  Precedence precedence(pipeline);
  std::map<std::string, std::vector<int>> writers;
  for (int later = 0; later < pipeline.transforms_size(); ++later) {
    v1::Transform& transform = *pipeline.mutable_transforms(later);
    const std::string table = ChangedTable(transform);
    if (table.empty()) continue;
    for (const int earlier : writers[table] | std::views::reverse) {
      const v1::Transform& other = pipeline.transforms(earlier);
      if (Appends(transform) && Appends(other)) continue;
      if (precedence.Prefer(earlier, later)) transform.add_after(other.name());
    }
    writers[table].push_back(later);
  }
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
  std::ranges::replace(first_, from, to);
  for (v1::Transform& transform : *pipeline_.mutable_transforms() | std::views::drop(first)) {
    if (transform.name() == from) transform.set_name(to);
    ForEachInput(transform, [&](std::string& output, auto) { FollowRename(output, from, to); });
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
  const auto want = [&](std::string& input, auto) {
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
  for (v1::Transform& transform : *excerpt.mutable_transforms()) transform.clear_after();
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
    ForEachInput(transform,
                 [&](const std::string& output, auto) { read.insert(TransformOf(output)); });
  }
  ResolveWaits(pipeline_);
  PutFirst(pipeline_, first_);
  OrderStatements(pipeline_);
  OrderWriters(pipeline_);
  return std::move(pipeline_);
}

}  // namespace tenon::hop
