#include "runtime/hop/instance.h"

#include <arrow/type.h>

#include <algorithm>
#include <format>

#include "runtime/base/names.h"
#include "runtime/hop/masks.h"
#include "runtime/hop/values.h"
#include "runtime/values/types.h"

namespace tenon::hop {
namespace {

using Partitioning = Node::Partitioning;

std::string Layout(const Fields& fields) {
  std::string layout;
  for (const Field& field : fields) {
    layout += (layout.empty() ? "" : ", ") + Quote(field.name) + " " + TypeName(field.type);
  }
  return "(" + layout + ")";
}

bool SameTypes(const Fields& a, const Fields& b) {
  return std::ranges::equal(a, b, {}, &Field::type, &Field::type);
}

/// Whether `some` lacks only the last of `all`.
bool StopsShort(const Fields& some, const Fields& all) {
  const auto same = [](const Field& a, const Field& b) {
    return SameName(a.name, b.name) && a.type == b.type;
  };
  return some.size() < all.size() && std::equal(some.begin(), some.end(), all.begin(), same);
}

}  // namespace

Instance::Instance(Shared& shared, const Node& node, int copy)
    : shared_(shared), node_(node), copy_(copy), variables_(&shared.scope.variables) {
  variables_.Set("Internal.Transform.Name", node.name);
  variables_.Set("Internal.Transform.ID", node.type);
  variables_.Set("Internal.Transform.CopyNr", std::to_string(copy));
  if (node.partitioning == Partitioning::kNone) return;
  variables_.Set("Internal.Transform.Partition.ID", node.partition_ids[copy]);
  variables_.Set("Internal.Transform.Partition.Number", std::format("{:03}", copy));
}

std::vector<const Element*> Instance::others() const {
  std::vector<const Element*> others;
  for (const Node* node : shared_.graph.nodes()) {
    if (node != &node_) others.push_back(node->xml);
  }
  return others;
}

std::string Instance::Expand(std::string_view text) const {
  std::string expanded = variables_.Expand(text);
  const size_t open = expanded.find("#{");
  const size_t close = expanded.find('}', open);
  if (close != std::string::npos && expanded.find(':', open) < close) {
    shared_.findings.Problem(
        node_, Status::Invalid("the variable resolver in ", Quote(text),
                               " is not supported; use a variable, and set it with -p"));
  }
  return expanded;
}

std::string Instance::Path(std::string_view text) const {
  return NativePath(Expand(text), shared_.scope.settings.folder);
}

std::string Instance::Variable(const std::string& name) const {
  const std::string* value = variables_.Find(name);
  return value != nullptr ? variables_.Expand(*value) : "";
}

std::map<std::string, std::string> Instance::AllVariables() const {
  std::map<std::string, std::string> all = variables_.All();
  for (auto& [name, value] : all) value = variables_.Expand(value);
  return all;
}

bool Instance::blind() const {
  return std::ranges::any_of(node_.in, [&](const Link* link) {
    return std::ranges::any_of(link->rows[copy_], &Stream::unknown);
  });
}

std::vector<std::string> Instance::sources() const {
  std::vector<std::string> names;
  names.reserve(node_.in.size());
  for (const Link* link : node_.in) names.push_back(link->from->name);
  return names;
}

const Link* Instance::LinkFrom(std::string_view source) const {
  const auto found = std::ranges::find_if(
      node_.in, [&](const Link* link) { return SameName(link->from->name, source); });
  return found == node_.in.end() ? nullptr : *found;
}

Result<Stream> Instance::Info(std::string_view option, std::string_view source) {
  const Link* link = LinkFrom(source);
  if (link == nullptr) {
    return Status::Invalid("<", option, "> names ", Quote(source),
                           ", but no enabled hop leads from there; ", Suggest(source, sources()));
  }
  const Node& from = *link->from;
  const bool alike = from.partitioning != Partitioning::kNone &&
                     node_.partitioning != Partitioning::kNone &&
                     from.partition_schema() == node_.partition_schema();
  if (!alike && node_.partitioning != Partitioning::kNone) {
    return Status::Invalid("it is partitioned, and its source ", Quote(from.name),
                           " is not partitioned alike; give both the same partition schema");
  }
  if (!alike && from.copies > 1) {
    return Status::Invalid("its source ", Quote(from.name), " runs in ", from.copies,
                           " copies; give it one, or partition both alike");
  }
  return From(source);
}

Result<Stream> Instance::From(std::string_view source) {
  const Link* link = LinkFrom(source);
  if (link == nullptr) {
    return Status::Invalid("no enabled hop leads from ", Quote(source), "; ",
                           Suggest(source, sources()));
  }
  claimed_.insert(link);
  // Copies that run as one need these rows only once.
  std::vector<Stream> streams = link->rows[copy_];
  const auto repeats = std::ranges::unique(streams, {}, &Stream::name);
  streams.erase(repeats.begin(), repeats.end());
  return Union(std::move(streams));
}

Result<Stream> Instance::Input() {
  if (input_) return *input_;
  std::vector<Stream> streams;
  for (const Link* link : node_.in) {
    if (!claimed_.contains(link)) std::ranges::copy(link->rows[copy_], std::back_inserter(streams));
  }
  const auto differs = [&](const Stream& stream) {
    return !SameTypes(stream.fields, streams.front().fields);
  };
  if (!node_.fields_show && std::ranges::any_of(streams, differs)) {
    for (Stream& stream : streams) Keep(stream, {});
  }
  ARROW_ASSIGN_OR_RAISE(input_, Union(std::move(streams)));
  return *input_;
}

/// Hop minds layouts only as rows arrive, so the run fails only if rows come in two of them.
Status Instance::AlignByName(std::vector<Stream>& streams, Fields layout) {
  std::vector<Fields> kinds = {layout};
  std::vector<Stream> present;
  std::string differ = "its inputs differ in layout: " + Layout(layout);
  for (Stream& stream : streams) {
    const size_t kind = std::ranges::find_if(kinds,
                                             [&](const Fields& fields) {
                                               return SameTypes(stream.fields, fields) ||
                                                      StopsShort(stream.fields, fields);
                                             }) -
                        kinds.begin();
    if (kind == kinds.size()) {
      kinds.push_back(stream.fields);
      differ += " and " + Layout(stream.fields);
    }
    std::vector<Selected> names;
    for (const Field& field : stream.fields) {
      Field named = field;
      named.name = kinds[kind][names.size()].name;
      names.push_back({named, field.name});
      if (FindField(layout, named.name) == nullptr) layout.push_back(named);
    }
    Select(stream, names);
    Stream& count = present.emplace_back(Count(stream, "rows"));
    Filter(count, "\"rows\" > 0");
    Compute(count, {{{.name = "layout", .type = Type::kInteger}, std::to_string(kind)}});
  }
  const std::string fix = "; give them the same with Select Values";
  Warn(differ + ". Their fields line up by name, and rows in both fail the run");
  Stream layouts = Concatenate(present);
  const std::string counts = layouts.name;
  v1::Aggregate& distinct = *Add(layouts, "layouts").mutable_aggregate();
  distinct.add_input(counts);
  distinct.add_by("layout");
  Abort(layouts, 1, differ + fix);
  for (Stream& stream : streams) {
    std::vector<Computed> changed;
    std::vector<Selected> order;
    bool lossy = false;
    for (Field field : layout) {
      const Field* own = FindField(stream.fields, field.name);
      const bool converts =
          own != nullptr &&
          (field.type == Type::kString || (own->type == Type::kInteger && IsNumeric(field.type)) ||
           (IsTemporal(own->type) && IsTemporal(field.type)));
      if (own != nullptr && own->type == field.type) {
        Field kept = *own;
        kept.name = field.name;
        order.push_back({kept, own->name});
        continue;
      }
      field.never_empty = false;
      Computed& column = changed.emplace_back(Computed{field, NullOf(field)});
      if (converts)
        ARROW_RETURN_NOT_OK(Convert(SqlName(own->name), *own, field).Value(&column.expr));
      if (own != nullptr) column.field.name = own->name;
      lossy = lossy || (own != nullptr && !converts);
      order.push_back({field, column.field.name});
    }
    if (lossy) Abort(stream, 0, differ + fix);
    Compute(stream, changed);
    Select(stream, order);
  }
  return Status::OK();
}

Result<Stream> Instance::Union(std::vector<Stream> streams) {
  if (streams.empty()) return Status::Invalid("no rows lead to it; add a hop, or enable one");
  if (std::ranges::any_of(streams, &Stream::unknown)) return Stream{.unknown = true};
  Stream all = std::ranges::max(streams, {}, [](const Stream& rows) { return rows.fields.size(); });
  for (const Stream& stream : streams) known_[stream.name] = stream.fields;
  const auto fits = [&](const Stream& stream) {
    return SameTypes(stream.fields, all.fields) || StopsShort(stream.fields, all.fields);
  };
  if (!std::ranges::all_of(streams, fits)) {
    ARROW_RETURN_NOT_OK(AlignByName(streams, all.fields));
    all = streams.front();
  }
  for (Stream& stream : streams) {
    if (StopsShort(stream.fields, all.fields)) {
      std::vector<Computed> nulls;
      for (size_t i = stream.fields.size(); i < all.fields.size(); ++i) {
        nulls.push_back({all.fields[i], NullOf(all.fields[i])});
      }
      Warn("one of its inputs lacks the fields from " + Quote(nulls.front().field.name) +
           " on; they are NULL in its rows");
      Compute(stream, nulls);
    }
    for (size_t i = 0; i < all.fields.size(); ++i) {
      Field& field = all.fields[i];
      field.never_empty = field.never_empty && stream.fields[i].never_empty;
      if (field.scale != stream.fields[i].scale) field.scale = -1;
    }
  }
  if (streams.size() == 1) return all;
  for (Stream& stream : streams) {
    std::vector<Selected> names;
    std::vector<Computed> casts;
    for (size_t i = 0; i < all.fields.size(); ++i) {
      const Field& field = all.fields[i];
      names.push_back({field, stream.fields[i].name});
      if (NativeType(field) == NativeType(stream.fields[i])) continue;
      casts.push_back({field, Cast(SqlName(field.name), field)});
    }
    Select(stream, names);
    Compute(stream, casts);
  }
  return Concatenate(streams);
}

Status Instance::Await(Stream& rows, const std::vector<std::string>& transforms) {
  std::vector<const Node*> awaited;
  for (const std::string& name : transforms) {
    ARROW_ASSIGN_OR_RAISE(awaited.emplace_back(), shared_.graph.Find(name));
  }
  for (size_t next = 0; next < awaited.size(); ++next) {
    for (const Link* link : awaited[next]->in) {
      if (std::ranges::count(awaited, link->from) == 0) awaited.push_back(link->from);
    }
  }
  const std::string input = rows.name;
  v1::Transform& held = Add(rows, "held");
  held.mutable_filter()->add_input(input);
  held.mutable_filter()->set_where("true");
  for (const Node* node : awaited) held.add_after(shared_.prefix + node->name);
  return Status::OK();
}

Result<Lines> Instance::Rehearse(const Stream& rows) {
  if (blind() || surveys() || !shared_.findings.status().ok()) {
    return Status::Cancelled("nothing can be run");
  }
  const RunJob& rehearse = shared_.scope.settings.rehearse;
  if (!rehearse) return Status::Invalid("the names of its files cannot be found here");
  ARROW_ASSIGN_OR_RAISE(std::vector<Lines> outputs,
                        rehearse(shared_.draft.Excerpt(rows.name, {}), {rows.name}));
  return std::move(outputs.front());
}

Result<std::optional<Stream>> Instance::Inline(const std::string& path, const Arguments& arguments,
                                               std::optional<Stream> input) {
  return ImportMapping(shared_, Label(), path, arguments, std::move(input));
}

std::string Instance::Label() const {
  const std::string copy = node_.instances > 1 ? " #" + std::to_string(copy_) : "";
  return shared_.prefix + node_.name + copy + ": ";
}

v1::Transform& Instance::Add(Stream& rows, std::string_view purpose) {
  v1::Transform& added = shared_.draft.Add(Label() + std::string(purpose), node_.xml->line);
  rows.name = added.name();
  rows.sorted.reset();
  return added;
}

Result<std::string> Instance::Connection() {
  std::string name = Expanded("connection");
  if (name.empty()) return Status::Invalid("<connection> is empty; choose a connection");
  if (shared_.databases.contains(name)) return name;
  const Settings& settings = shared_.scope.settings;
  const auto given = settings.connections.find(name);
  Result<Database> database =
      Database::Read(name, given == settings.connections.end() ? "" : given->second,
                     shared_.scope.project, shared_.scope.variables);
  if (!database.ok()) {
    // Translation goes on, for the sake of the options that follow.
    shared_.findings.Problem(node_, database.status());
    lacks_connection_ = true;
    return name;
  }
  for (const std::string& warning : database->warnings) {
    Warn("connection " + Quote(name) + ": " + warning);
  }
  (*shared_.draft.pipeline().mutable_connections())[name] = database->url;
  shared_.databases[name] = *std::move(database);
  return name;
}

const Database& Instance::DatabaseOf(const std::string& connection) const {
  static const Database unknown;
  const auto found = shared_.databases.find(connection);
  return found == shared_.databases.end() ? unknown : found->second;
}

std::string Instance::Table(const std::string& connection, std::string_view schema,
                            std::string_view table) const {
  return DatabaseOf(connection).Table(Expand(schema), Expand(table));
}

Habits Instance::HabitsOf(const std::string& connection) const {
  return DatabaseOf(connection).habits;
}

std::string Instance::TableInSql(const std::string& connection, const std::string& table) const {
  return DatabaseOf(connection).TableInSql(table);
}

std::string Instance::ColumnInSql(const std::string& connection, std::string_view column) const {
  return DatabaseOf(connection).InSql(std::string(column));
}

Result<arrow::FieldVector> Instance::Ask(const std::string& output) const {
  if (lacks_connection_ || blind() || surveys()) return Status::Cancelled("nothing can be asked");
  if (!shared_.scope.settings.describe) return Status::Invalid("its database cannot be asked here");
  ARROW_ASSIGN_OR_RAISE(const auto schema, shared_.scope.settings.describe(
                                               shared_.draft.Excerpt(output, known_), output));
  return schema->fields();
}

Result<arrow::FieldVector> Instance::Columns(const std::string& connection,
                                             const std::string& table,
                                             const std::vector<std::string>& columns) {
  if (columns.empty()) return arrow::FieldVector();
  // A lookup surveys only the columns that it uses, where a read would take all.
  const int first = shared_.draft.size();
  Stream rows;
  Add(rows, "no rows").mutable_rows()->add_columns()->set_name("no rows");
  const std::string input = rows.name;
  v1::DatabaseLookup& lookup = *Add(rows, "table").mutable_database_lookup();
  lookup.add_input(input);
  lookup.set_connection(connection);
  lookup.set_table(table);
  v1::DatabaseLookup::Condition& condition = *lookup.add_conditions();
  condition.set_lookup_column(columns.front());
  condition.set_op("is_null");
  for (const std::string& column : columns) lookup.add_fields()->set_name(column);
  Result<arrow::FieldVector> described = Ask(rows.name);
  shared_.draft.Truncate(first);
  if (described.ok()) described->erase(described->begin());
  return described;
}

Result<Lines> Instance::Query(const std::string& connection, const std::string& sql) {
  const int first = shared_.draft.size();
  Stream rows;
  v1::ReadSql& read = *Add(rows, "asked").mutable_read_sql();
  read.set_connection(connection);
  read.set_sql(sql);
  Result<Lines> lines = Rehearse(rows);
  shared_.draft.Truncate(first);
  return lines;
}

Status Instance::Describe(Stream& rows) {
  ARROW_ASSIGN_OR_RAISE(const arrow::FieldVector columns, Ask(rows.name));
  Fields fields = rows.fields;
  std::vector<Selected> names;
  names.reserve(fields.size());
  for (const Field& field : fields) names.push_back({field, field.name});
  std::vector<Computed> casts;
  for (size_t i = fields.size(); i < columns.size(); ++i) {
    Field field = FieldOf(*columns[i]);
    field.name = FreeName(fields, columns[i]->name());
    fields.push_back(field);
    names.push_back({field, columns[i]->name()});
    rows.fields.push_back({.name = columns[i]->name()});
    if (tenon::TypeName(*columns[i]->type()) == NativeType(field)) continue;
    casts.push_back({field, Cast(SqlName(field.name), field)});
  }
  Select(rows, names);
  Compute(rows, casts);
  return Status::OK();
}

void Instance::OutputTo(std::string_view target, Stream rows) {
  outputs_.targets.emplace_back(target, std::move(rows));
}

void Instance::Unsupported(std::string_view option, std::string_view instead) {
  shared_.findings.Problem(
      node_, Status::Invalid(option, " is not supported", instead.empty() ? "" : "; ", instead));
}

}  // namespace tenon::hop
