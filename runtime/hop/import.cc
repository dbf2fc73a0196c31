#include "runtime/hop/import.h"

#include <algorithm>
#include <deque>

#include "runtime/base/names.h"
#include "runtime/hop/dealing.h"
#include "runtime/hop/instance.h"
#include "runtime/hop/masks.h"
#include "runtime/hop/values.h"

namespace tenon::hop {
namespace {

constexpr int kMostNativeTransforms = 20'000;
constexpr int kDeepestMapping = 8;

/// Gives the fields that an injected file must have; none if only the file can tell.
Result<Fields> InjectedFields(Shared& shared, const Node& node) {
  Fields fields;
  if (node.in.empty() || node.type.find("Input") != std::string::npos) {
    for (const Element* element : node.xml->All("fields/field")) {
      ARROW_ASSIGN_OR_RAISE(Field field, ReadField(*element));
      field.name = FreeName(fields, field.name);
      if (element->Has("name")) fields.push_back(std::move(field));
    }
    return fields;
  }
  // What it would have given decides.
  Findings ignored("");
  Shared trial{shared.scope, nullptr, shared.graph, ignored, shared.draft};
  Instance instance(trial, node, 0);
  if (node.translator == nullptr || instance.blind() ||
      !node.translator->translate(instance).ok()) {
    return fields;
  }
  fields = instance.outputs().main.value_or(instance.taken().value_or(Stream())).fields;
  for (Field& field : fields) field.never_empty = false;
  return fields;
}

Status Inject(Shared& shared, Instance& instance) {
  Stream rows;
  ARROW_ASSIGN_OR_RAISE(const Fields fields, InjectedFields(shared, instance.node()));
  v1::ReadFile& read = *instance.Add(rows, "injected").mutable_read_file();
  read.add_path(instance.node().injection);
  for (const Field& field : fields) {
    v1::ColumnType& column = *read.add_columns();
    column.set_name(field.name);
    column.set_type(NativeType(field));
  }
  // With no fields noted yet, Keep picks them out of whatever the file has.
  if (fields.empty()) {
    ARROW_RETURN_NOT_OK(instance.Describe(rows));
  } else {
    instance.Keep(rows, fields);
  }
  instance.Output(std::move(rows));
  return Status::OK();
}

/// Translates the instances of one transform, and names, captures and deals their rows.
class Translation {
 public:
  Translation(Shared& shared, const Node& node)
      : shared_(shared), node_(node), first_(shared.draft.size()) {}

  void Run() {
    for (Link* link : node_.out) link->rows.resize(link->to->instances);
    const Status status = TryRun();
    if (status.ok()) return;
    // After an earlier problem, an error here may be only its echo.
    if (!status.IsCancelled()) shared_.findings.Problem(node_, status);
    for (Link* link : node_.out) link->rows.assign(link->to->instances, {{.unknown = true}});
  }

 private:
  Status TryRun() {
    if (node_.translator == nullptr && node_.injection.empty()) {
      return Status::Invalid("this type of transform is not supported; replace it, or pass its ",
                             "rows with --inject");
    }
    for (int copy = 0; copy < node_.instances; ++copy) {
      Instance& instance = instances_.emplace_back(shared_, node_, copy);
      if (!node_.injection.empty()) {
        ARROW_RETURN_NOT_OK(Inject(shared_, instance));
        continue;
      }
      const Status status = node_.translator->translate(instance);
      if (instance.blind()) return Status::Cancelled("its input is unknown");
      ARROW_RETURN_NOT_OK(status);
    }
    ForEachOutput([&](Stream& rows) {
      for (Field& field : rows.fields) {
        if (field.origin.empty()) field.origin = node_.name;
        const bool padded = IsNumeric(field.type) && field.length > 0;
        if (field.mask.empty() && !padded) field.mask = DefaultMask(instances_.front(), field.type);
      }
    });
    ARROW_RETURN_NOT_OK(NameResult());
    for (const std::string& path : node_.captures) {
      v1::WriteFile& write =
          *shared_.draft.Add("--capture " + node_.name, node_.xml->line).mutable_write_file();
      write.add_input(node_.name);
      write.set_path(path);
    }
    for (Instance& instance : instances_) ARROW_RETURN_NOT_OK(Deal(instance));
    return Status::OK();
  }

  template <class Visit>
  void ForEachOutput(const Visit& visit) {
    for (Instance& instance : instances_) {
      Outputs& outputs = instance.outputs();
      if (outputs.main) visit(*outputs.main);
      for (auto& [target, rows] : outputs.targets) visit(rows);
      if (outputs.rejects) visit(outputs.rejects->rows);
    }
  }

  bool IsOwn(const std::string& name) const {
    const auto& all = shared_.draft.pipeline().transforms();
    return std::any_of(all.begin() + first_, all.end(),
                       [&](const v1::Transform& added) { return added.name() == name; });
  }

  /// Gives a native transform the Hop one's name: that with all its rows, where these are wanted.
  Status NameResult() {
    Draft& draft = shared_.draft;
    std::vector<Stream> results;
    for (Instance& instance : instances_) {
      const Outputs& outputs = instance.outputs();
      if (outputs.main) results.push_back(*outputs.main);
      for (const auto& [target, rows] : outputs.targets) {
        if (!outputs.main) results.push_back(rows);
      }
    }
    Instance& instance = instances_.front();
    std::string name = results.size() == 1 ? results.front().name : "";
    if (!IsOwn(name) && (!node_.captures.empty() || draft.size() == first_)) {
      if (results.empty() && node_.captures.empty()) return Status::OK();
      if (results.empty()) return Status::Invalid("it gives no rows");
      ARROW_ASSIGN_OR_RAISE(Stream all, instance.Union(results));
      if (!IsOwn(all.name)) instance.Filter(all, "true");
      name = all.name;
      std::optional<Stream>& main = instance.outputs().main;
      if (results.size() == 1 && main) main->name = name;
    }
    if (!IsOwn(name)) name = draft.pipeline().transforms(draft.size() - 1).name();
    const std::string own = shared_.prefix + node_.name;
    draft.Rename(name, own, first_);
    ForEachOutput([&](Stream& rows) { FollowRename(rows.name, name, own); });
    if (shared_.output) FollowRename(shared_.output->name, name, own);
    if (Handover* handover = shared_.handover) {
      for (Stream& rows : handover->rows) FollowRename(rows.name, name, own);
      for (Stream& rows : handover->variables) FollowRename(rows.name, name, own);
    }
    if (!node_.out.empty() && results.size() == 1 && results.front().sorted) draft.MayDrop(first_);
    return Status::OK();
  }

  Shared& shared_;
  const Node& node_;
  const int first_;
  std::deque<Instance> instances_;
};

Status MarkFiles(Graph& graph, const Settings& settings) {
  for (const auto& [name, path] : settings.captures) {
    const Result<Node*> node = graph.Find(name);
    ARROW_RETURN_NOT_OK(Prefix("--capture", node.status()));
    (*node)->captures.push_back(path);
  }
  for (const auto& [name, path] : settings.injections) {
    const Result<Node*> node = graph.Find(name);
    ARROW_RETURN_NOT_OK(Prefix("--inject", node.status()));
    (*node)->injection = path;
  }
  return Status::OK();
}

/// Puts secrets in place of the project's passwords.
void HidePasswords(Shared& shared, std::vector<std::string>& warnings) {
  for (const auto& [name, database] : shared.databases) {
    if (database.shown_url == database.url) continue;
    (*shared.draft.pipeline().mutable_connections())[name] = database.shown_url;
    warnings.push_back("connection " + Quote(name) +
                       ": its password is left out; put it in the variable " +
                       UpperAscii("TENON_SECRET_" + SecretName(name)));
  }
}

void TranslateAll(Shared& shared) {
  for (const Node* node : shared.graph.nodes()) shared.draft.Reserve(shared.prefix + node->name);
  for (const Node* node : shared.graph.nodes()) {
    Translation(shared, *node).Run();
    if (shared.draft.size() <= kMostNativeTransforms) continue;
    shared.findings.Problem(*node, Status::Invalid("the pipeline is too large; use fewer copies"));
    break;
  }
}

}  // namespace

Result<std::optional<Stream>> ImportMapping(Shared& caller, const std::string& label,
                                            const std::string& path, const Arguments& arguments,
                                            std::optional<Stream> input) {
  if (caller.depth == kDeepestMapping) {
    return Status::Invalid("mappings lie over ", kDeepestMapping, " deep; let none call itself");
  }
  ARROW_ASSIGN_OR_RAISE(const auto scope, caller.scope.Call(path, arguments));
  if (scope->is_workflow()) return Status::Invalid("its file is no pipeline; check <filename>");
  Findings findings(path);
  Graph graph(scope->root, scope->project, scope->variables, findings);
  graph.Settle(findings);
  Shared shared{*scope,   caller.handover,         graph,
                findings, std::move(caller.draft), caller.databases,
                label,    caller.depth + 1,        std::move(input)};
  TranslateAll(shared);
  caller.draft = std::move(shared.draft);
  caller.databases = std::move(shared.databases);
  caller.findings.Adopt(findings);
  if (!findings.status().ok() || (scope->settings.surveys && !shared.output)) {
    return Status::Cancelled("its rows are unknown");
  }
  return shared.output;
}

Result<Imported> Import(std::string_view xml, const Settings& settings) {
  ARROW_ASSIGN_OR_RAISE(const auto scope, Scope::Open(xml, settings));
  if (!scope->is_workflow()) return Import(*scope, nullptr);
  return Status::Invalid(settings.file, ":", scope->root.line,
                         ": it is a workflow, which only tenon run, submit and check take, from a ",
                         "file that ends in .hwf or .kjb; name one of its pipelines");
}

Result<Imported> Import(const Scope& scope, Handover* handover) {
  const Settings& settings = scope.settings;
  Findings findings(settings.file);
  Graph graph(scope.root, scope.project, scope.variables, findings);
  if (Status marked = MarkFiles(graph, settings); !marked.ok()) {
    ARROW_RETURN_NOT_OK(findings.status());
    return marked;
  }
  graph.Settle(findings);

  Shared shared{scope, handover, graph, findings};
  v1::Pipeline& pipeline = shared.draft.pipeline();
  pipeline.set_name(*scope.variables.Find("Internal.Pipeline.Name"));
  pipeline.mutable_origin()->set_file(settings.file);
  pipeline.mutable_origin()->set_folder(settings.folder);
  TranslateAll(shared);
  ARROW_RETURN_NOT_OK(findings.status());
  if (graph.nodes().empty()) {
    return Status::Invalid(settings.file, ":", scope.root.line,
                           ": no transform runs; add or enable one");
  }
  Imported imported{.warnings = findings.warnings()};
  for (const Element& log : scope.root.At("info/log").children) {
    if (log.Text("connection").empty() || log.Text("table").empty()) continue;
    imported.warnings.push_back(settings.file + ": the log table " + Quote(log.Text("table")) +
                                " is not written; use --report");
  }
  if (settings.hides_passwords) HidePasswords(shared, imported.warnings);
  imported.pipeline = std::move(shared.draft).Finish();
  return imported;
}

std::vector<Blocker> SurveyPipeline(const Scope& scope) {
  Findings findings(scope.settings.file);
  Graph graph(scope.root, scope.project, scope.variables, findings);
  graph.Settle(findings);
  // It may be a mapping, whose rows only its caller knows.
  Shared shared{.scope = scope, .graph = graph, .findings = findings, .input = {{.unknown = true}}};
  TranslateAll(shared);
  return findings.blockers();
}

}  // namespace tenon::hop
