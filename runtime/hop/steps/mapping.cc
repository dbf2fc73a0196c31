// Simple Mapping, and the two ends of the pipeline that it calls.

#include "runtime/base/names.h"
#include "runtime/hop/scope.h"
#include "runtime/hop/steps/steps.h"

namespace tenon::hop {
namespace {

/// Renames the fields that the connectors have at `from` to what they have at `to`.
Status Connect(Step& step, Stream& rows, const std::vector<const Element*>& connectors,
               const char* from, const char* to, bool required) {
  Fields renamed = rows.fields;
  for (const Element* connector : connectors) {
    if (required) ARROW_RETURN_NOT_OK(rows.Find(connector->Text(from)));
    const Field* own = FindField(rows.fields, connector->Text(from));
    if (own == nullptr || connector->Text(to).empty()) continue;
    renamed[own - rows.fields.data()].name = connector->Text(to);
  }
  Fields taken;
  std::vector<Selected> columns;
  for (Field field : renamed) {
    field.name = FreeName(taken, field.name);
    columns.push_back({field, rows.fields[taken.size()].name});
    taken.push_back(std::move(field));
  }
  step.Select(rows, columns);
  return Status::OK();
}

}  // namespace

Status TranslateSimpleMapping(Step& step) {
  const Element& xml = step.xml();
  const Element& mappings = xml.At("mappings");
  if (xml.Text("filename").empty())
    return Status::Invalid("it has no <filename>; name the mapping's file");
  Arguments arguments{.inherits = mappings.Flag("parameters/inherit_all_vars", true)};
  for (const Element* variable : mappings.All("parameters/variablemapping")) {
    arguments.values[variable->Text("variable")] = step.Expand(variable->Text("input"));
  }
  const std::vector<const Element*> inward = mappings.All("input/mapping/connector");
  std::optional<Stream> input;
  if (step.has_input()) {
    ARROW_ASSIGN_OR_RAISE(input, step.Input());
    ARROW_RETURN_NOT_OK(Connect(step, *input, inward, "parent", "child", /*required=*/true));
  }
  ARROW_ASSIGN_OR_RAISE(std::optional<Stream> rows,
                        step.Inline(step.Path(xml.Text("filename")), arguments, std::move(input)));
  if (!rows) return Status::Invalid("its pipeline has no Mapping Output; add one");
  if (mappings.Flag("input/mapping/rename_on_output")) {
    ARROW_RETURN_NOT_OK(Connect(step, *rows, inward, "child", "parent", /*required=*/false));
  }
  ARROW_RETURN_NOT_OK(Connect(step, *rows, mappings.All("output/mapping/connector"), "parent",
                              "child", /*required=*/true));
  // The mapping's own transforms keep their names.
  step.Filter(*rows, "true");
  step.Output(*std::move(rows));
  return Status::OK();
}

Status TranslateMappingInput(Step& step) {
  step.RefuseFlag("fields/select_unspecified", "order the fields with Select Values");
  const std::optional<Stream>& input = step.mapping_input();
  if (!input) {
    return Status::Invalid(
        "no rows lead to it; call this pipeline from a Simple Mapping that has an input, or pass "
        "--inject");
  }
  if (step.copies() > 1) step.Unsupported("running in several copies");
  const Stream& rows = *input;
  if (rows.unknown) return Status::Cancelled("its input is unknown");
  for (const std::string& name : step.xml().Texts("fields/field/name"))
    ARROW_RETURN_NOT_OK(rows.Find(name));
  step.Output(rows);
  return Status::OK();
}

Status TranslateMappingOutput(Step& step) {
  if (step.mapping_output())
    return Status::Invalid("a mapping has one Mapping Output; remove the others");
  ARROW_ASSIGN_OR_RAISE(Stream rows, step.Input());
  step.mapping_output() = rows;
  step.Output(std::move(rows));
  return Status::OK();
}

}  // namespace tenon::hop
