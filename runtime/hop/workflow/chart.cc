#include "runtime/hop/workflow/chart.h"

#include <algorithm>

#include "runtime/base/names.h"
#include "runtime/base/text.h"

namespace tenon::hop {
namespace {

std::string TypeOf(const Element& action) {
  const std::string type = UpperAscii(action.Text("type"));
  return type != "SPECIAL" ? type : action.Flag("dummy") ? "DUMMY" : "START";
}

/// Kettle tells apart the places where one entry is drawn by a number.
int Find(const Chart& chart, const Element& hop, const std::string& end) {
  const auto is_it = [&](const Action& action) {
    const std::string& number = action.xml->Text("nr");
    return SameName(action.name, hop.Text(end)) &&
           (number.empty() || hop.Text(end + "_nr").empty() || number == hop.Text(end + "_nr"));
  };
  const auto found = std::ranges::find_if(chart.actions, is_it);
  return found == chart.actions.end() ? -1 : static_cast<int>(found - chart.actions.begin());
}

}  // namespace

Result<Chart> Chart::Read(const Scope& scope) {
  constexpr size_t kMostActions = 2000;
  using enum Action::Way::When;
  const auto problem = [&](const Element& where, const std::string& cause) {
    return Status::Invalid(scope.settings.file, ":", where.line, ": ", cause);
  };
  Chart chart;
  for (const Element* xml : scope.root.All("actions/action")) {
    chart.actions.push_back({xml, xml->Text("name"), TypeOf(*xml)});
  }
  if (chart.actions.size() > kMostActions) {
    return problem(scope.root, "it has over 2000 actions; split the workflow");
  }
  const auto start = std::ranges::find(chart.actions, "START", &Action::type);
  if (start == chart.actions.end()) return problem(scope.root, "it has no Start action; add one");
  chart.start = static_cast<int>(start - chart.actions.begin());
  for (const Element* hop : scope.root.All("hops/hop")) {
    if (!hop->Flag("enabled", true)) continue;
    const int from = Find(chart, *hop, "from");
    const int to = Find(chart, *hop, "to");
    if (from < 0 || to < 0) {
      return problem(*hop, "a hop names " + Quote(hop->Text(from < 0 ? "from" : "to")) +
                               ", which is no action; correct or remove the hop");
    }
    const auto when = hop->Flag("unconditional")      ? kAlways
                      : hop->Flag("evaluation", true) ? kOnSuccess
                                                      : kOnFailure;
    chart.actions[from].ways.push_back({to, when});
  }
  return chart;
}

std::string LabelOf(const Scope& scope, const Action& action) {
  return scope.settings.file + ":" + std::to_string(action.xml->line) + ": " + action.type + " " +
         Quote(action.name);
}

Status CheckSupported(const Action& action) {
  constexpr std::string_view kTypes[] = {
      "START", "PIPELINE",      "WORKFLOW",        "SQL",          "SUCCESS",           "ABORT",
      "DUMMY", "SET_VARIABLES", "TRUNCATE_TABLES", "WRITE_TO_LOG", "EVAL_TABLE_CONTENT"};
  if (std::ranges::count(kTypes, action.type) == 0) {
    return Status::Invalid(
        "this type of action is not supported; replace it, or draw a hop around it");
  }
  if (action.type == "START" && action.xml->Flag("repeat")) {
    return Status::Invalid("<repeat> is not supported; have cron or the like run the workflow");
  }
  if (action.type == "START" && action.xml->Integer("schedulerType").ValueOr(0) != 0) {
    return Status::Invalid("a schedule is not supported; have cron or the like run the workflow");
  }
  return Status::OK();
}

Result<std::unique_ptr<Scope>> OpenCalled(const Scope& scope, const Action& action,
                                          const std::map<std::string, std::string>* row) {
  const Element& xml = *action.xml;
  const bool is_workflow = action.type == "WORKFLOW";
  if (xml.Text("filename").empty()) return Status::Invalid("it has no <filename>; name the file");
  const std::string path = scope.Path(xml.Text("filename"));
  if (is_workflow && scope.IsWithin(path)) {
    return Status::Invalid("the workflow calls itself; draw a loop of hops instead");
  }
  Arguments arguments{.inherits = xml.Flag("parameters/pass_all_parameters", true)};
  for (const Element* parameter : xml.All("parameters/parameter")) {
    if (parameter->Text("name").empty()) continue;
    std::string& value = arguments.values[parameter->Text("name")];
    value = scope.variables.Expand(parameter->Text("value"));
    const std::string field = LowerAscii(TrimBlanks(parameter->Text("stream_name")));
    if (field.empty() || row == nullptr || (!is_workflow && !value.empty())) continue;
    if (!row->contains(field)) {
      return Status::Invalid("the result rows have no field ",
                             Quote(parameter->Text("stream_name")),
                             "; check the parameter's <stream_name>");
    }
    value = row->at(field);
  }
  // All that counts of a run configuration is its variables.
  const Element configuration =
      scope.project
          .Metadata("pipeline-run-configuration",
                    scope.variables.Expand(xml.Text("run_configuration")), scope.variables)
          .ValueOr({});
  for (const Element* variable : configuration.All("configurationVariables")) {
    if (is_workflow || variable->Text("value").empty()) continue;
    arguments.values.emplace(variable->Text("name"), variable->Text("value"));
  }
  ARROW_ASSIGN_OR_RAISE(std::unique_ptr<Scope> called, scope.Call(path, arguments));
  if (called->is_workflow() == is_workflow) return called;
  return Status::Invalid("its file is no ", LowerAscii(action.type), "; check <filename>");
}

}  // namespace tenon::hop
