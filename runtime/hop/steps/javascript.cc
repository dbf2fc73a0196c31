// The JavaScript transform. Its other half is runtime/transforms/script/hop.js.

#include <re2/re2.h>

#include <format>
#include <map>
#include <set>

#include "runtime/base/names.h"
#include "runtime/hop/steps/steps.h"
#include "runtime/hop/variables.h"
#include "runtime/transforms/script/script.h"
#include "runtime/values/json.h"
#include "tenon/v1/pipeline.pb.h"

namespace tenon::hop {
namespace {

// Hop has no limits, and its users no option for them.
constexpr uint32_t kMemoryMib = 1024;
constexpr uint32_t kTimeoutMs = 60'000;

std::string Json(std::string_view text) {
  std::string json;
  AppendJsonString(text, json);
  return json;
}

template <class Items, class Spell>
std::string Joined(const Items& items, const Spell& spell) {
  std::string list;
  for (const auto& item : items) list.append(list.empty() ? "" : ", ").append(spell(item));
  return list;
}

std::string JsonObject(const std::map<std::string, std::string>& members) {
  const auto spell = [](const auto& member) {
    return Json(member.first) + ": " + Json(member.second);
  };
  return "{" + Joined(members, spell) + "}";
}

/// Gives an expression for a variable, whose name need not be an identifier.
std::string Reference(const std::string& name) {
  static const RE2 identifier(R"([\pL_$][\pL\pN_$]*)");
  static const RE2 reserved(
      "case|class|default|delete|do|enum|export|extends|for|function|import|"
      "in|new|return|super|switch|this|var|void|with");
  const bool plain = RE2::FullMatch(name, identifier) && !RE2::FullMatch(name, reserved);
  return plain ? name : "globalThis[" + Json(name) + "]";
}

/// The tabs of a transform.
class Scripts {
 public:
  explicit Scripts(const Element& xml) : code(xml.Text("script")) {
    for (const Element* tab : xml.All("jsScripts/jsScript")) {
      const std::string& type = tab->Text("jsScript_type");
      const std::string& text = tab->Text("jsScript_script");
      (type == "0"   ? code
       : type == "1" ? start
       : type == "2" ? end
                     : tabs[tab->Text("jsScript_name")]) = text;
    }
    whole = code + "\n" + start + "\n" + end;
    if (whole.find("LoadScriptFromTab") == std::string::npos) tabs.clear();
    for (const auto& [name, text] : tabs) whole += "\n" + text;
    bare = whole;
    RE2::GlobalReplace(&bare, R"re(//.*|(?s:/\*.*?\*/)|"(\\.|[^"\\\n])*"|'(\\.|[^'\\\n])*')re",
                       " ");
  }

  bool Mention(const std::string& words) const {
    return RE2::PartialMatch(bare, R"((?:^|[^\w$.])(?:)" + words + R"()\b)");
  }

  std::string code;
  std::string start;
  std::string end;
  std::map<std::string, std::string> tabs;

  /// All that may run; and that without comments and texts.
  std::string whole;
  std::string bare;
};

void RefuseCalls(Step& step, const Scripts& scripts) {
  static const RE2 java(
      R"((?:^|[^\w$.])((?:Packages|javax?|org\.(?:apache|pentaho)|_transform_|_step_)(?:\.\w+)+|)"
      R"((?:importClass|importPackage|JavaImporter|JavaAdapter)\b))");
  static const RE2 outside(
      R"((?:^|[^\w$.])(appendToFile|copyFile|createFolder|deleteFile|execProcess|fileExists|)"
      R"(fireToDB|getFileExtension|getFileSize|getLastModifiedTime|getParentFoldername|)"
      R"(getShortFilename|isFile|isFolder|loadFileContent|LoadScriptFile|moveFile|resolveIP|)"
      R"(sendMail|touch|setEnvironmentVar|escapeHtml|unEscapeHtml|getFiscalDate|getProcessCount|)"
      R"(isCodepage)\s*\()");
  std::string name;
  for (absl::string_view rest = scripts.bare; RE2::FindAndConsume(&rest, java, &name);) {
    step.Unsupported("the call into Java " + Quote(name), "write it in JavaScript");
  }
  for (absl::string_view rest = scripts.bare; RE2::FindAndConsume(&rest, outside, &name);) {
    if (scripts.Mention("function\\s+" + name)) continue;
    step.Unsupported("the function " + name, "do that with another transform");
  }
}

/// Only those that it asks for, since others may hold passwords; all, if it works out a name.
std::map<std::string, std::string> VariablesFor(const Step& step, const Scripts& scripts) {
  static const RE2 call(
      R"re(\bget(?:Variable|EnvironmentVar)\s*\(\s*(?:["']([^"'\\]*)["']\s*[,)])?)re");
  std::map<std::string, std::string> all = step.AllVariables();
  std::map<std::string, std::string> asked;
  std::string name;
  for (absl::string_view rest = scripts.whole; RE2::FindAndConsume(&rest, call, &name);) {
    if (name.empty()) return all;
    if (all.contains(name)) asked[name] = all[name];
  }
  return asked;
}

/// The fields that a script gives.
struct Results {
  Fields fields;

  /// For each of its variables, a reference, and a place among the fields.
  std::vector<std::string> references;
  std::vector<size_t> places;
};

Result<Results> ReadResults(const Step& step, const Stream& input) {
  Results results{.fields = input.fields};
  for (const Element* line : step.xml().All("fields/field")) {
    ARROW_ASSIGN_OR_RAISE(Field field, ReadField(*line));
    if (field.type == Type::kBinary) return Status::Invalid("a Binary result is not supported");
    results.references.push_back(Reference(field.name));
    const std::string renamed = line->Text("rename").empty() ? field.name : line->Text("rename");
    if (!line->Flag("replace") || input.unknown) {
      field.name = FreeName(results.fields, renamed);
      results.places.push_back(results.fields.size());
      results.fields.push_back(std::move(field));
      continue;
    }
    const bool by_name = FindField(input.fields, field.name) != nullptr;
    ARROW_ASSIGN_OR_RAISE(const Field old, input.Find(by_name ? field.name : renamed));
    field.name = old.name;
    if (field.type == old.type) {
      field.mask = old.mask;
      field.decimal = old.decimal;
      field.group = old.group;
    }
    results.places.push_back(FindField(input.fields, old.name) - input.fields.data());
    results.fields[results.places.back()] = std::move(field);
  }
  return results;
}

std::string NamesOf(const Fields& fields) {
  return Joined(fields, [](const Field& field) { return Json(field.name); });
}

}  // namespace

Status TranslateJavaScript(Step& step) {
  const Scripts scripts(step.xml());
  const bool wraps = step.xml().Flag("compatible");
  if (static const RE2 changes(R"(\.(setValue|Clone)\b|\brow\b)");
      wraps && RE2::PartialMatch(scripts.bare, changes)) {
    step.Unsupported("<compatible> with row, setValue or Clone", "clear it, and use plain values");
  }
  RefuseCalls(step, scripts);
  v1::Script script;
  script.set_start(scripts.start);
  script.set_code("{ " + scripts.code + "\n}");
  script.mutable_hop()->set_end(scripts.end);
  if (const Status syntax = CheckScriptSyntax(script); !syntax.ok()) {
    step.Unsupported("a script that is not standard JavaScript", "mend " + syntax.message());
  }
  ARROW_ASSIGN_OR_RAISE(Stream rows, step.Input());
  const Fields input = rows.fields;
  ARROW_ASSIGN_OR_RAISE(const Results results, ReadResults(step, rows));

  const auto declare = [&](Field field) {
    field.name = FreeName(rows.fields, "result");
    script.add_columns()->set_name(field.name);
    script.mutable_columns()->rbegin()->set_type(NativeType(field));
    return rows.fields.emplace_back(std::move(field)).name;
  };
  // A row that the script puts out itself may differ in any field.
  const bool takes_rows = scripts.Mention("row|createRowCopy|putRow");
  const bool makes_rows = scripts.Mention("putRow");
  std::vector<Selected> output;
  std::vector<std::string> columns;
  for (size_t i = 0; i < results.fields.size(); ++i) {
    const Field& field = results.fields[i];
    const bool made = makes_rows || std::ranges::count(results.places, i) > 0;
    output.push_back({field, made ? declare(field) : field.name});
    if (!made) continue;
    output.back().field.never_empty = false;
    columns.push_back(
        std::format("[{}, {}, {}]", Json(output.back().from), Json(TypeName(field.type)), i));
  }
  Fields assignment;
  if (scripts.Mention("setVariable") || columns.empty()) {
    for (const Type type : {Type::kString, Type::kString, Type::kInteger}) {
      assignment.push_back({declare({.type = type}), type});
    }
  }

  const std::identity same;
  script.set_start(std::format(
      "_hop_.begin({{name: {}, pipeline: {}, input: [{}], output: [{}], columns: [{}], places: "
      "[{}], "
      "assignment: [{}], scopes: {{p: 1, g: 2, r: {}, s: {}}}, variables: {}, tabs: {}}}); {}",
      Json(step.name()), Json(step.Variable("Internal.Pipeline.Name")),
      scripts.Mention("rowMeta|getInputRowMeta") ? NamesOf(input) : "",
      scripts.Mention("getOutputRowMeta") ? NamesOf(results.fields) : "", Joined(columns, same),
      Joined(results.places, [](size_t place) { return std::to_string(place); }),
      NamesOf(assignment), kAllLevels, kAllLevels, JsonObject(VariablesFor(step, scripts)),
      JsonObject(scripts.tabs), scripts.start));
  Fields wrapped = wraps ? input : Fields();
  std::erase_if(wrapped, [&](const Field& field) {
    return scripts.whole.find(field.name) == std::string::npos;
  });
  script.set_code(
      std::format("_hop_.next({}); _hop_.wrap([{}]); {{ {}\n;_hop_.rows(() => [{}]); }}",
                  Joined(takes_rows ? input : Fields(),
                         [](const Field& field) { return Reference(field.name); }),
                  NamesOf(wrapped), scripts.code, Joined(results.references, same)));
  script.mutable_hop()->set_end(scripts.end + "\n;_hop_.end();");
  script.set_memory_mib(kMemoryMib);
  script.set_timeout_ms(kTimeoutMs);
  script.add_input(rows.name);
  *step.Add(rows, "scripted").mutable_script() = std::move(script);

  if (step.has_error_hop()) {
    const Stream rejected = RejectedOf(rows, input);
    step.Reject({rejected, SqlName(rejected.fields.back().name), "", "'SCR-001'"});
  }
  if (!assignment.empty()) {
    Stream assigned = step.Filter(rows, SqlName(assignment.front().name) + " is null");
    step.Keep(assigned, assignment);
    if (step.handover() != nullptr) step.handover()->variables.push_back(std::move(assigned));
  }
  step.Select(rows, output);
  step.Output(std::move(rows));
  return Status::OK();
}

}  // namespace tenon::hop
