// What a pipeline takes from its workflow, and leaves for it.

#include "runtime/base/names.h"
#include "runtime/hop/steps/steps.h"
#include "runtime/hop/values.h"
#include "runtime/hop/variables.h"

namespace tenon::hop {

Status TranslateRowsToResult(Step& step) {
  ARROW_ASSIGN_OR_RAISE(Stream input, step.has_input() ? step.Input() : Generate(step, 0));
  if (Handover* handover = step.handover()) {
    std::vector<Computed> texts;
    for (const Field& field : input.fields) {
      texts.push_back({{field.name}, Call("try", {Formatted(SqlName(field.name), field)})});
    }
    Stream rows = input;
    Append(step, rows, texts);
    if (!texts.empty()) handover->rows.push_back(std::move(rows));
  }
  step.Output(std::move(input));
  return Status::OK();
}

/// As in Hop, the fields that it lists count only if there are no rows.
Status TranslateRowsFromResult(Step& step) {
  if (step.surveys()) return Status::Cancelled("only a run has its rows");
  const ResultRows* given = step.handover() != nullptr ? step.handover()->previous : nullptr;
  if (given == nullptr || (given->lines.empty() && step.xml().Has("fields/field"))) {
    ARROW_ASSIGN_OR_RAISE(const Fields fields, ReadFields(step));
    step.Output(NoRows(step, fields));
    return Status::OK();
  }
  Lines lines = given->lines;
  for (Line& line : lines) line.resize(given->fields.size());
  step.Output(InlineRows(step, given->fields, lines));
  return Status::OK();
}

Status TranslateSetVariables(Step& step) {
  ARROW_ASSIGN_OR_RAISE(Stream input, step.has_input() ? step.Input() : Generate(step, 0));
  step.Abort(input, 1, "variables are set from one row");
  for (const Element* line : step.xml().All("fields/field")) {
    const std::string& name = line->Text("variable_name");
    if (name.empty()) return Status::Invalid("a variable has no <variable_name>; give it one");
    const auto assign = [&](Stream rows, const std::string& value) {
      if (step.handover() == nullptr) return;
      const int levels = LevelsOf(line->Text("variable_type"), /*in_workflow=*/false);
      Project(step, rows,
              {{{"name"}, SqlText(name)},
               {{"value"}, value},
               {{"levels", Type::kInteger}, std::to_string(levels)}});
      step.handover()->variables.push_back(std::move(rows));
    };
    if (step.has_input()) {
      ARROW_ASSIGN_OR_RAISE(const Field field, input.Find(line->Text("field_name")));
      ARROW_ASSIGN_OR_RAISE(const std::string plain, PlainText(SqlName(field.name), field));
      assign(input,
             step.xml().Flag("use_formatting") ? Formatted(SqlName(field.name), field) : plain);
    }
    if (line->Text("default_value").empty()) continue;
    Stream none = step.Count(input, "rows");
    step.Filter(none, "\"rows\" = 0");
    assign(none, SqlText(step.Expand(line->Text("default_value"))));
  }
  step.Output(std::move(input));
  return Status::OK();
}

}  // namespace tenon::hop
