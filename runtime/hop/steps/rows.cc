// The transforms that make, count and route rows.

#include <algorithm>
#include <format>

#include "runtime/base/names.h"
#include "runtime/base/text.h"
#include "runtime/hop/steps/steps.h"
#include "runtime/hop/values.h"
#include "runtime/values/decimal.h"
#include "tenon/v1/pipeline.pb.h"

namespace tenon::hop {
namespace {

/// With `plain_whole_numbers`, only a Number or a time is read by its mask.
Status AppendConstants(Step& step, Stream& rows, bool plain_whole_numbers) {
  ARROW_ASSIGN_OR_RAISE(const Fields fields, ReadFields(step));
  const std::vector<const Element*> declared = step.xml().All("fields/field");
  std::vector<Computed> columns;
  for (size_t i = 0; i < fields.size(); ++i) {
    auto& [field, expr] = columns.emplace_back(Computed{fields[i], "''"});
    const bool blanked = declared[i]->Flag("set_empty_string");
    if (blanked && field.type == Type::kString) continue;
    const bool plain = field.type == Type::kInteger || field.type == Type::kBigNumber;
    Field reading = plain && plain_whole_numbers ? Field{.type = field.type} : field;
    ARROW_RETURN_NOT_OK(
        Prefix("field " + Quote(field.name),
               Literal(blanked ? "" : declared[i]->Text("nullif"), reading).Value(&expr)));
    field.scale = reading.scale;
    field.never_empty = true;
  }
  Append(step, rows, columns);
  return Status::OK();
}

const std::string& CounterOf(const Element& sequence) {
  const std::string& name = sequence.Text("counter_name");
  return name.empty() ? sequence.Text("valuename") : name;
}

/// The input's row count, beside each of `rows`.
void AppendCount(Step& step, Stream& rows, const Stream& input, const std::string& name) {
  const Stream count = step.Count(input, FreeName(rows.fields, name));
  Fields fields = rows.fields;
  fields.push_back(count.fields.front());
  const std::string place = step.Number(rows, FreeName(fields, "place"), /*gaps=*/true);
  const std::string numbered = rows.name;
  v1::CrossJoin& join = *step.Add(rows, "with count").mutable_cross_join();
  join.add_inputs(numbered);
  join.add_inputs(count.name);
  rows.fields.push_back(count.fields.front());
  step.Sort(rows, {{place}});
  step.Keep(rows, fields);
}

}  // namespace

Status TranslateDataGrid(Step& step) {
  ARROW_ASSIGN_OR_RAISE(Fields fields, ReadFields(step));
  const std::vector<const Element*> declared = step.xml().All("fields/field");
  std::vector<std::vector<std::string>> items;
  for (const Element* line : step.xml().All("data/line")) {
    items.emplace_back(line->Texts("item")).resize(fields.size());
  }
  std::vector<Line> lines(items.size());
  for (size_t column = 0; column < fields.size(); ++column) {
    Field& field = fields[column];
    const bool blanked = declared[column]->Flag("set_empty_string");
    field.never_empty = !blanked;
    std::vector<std::string> texts;
    texts.reserve(items.size());
    const std::string& null = declared[column]->Text("field_null_if");
    for (const std::vector<std::string>& row : items) {
      texts.push_back(blanked || row[column] == null ? "" : row[column]);
    }
    Result<Line> cells = ParseAll(texts, field);
    ARROW_RETURN_NOT_OK(Prefix("field " + Quote(field.name), cells.status()));
    for (size_t row = 0; row < lines.size(); ++row) {
      lines[row].push_back(texts[row].empty() && !blanked ? std::nullopt : (*cells)[row]);
    }
  }
  step.Output(InlineRows(step, fields, lines));
  return Status::OK();
}

Status TranslateRowGenerator(Step& step) {
  step.RefuseFlag("never_ending", "give a limit");
  ARROW_ASSIGN_OR_RAISE(const int64_t limit, ReadCount(step, "limit"));
  Stream rows = Generate(step, limit);
  ARROW_RETURN_NOT_OK(AppendConstants(step, rows, /*plain_whole_numbers=*/false));
  step.Output(std::move(rows));
  return Status::OK();
}

Status TranslateConstant(Step& step) {
  ARROW_ASSIGN_OR_RAISE(Stream rows, step.Input());
  ARROW_RETURN_NOT_OK(AppendConstants(step, rows, /*plain_whole_numbers=*/true));
  step.Output(std::move(rows));
  return Status::OK();
}

Status TranslateDummy(Step& step) {
  ARROW_ASSIGN_OR_RAISE(Stream rows, step.has_input() ? step.Input() : Generate(step, 0));
  step.Output(std::move(rows));
  return Status::OK();
}

Status TranslateSequence(Step& step) {
  step.RefuseFlag("use_database", "use a counter, or let the table's column fill itself");
  for (const Element* other : step.others()) {
    if (other->Text("type") != "Sequence" || CounterOf(*other) != CounterOf(step.xml())) continue;
    step.Warn("it counts by itself; in Hop it shares the counter " + Quote(CounterOf(*other)) +
              " with " + Quote(other->Text("name")) + ", in no fixed order");
  }
  ARROW_ASSIGN_OR_RAISE(const int64_t start, ReadCount(step, "start_at", 1));
  ARROW_ASSIGN_OR_RAISE(const int64_t increment, ReadCount(step, "increment_by", 1));
  ARROW_ASSIGN_OR_RAISE(const int64_t last, ReadCount(step, "max_value", 999'999'999));
  ARROW_ASSIGN_OR_RAISE(Stream rows, step.Input());
  if (step.xml().Text("valuename").empty())
    return Status::Invalid("it has no <valuename>; name the field");
  const std::string name = step.Number(rows, step.xml().Text("valuename"), /*gaps=*/false);
  std::string place = "(" + SqlName(name) + " - 1)";
  // Copies share the counter, and take its values in turn.
  if (step.copies() > 1) place = std::format("({} * {} + {})", place, step.copies(), step.copy());
  if ((increment > 0 && last > start) || (increment < 0 && last < start)) {
    const Int128 period = (Int128{last} - start) / increment + 1;
    if (period <= INT64_MAX) place += " % " + std::to_string(static_cast<int64_t>(period));
  }
  step.Compute(rows, {{rows.fields.back(),
                       std::to_string(start) + " + " + place + " * " + std::to_string(increment)}});
  step.Output(std::move(rows));
  return Status::OK();
}

Status TranslateFilterRows(Step& step) {
  ARROW_ASSIGN_OR_RAISE(Stream rows, step.Input());
  ARROW_ASSIGN_OR_RAISE(const std::string where,
                        Condition(step, step.xml().At("compare/condition"), rows, true));
  const std::string& if_true = step.xml().Text("send_true_to");
  const std::string& if_false = step.xml().Text("send_false_to");
  if (!if_true.empty() && SameName(if_true, if_false)) {
    step.OutputTo(if_true, std::move(rows));
    return Status::OK();
  }
  Stream others = step.Filter(rows, where.empty() ? "false" : where);
  if (if_true.empty() && if_false.empty()) step.Output(rows);
  if (!if_true.empty()) step.OutputTo(if_true, std::move(rows));
  if (!if_false.empty()) step.OutputTo(if_false, std::move(others));
  return Status::OK();
}

Status TranslateAbort(Step& step) {
  ARROW_ASSIGN_OR_RAISE(const int64_t threshold, ReadCount(step, "row_threshold"));
  ARROW_ASSIGN_OR_RAISE(Stream rows, step.has_input() ? step.Input() : Generate(step, 0));
  step.Abort(rows, std::max<int64_t>(threshold, 0), step.Expanded("message"));
  step.Output(std::move(rows));
  return Status::OK();
}

Status TranslateWriteToLog(Step& step) {
  ARROW_ASSIGN_OR_RAISE(Stream rows, step.has_input() ? step.Input() : Generate(step, 0));
  const Element& xml = step.xml();
  v1::LogRows log;
  log.add_input(rows.name);
  log.set_message(step.Expanded("logmessage"));
  for (const std::string& name : xml.Texts("fields/field/name")) {
    ARROW_ASSIGN_OR_RAISE(const Field field, rows.Find(name));
    log.add_columns(field.name);
  }
  if (xml.Flag("limitRows")) {
    ARROW_ASSIGN_OR_RAISE(const int64_t limit, xml.Integer("limitRowsNumber"));
    log.set_limit(std::max<int64_t>(limit, 0));
  }
  if (IsShown(xml.Text("loglevel"))) *step.Add(rows, "logged").mutable_log_rows() = std::move(log);
  step.Output(std::move(rows));
  return Status::OK();
}

Status TranslateDetectEmptyStream(Step& step) {
  ARROW_ASSIGN_OR_RAISE(const Stream input, step.Input());
  Stream rows = step.Count(input, "rows");
  step.Filter(rows, "\"rows\" = 0");
  std::vector<Computed> columns;
  for (const Field& field : input.fields) columns.push_back({field, NullOf(field)});
  Project(step, rows, columns);
  step.Output(std::move(rows));
  return Status::OK();
}

Status TranslateTransformMetaStructure(Step& step) {
  ARROW_ASSIGN_OR_RAISE(const Stream input, step.Input());
  const Element& xml = step.xml();
  Fields fields;
  std::vector<Line> lines(input.fields.size());
  const auto add = [&](const std::string& what, const std::string& tag, Type type, auto cell) {
    if (!xml.Flag("include" + what + "Field", what != "Mask")) return;
    const std::string name = step.Expanded(tag + "Fieldname");
    fields.push_back(
        {.name = FreeName(fields, name.empty() ? what : name), .type = type, .never_empty = true});
    for (size_t i = 0; i < lines.size(); ++i) {
      const std::string text = cell(input.fields[i]);
      lines[i].push_back(text.empty() ? std::nullopt : std::optional(text));
    }
  };
  add("Position", "position", Type::kInteger,
      [&](const Field& field) { return std::to_string(&field - input.fields.data() + 1); });
  add("Fieldname", "field", Type::kString, [](const Field& field) { return field.name; });
  add("Comments", "comments", Type::kString, [](const Field&) { return ""; });
  add("Type", "type", Type::kString, [](const Field& field) { return TypeName(field.type); });
  add("Mask", "mask", Type::kString, [](const Field& field) { return field.mask; });
  add("Length", "length", Type::kInteger,
      [](const Field& field) { return std::to_string(field.length); });
  add("Precision", "precision", Type::kInteger, [](const Field& field) {
    if (field.type == Type::kInteger) return std::string("0");
    const bool has_none = field.type == Type::kString || field.type == Type::kBoolean;
    return std::to_string(has_none ? -1 : field.precision);
  });
  add("Origin", "origin", Type::kString, [](const Field& field) { return field.origin; });
  Stream rows = InlineRows(step, fields, lines);
  if (xml.Flag("outputRowcount")) AppendCount(step, rows, input, step.Expanded("rowcountField"));
  step.Output(std::move(rows));
  return Status::OK();
}

}  // namespace tenon::hop
