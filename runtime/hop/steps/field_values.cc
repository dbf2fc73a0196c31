// The transforms that set a field from the run, from constants or from other fields.

#include <re2/re2.h>

#include <algorithm>
#include <format>
#include <map>
#include <ranges>

#include "runtime/base/names.h"
#include "runtime/base/text.h"
#include "runtime/hop/steps/steps.h"
#include "runtime/hop/values.h"

namespace tenon::hop {
namespace {

/// With no input, these transforms give one row.
Result<Stream> InputOrOneRow(Step& step) {
  return step.has_input() ? step.Input() : Generate(step, 1);
}

/// Gives the start or end of a period, such as "last month end"; else nothing.
std::string PeriodEdge(const std::string& code) {
  static const RE2 form(
      "(?:(yesterday|today|tomorrow)|(last|prev|this|next) (week|month|quarter|year)) "
      "(start|end)( us)?");
  std::string day;
  std::string which;
  std::string unit;
  std::string edge;
  std::string american;
  // Any other week starts on the day that the machine's locale says.
  if (!RE2::FullMatch(code, form, &day, &which, &unit, &edge, &american) ||
      (unit == "week") == american.empty()) {
    return "";
  }
  if (unit.empty()) unit = "day";
  int ahead = day == "tomorrow" || which == "next" ? 1 : day == "today" || which == "this" ? 0 : -1;
  if (edge == "end") ++ahead;
  const std::string now = "cast(now() as timestamp)";
  const std::string start =
      unit == "week" ? "date_trunc('week', " + now + " + interval '1 day') - interval '1 day'"
                     : Call("date_trunc", {SqlText(unit), now});
  return std::format("{} + interval '{}' * {}{}", start,
                     unit == "quarter" ? "3 months" : "1 " + unit, ahead,
                     edge == "end" ? " - interval '0.001 seconds'" : "");
}

/// Reads a text as a value of the field, by `mask` if there is one. A BigNumber may get more
/// places.
Result<Computed> ValueFor(Field field, const std::string& text, const std::string& mask,
                          bool blank) {
  field.never_empty = false;
  if (blank) return Computed{field, field.type == Type::kString ? "''" : NullOf(field)};
  Field reading = field;
  if (!mask.empty()) reading.mask = mask;
  ARROW_ASSIGN_OR_RAISE(std::string value, Literal(text, reading));
  if (field.type != Type::kBigNumber) return Computed{field, std::move(value)};
  field.scale = std::max(ScaleOf(field), reading.scale);
  return Computed{field, Cast(value, field)};
}

/// Gives a condition that holds where Hop takes the field for NULL.
std::string IsNull(const Step& step, const Field& field) {
  return Comparable(step, field) + " is null";
}

Type CommonType(Type a, Type b) {
  const bool alike = (IsNumeric(a) && IsNumeric(b)) || (IsTemporal(a) && IsTemporal(b));
  return a == b || alike ? std::max(a, b) : Type::kString;
}

Result<Computed> Coalesced(const Step& step, const Element& options, const Fields& inputs) {
  Field field{.name = step.Expand(options.Text("name"))};
  const std::string& declared = options.Text("type");
  if (!declared.empty() && !SameName(declared, "None")) {
    ARROW_ASSIGN_OR_RAISE(field.type, ParseType(declared));
  } else if (!inputs.empty()) {
    field.type = inputs.front().type;
    for (const Field& input : inputs) field.type = CommonType(field.type, input.type);
  }
  std::vector<std::string> values;
  for (const Field& input : inputs) {
    std::string value = SqlName(input.name);
    if (input.type == Type::kString && step.xml().Flag("empty_is_null")) {
      value = Call("nullif", {value, "''"});
    }
    ARROW_ASSIGN_OR_RAISE(values.emplace_back(), Convert(value, input, field));
  }
  values.push_back(NullOf(field));
  return Computed{field, Call("coalesce", values)};
}

}  // namespace

Status TranslateSystemInfo(Step& step) {
  ARROW_ASSIGN_OR_RAISE(Stream rows, InputOrOneRow(step));
  std::vector<Computed> columns;
  for (const Element* options : step.xml().All("fields/field")) {
    const std::string code = LowerAscii(TrimBlanks(options->Text("type")));
    auto& [field, expr] = columns.emplace_back(
        Computed{{.name = options->Text("name"), .type = Type::kDate}, PeriodEdge(code)});
    if (code == "system date (variable)" || code == "system date (fixed)") {
      expr = "date_trunc('milliseconds', cast(now() as timestamp))";
    } else if (code == "pipeline name" || code == "transformation name") {
      field.type = Type::kString;
      expr = SqlText(step.Variable("Internal.Pipeline.Name"));
    } else if (code == "pipeline file name" || code == "transformation file name") {
      field.type = Type::kString;
      expr = SqlText(step.Path("${Internal.Pipeline.Filename.Name}"));
    } else if (code == "copy of transform" || code == "copy of step") {
      field.type = Type::kInteger;
      expr = std::to_string(step.copy());
    } else if (expr.empty()) {
      step.Unsupported("the information " + Quote(code), "pass it with -p to Get Variables");
      expr = NullOf(field);
    }
  }
  Append(step, rows, columns);
  step.Output(std::move(rows));
  return Status::OK();
}

Status TranslateGetVariables(Step& step) {
  ARROW_ASSIGN_OR_RAISE(Stream rows, InputOrOneRow(step));
  ARROW_ASSIGN_OR_RAISE(Fields fields, ReadFields(step));
  std::vector<Computed> columns;
  for (const Element* options : step.xml().All("fields/field")) {
    Field& field = fields[columns.size()];
    const Result<std::string> value = Literal(step.Expand(options->Text("variable")), field);
    ARROW_RETURN_NOT_OK(Prefix("field " + Quote(field.name), value.status()));
    columns.push_back({field, field.type == Type::kString ? Trimmed(*value, field.trim) : *value});
  }
  Append(step, rows, columns);
  step.Output(std::move(rows));
  return Status::OK();
}

Status TranslateValueMapper(Step& step) {
  const Element& xml = step.xml();
  ARROW_ASSIGN_OR_RAISE(Stream rows, step.Input());
  ARROW_ASSIGN_OR_RAISE(const Field source, rows.Find(xml.Text("field_to_use")));
  const std::string& name = xml.Text("target_field");
  Field target{.name = name.empty() ? source.name : FreeName(rows.fields, name)};
  ARROW_ASSIGN_OR_RAISE(target.type, ParseType(xml.Text("target_type")));
  if (name.empty() && (target.type == source.type || !xml.Has("target_type"))) target = source;
  target.never_empty = false;
  const auto constant = [&](const std::string& text) -> Result<std::string> {
    Field reading{.type = target.type};
    ARROW_ASSIGN_OR_RAISE(const std::string value, Literal(step.Expand(text), reading));
    return target.type == Type::kBigNumber ? Cast(value, target) : value;
  };
  ARROW_ASSIGN_OR_RAISE(std::string text, PlainText(SqlName(source.name), source));
  if (source.type == Type::kString) text = Trimmed(text, source.trim);
  const std::string empty = "coalesce(" + text + ", '') = ''";
  Choices choices;
  // Of two lines for one value, the later counts.
  for (const std::vector<const Element*> lines = xml.All("fields/field");
       const Element* line : lines | std::views::reverse) {
    if (!line->Flag("empty_string_equals_null", true)) {
      step.Unsupported("clearing <empty_string_equals_null>");
    }
    const std::string from = step.Expand(line->Text("source_value"));
    ARROW_ASSIGN_OR_RAISE(std::string to, constant(line->Text("target_value")));
    choices.emplace_back(from.empty() ? empty : text + " = " + SqlText(from), std::move(to));
  }
  const std::string& fallback = xml.Text("non_match_default");
  const bool keeps = xml.Text("keep_original_value_on_non_match").empty()
                         ? name.empty() && fallback.empty()
                         : xml.Flag("keep_original_value_on_non_match");
  ARROW_ASSIGN_OR_RAISE(const std::string otherwise,
                        keeps ? Convert(SqlName(source.name), source, target) : constant(fallback));
  if (!keeps) choices.emplace_back(empty, NullOf(target));
  step.Compute(rows, {{target, Case(choices, otherwise)}});
  step.Output(std::move(rows));
  return Status::OK();
}

Status TranslateIfNull(Step& step) {
  const Element& xml = step.xml();
  ARROW_ASSIGN_OR_RAISE(Stream rows, step.Input());
  std::vector<Computed> columns;
  const auto fill = [&](const Field& field, const std::string& text, const std::string& mask,
                        bool blank) {
    const std::string absent = IsNull(step, field);
    Result<Computed> value = ValueFor(field, step.Expand(text), step.Expand(mask), blank);
    if (!value.ok()) {
      // Hop reads the text only when it meets a NULL.
      value = Computed{field, Parsed(Case({{absent, SqlText(step.Expand(text))}}, "null"), field)};
    }
    columns.push_back({value->field, Case({{absent, value->expr}}, SqlName(field.name))});
  };
  const auto fill_from = [&](const Field& field, const Element& line) {
    fill(field, line.Text("value"), line.Text("mask"),
         line.Flag("set_empty_string") || line.Flag("set_type_empty_string"));
  };
  if (xml.Flag("selectFields")) {
    for (const Element* line : xml.All("fields/field")) {
      ARROW_ASSIGN_OR_RAISE(const Field field, rows.Find(line->Text("name")));
      fill_from(field, *line);
    }
  } else if (xml.Flag("selectValuesType")) {
    for (const Element* line : xml.All("valuetypes/valuetype")) {
      for (const Field& field : rows.fields) {
        if (SameName(TypeName(field.type), line->Text("name"))) fill_from(field, *line);
      }
    }
  } else {
    for (const Field& field : rows.fields) {
      const bool dated = IsTemporal(field.type);
      fill(field, xml.Text("replaceAllByValue"), dated ? xml.Text("replaceAllMask") : "",
           !dated && xml.Flag("setEmptyStringAll"));
    }
  }
  step.Compute(rows, columns);
  step.Output(std::move(rows));
  return Status::OK();
}

Status TranslateNullIf(Step& step) {
  ARROW_ASSIGN_OR_RAISE(Stream rows, step.Input());
  std::vector<Computed> columns;
  for (const Element* line : step.xml().All("fields/field")) {
    ARROW_ASSIGN_OR_RAISE(const Field field, rows.Find(line->Text("name")));
    const Result<Computed> value = ValueFor(field, line->Text("value"), "", false);
    ARROW_RETURN_NOT_OK(Prefix("field " + Quote(field.name), value.status()));
    const std::string same =
        Comparable(step, field) + " is not distinct from " + Comparable(step, value->expr, field);
    columns.push_back({field, Case({{same, "null"}}, SqlName(field.name))});
  }
  step.Compute(rows, columns);
  step.Output(std::move(rows));
  return Status::OK();
}

Status TranslateCoalesce(Step& step) {
  ARROW_ASSIGN_OR_RAISE(Stream rows, step.Input());
  std::vector<Computed> columns = Unchanged(rows.fields);
  std::vector<Computed> results;
  for (const Element* options : step.xml().All("fields/field")) {
    Fields inputs;
    for (const auto part : std::views::split(options->Text("input"), ',')) {
      const std::string_view name = TrimBlanks(std::string_view(part.begin(), part.end()));
      if (!name.empty()) ARROW_RETURN_NOT_OK(rows.Find(name).Value(&inputs.emplace_back()));
    }
    ARROW_ASSIGN_OR_RAISE(results.emplace_back(), Coalesced(step, *options, inputs));
    std::erase_if(columns, [&](const Computed& column) {
      return options->Flag("remove") && FindField(inputs, column.field.name) != nullptr &&
             column.field.name != results.back().field.name;
    });
  }
  for (const Computed& result : results) {
    const auto own = std::ranges::find_if(columns, [&](const Computed& column) {
      return SameName(column.field.name, result.field.name);
    });
    (own == columns.end() ? columns.emplace_back() : *own) = result;
  }
  Project(step, rows, columns);
  step.Output(std::move(rows));
  return Status::OK();
}

Status TranslateNumberRange(Step& step) {
  const Element& xml = step.xml();
  ARROW_ASSIGN_OR_RAISE(Stream rows, step.Input());
  ARROW_ASSIGN_OR_RAISE(const Field field, rows.Find(xml.Text("inputField")));
  const Field number{.type = Type::kNumber};
  ARROW_ASSIGN_OR_RAISE(const std::string value, Convert(SqlName(field.name), field, number));
  // Every rule that holds is listed.
  std::vector<std::string> labels = {"''"};
  for (const Element* rule : xml.All("rules/rule")) {
    std::string holds = value + " is not null";
    for (const auto& [tag, op] : {std::pair{"lower_bound", " >= "}, {"upper_bound", " < "}}) {
      const std::string bound = step.Expand(rule->Text(tag));
      if (!bound.empty()) holds += " and " + value + op + Cast(SqlText(bound), number);
    }
    labels.push_back(Case({{holds, SqlText("," + rule->Text("value"))}}, "null"));
  }
  const std::string& fallback = xml.Text("fallBackValue");
  Append(step, rows,
         {{{.name = xml.Text("outputField"), .length = 255},
           std::format("coalesce(nullif(substring({}, 2), ''), {})", Call("concat", labels),
                       fallback.empty() ? "null" : SqlText(fallback))}});
  step.Output(std::move(rows));
  return Status::OK();
}

Status TranslateSetFieldValue(Step& step) {
  ARROW_ASSIGN_OR_RAISE(Stream rows, step.Input());
  for (const Element* line : step.xml().All("fields/field")) {
    ARROW_ASSIGN_OR_RAISE(Field field, rows.Find(step.Expand(line->Text("name"))));
    ARROW_ASSIGN_OR_RAISE(const Field source, rows.Find(step.Expand(line->Text("replaceby"))));
    if (field.type != source.type) {
      return Status::Invalid("the ", TypeName(field.type), " ", Quote(field.name),
                             " cannot take the ", TypeName(source.type), " ", Quote(source.name),
                             "; convert one with Select Values");
    }
    field.never_empty = source.never_empty;
    field.scale = source.scale;
    step.Compute(rows, {{field, SqlName(source.name)}});
  }
  step.Output(std::move(rows));
  return Status::OK();
}

Status TranslateSetFieldToConstant(Step& step) {
  ARROW_ASSIGN_OR_RAISE(Stream rows, step.Input());
  std::vector<Computed> columns;
  for (const Element* line : step.xml().All("fields/field")) {
    ARROW_ASSIGN_OR_RAISE(const Field field, rows.Find(line->Text("name")));
    const std::string& text = line->Text("value");
    ARROW_RETURN_NOT_OK(Prefix("field " + Quote(field.name),
                               ValueFor(field, step.xml().Flag("usevar") ? step.Expand(text) : text,
                                        line->Text("mask"), line->Flag("set_empty_string"))
                                   .Value(&columns.emplace_back())));
  }
  step.Compute(rows, columns);
  step.Output(std::move(rows));
  return Status::OK();
}

}  // namespace tenon::hop
