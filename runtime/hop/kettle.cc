#include "runtime/hop/kettle.h"

#include <algorithm>
#include <map>
#include <utility>

#include "runtime/base/names.h"
#include "runtime/base/text.h"

namespace tenon::hop {
namespace {

using Renames = std::map<std::string, std::string>;

void Replace(std::string& text, std::string_view from, std::string_view to) {
  for (size_t at = text.find(from); at != std::string::npos; at = text.find(from, at + to.size())) {
    text.replace(at, from.size(), to);
  }
}

/// What lies in Kettle's repository is a file of the project, as it is after an export.
void NameCalledFile(Element& caller) {
  const bool job = SameName(caller.Text("type"), "WORKFLOW");
  const std::string name =
      job ? caller.Text("jobname") : caller.Text("transname") + caller.Text("trans_name");
  const bool by_name =
      caller.Text("filename").empty() || caller.Text("specification_method") == "rep_name";
  if (name.empty() || !by_name) return;
  const std::string folder = caller.Text("directory") + caller.Text("directory_path");
  const std::string start = folder.starts_with("${") ? "" : "${PROJECT_HOME}/";
  caller.children.insert(
      caller.children.begin(),
      {.tag = "filename", .text = start + folder + "/" + name + (job ? ".kjb" : ".ktr")});
}

/// Spells out a value that Kettle takes for a tag that is absent.
void Default(Element& element, const char* tag, std::string text) {
  if (!element.Has(tag)) element.children.push_back({.tag = tag, .text = std::move(text)});
}

template <class Visit>
void ForEachNamed(Element& element, std::string_view tag, const Visit& visit) {
  for (Element& child : element.children) {
    if (child.tag == tag) visit(child);
    ForEachNamed(child, tag, visit);
  }
}

/// Mends what means something else in Hop.
void UpgradeStep(Element& step) {
  const std::string type = LowerAscii(step.Text("type"));
  // Where Hop has other defaults, a translator goes by this.
  Default(step, "kettle", "Y");
  if (type == "scriptvaluemod") Default(step, "compatible", "Y");
  if (type == "sortrows") {
    ForEachNamed(step, "field", [](Element& field) { Default(field, "case_sensitive", "Y"); });
  }
  if (type == "checksum") {
    Default(step, "separator", step.Text("fieldSeparatorString"));
    Default(step, "compatibilityMode", "Y");
    Default(step, "evaluationMethod",
            step.Flag("oldChecksumBehaviour", true) ? "PENTAHO_STRINGS" : "");
  }
  if (type == "mapping" && step.All("mappings/input/mapping").size() < 2 &&
      step.All("mappings/output/mapping").size() == 1) {
    std::ranges::find(step.children, "type", &Element::tag)->text = "SimpleMapping";
  }
  // A condition's constant is saved in its type's plain form, whatever its mask.
  ForEachNamed(step, "condition", [](Element& condition) {
    for (Element& part : condition.children) {
      std::erase_if(part.children, [](const Element& tag) { return tag.tag == "mask"; });
    }
  });
}

/// Kettle does not run a step that is neither drawn nor connected.
void DropHiddenSteps(Element& root) {
  const std::vector<std::string> from = root.Texts("order/hop/from");
  const std::vector<std::string> to = root.Texts("order/hop/to");
  std::erase_if(root.children, [&](const Element& step) {
    const std::string& name = step.Text("name");
    return !step.Flag("GUI/draw", true) && FindName(from, name) < 0 && FindName(to, name) < 0;
  });
}

void Rename(Element& element) {
  static const Renames types = {{"blockingstep", "BlockingTransform"},
                                {"blockuntilstepsfinish", "BlockUntilTransformsFinish"},
                                {"textfileinput", "TextFileInput2"},
                                {"oldtextfileinput", "TextFileInput2"},
                                {"textfileoutputlegacy", "TextFileOutput"},
                                {"typeexitexcelwriterstep", "TypeExitExcelWriterTransform"},
                                {"trans", "PIPELINE"},
                                {"job", "WORKFLOW"}};
  element.tag = LowerAscii(element.tag);
  if (element.tag == "entries") element.tag = "actions";
  if (element.tag == "entry") element.tag = "action";
  Replace(element.tag, "stepname", "step_name");
  Replace(element.tag, "step", "transform");
  Replace(element.text, "Internal.Transformation.", "Internal.Pipeline.");
  Replace(element.text, "Internal.Step.", "Internal.Transform.");
  Replace(element.text, "Internal.Job.", "Internal.Workflow.");
  for (Element& child : element.children) {
    Rename(child);
    if ((element.tag != "transform" && element.tag != "action") || child.tag != "type") continue;
    if (const auto type = types.find(LowerAscii(child.text)); type != types.end()) {
      child.text = type->second;
    }
  }
  if (element.tag == "transform" && element.Has("type")) UpgradeStep(element);
  if (element.tag == "transform" || element.tag == "action") NameCalledFile(element);
}

/// Gives a <connection> as Hop's metadata has it.
Element MetadataOf(const Element& connection) {
  static const Renames tags = {{"server", "hostname"},
                               {"database", "databaseName"},
                               {"port", "port"},
                               {"username", "username"},
                               {"password", "password"}};
  const std::string& access = connection.Text("access");
  Element settings{.tag = access.empty() || SameName(access, "Native")
                              ? connection.Text("type")
                              : connection.Text("type") + " by " + access};
  for (const auto& [from, to] : tags) {
    const std::string& text = connection.Text(from);
    settings.children.push_back({.tag = to, .text = from == "port" && text == "-1" ? "" : text});
  }
  Element attributes{.tag = "attributes"};
  for (const Element* attribute : connection.All("attributes/attribute")) {
    attributes.children.push_back(
        {.tag = attribute->Text("code"), .text = attribute->Text("attribute")});
  }
  Default(attributes, "SUPPORTS_BOOLEAN_DATA_TYPE", "N");
  if (SameName(settings.tag, "GENERIC")) {
    settings.children.push_back({.tag = "manualUrl", .text = attributes.Text("CUSTOM_URL")});
  }
  settings.children.push_back(std::move(attributes));
  return {.children = {{.tag = "rdbms", .children = {std::move(settings)}}}};
}

}  // namespace

void UpgradeKettle(Element& root, Project& project) {
  Rename(root);
  DropHiddenSteps(root);
  root.tag = root.tag == "job" ? "workflow" : "pipeline";
  for (const Element* connection : root.All("connection")) {
    project.Define("rdbms", connection->Text("name"), MetadataOf(*connection));
  }
}

}  // namespace tenon::hop
