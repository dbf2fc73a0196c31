#include "runtime/hop/steps/text_reading.h"

#include <algorithm>

#include "runtime/hop/steps/steps.h"
#include "tenon/v1/pipeline.pb.h"

namespace tenon::hop {
namespace {

v1::ReadFile& AddReader(Step& step, Stream& rows, const std::vector<std::string>& paths,
                        const TextLayout& layout) {
  v1::ReadFile& read = *step.Add(rows, "read").mutable_read_file();
  read.mutable_path()->Assign(paths.begin(), paths.end());
  read.set_format("csv");
  read.set_encoding(layout.encoding);
  read.set_header(false);
  read.set_decimal(".");
  read.set_thousands("");
  read.set_skip_empty_rows(false);
  read.set_partitions(false);
  if (layout.header_lines > 0) read.set_skip_rows(layout.header_lines);
  read.set_skip_footer(std::max<int64_t>(layout.footer_lines, 0));
  return read;
}

/// Reads whole lines, and gives each field's text as an expression.
std::vector<Computed> ReadLines(Step& step, Stream& rows, const std::vector<std::string>& paths,
                                const TextLayout& layout) {
  rows.fields = {{.name = "line"}};
  v1::ReadFile& read = AddReader(step, rows, paths, layout);
  read.set_delimiter("\x01");
  read.set_quote("");
  read.add_columns()->set_name("line");
  read.mutable_columns(0)->set_type("string");
  if (!layout.stops.empty()) {
    step.Compute(rows, {{{.name = "stop"}, "case when " + layout.stops + " then 1 end"}});
    AppendRunning(step, rows, Running::kCount, {"stop"}, {});
    step.Filter(rows, SqlName(rows.fields.back().name) + " = 0");
  }
  if (!layout.kept.empty()) step.Filter(rows, layout.kept);
  if (!layout.keeps_empty_lines) step.Filter(rows, std::string(kLine) + " is not null");
  std::vector<Computed> cells;
  for (size_t i = 0; i < layout.fields.size(); ++i) {
    const std::string cell =
        layout.fixed ? Call("substring", {kLine, std::to_string(layout.rules[i].position + 1),
                                          std::to_string(std::max(layout.fields[i].length, 0))})
                     : Call("split_part", {kLine, SqlText(layout.separator), std::to_string(i + 1),
                                           SqlText(layout.enclosure), SqlText(layout.escape)});
    cells.push_back({{}, Call("nullif", {cell, "''"})});
  }
  return cells;
}

/// Reads cells, and converts those that the reader can. Gives each field as it then stands.
std::vector<Computed> ReadCells(Step& step, Stream& rows, const std::vector<std::string>& paths,
                                const TextLayout& layout) {
  v1::ReadFile& read = AddReader(step, rows, paths, layout);
  read.set_delimiter(layout.separator);
  read.set_quote(layout.enclosure);
  read.set_ragged(true);
  read.set_empty_is_null(!step.xml().Flag("null_if_not_enclosed"));
  for (size_t i = 0; i < layout.fields.size(); ++i) {
    const Field& field = layout.fields[i];
    const CellRules& rules = layout.rules[i];
    const bool converts = (IsNumeric(field.type) || field.type == Type::kDate) &&
                          !layout.ignores_errors && rules.null_text.empty() &&
                          rules.default_text.empty();
    rows.fields.push_back(converts ? field : Field{.name = field.name});
    v1::ColumnType& column = *read.add_columns();
    column.set_name(field.name);
    column.set_type(NativeType(rows.fields.back()));
    if (!converts) continue;
    v1::Pattern& pattern = *column.mutable_pattern();
    pattern.set_text(MaskOf(field));
    pattern.set_lenient(field.type == Type::kDate && field.lenient_dates);
    if (field.type == Type::kDate) continue;
    if (field.decimal != ".") pattern.set_decimal(DecimalMark(field));
    if (field.group != ",") pattern.set_thousands(GroupMark(field));
    if (field.currency != "$") pattern.set_currency(field.currency);
  }
  std::vector<Computed> cells = Unchanged(rows.fields);
  if (cells.size() == 1) {
    // In a file of one column, the reader would take a blank line for a NULL.
    v1::ColumnType& spare = *read.add_columns();
    spare.set_name(FreeName(rows.fields, "next cell"));
    spare.set_type("string");
    rows.fields.push_back({.name = spare.name()});
  }
  return cells;
}

std::string Prepared(const Step& step, std::string text, const Field& field,
                     const CellRules& rules) {
  if (!rules.default_text.empty()) {
    text = Call("coalesce", {Call("nullif", {text, "''"}), SqlText(rules.default_text)});
  }
  if (field.type == Type::kString && !step.empty_is_null() &&
      !step.xml().Flag("null_if_not_enclosed")) {
    text = Call("coalesce", {text, "''"});
  }
  if (!rules.null_text.empty()) {
    text = "case when lower(rtrim(" + text + ")) <> lower(rtrim(" + SqlText(rules.null_text) +
           ")) then " + text + " end";
  }
  if (field.type != Type::kString || field.trim == Trim::kNone) return text;
  text = Trimmed(text, field.trim);
  return step.empty_is_null() ? Call("nullif", {text, "''"}) : text;
}

/// Adds the fields that count and name a row's errors. `fails` has a condition for each field.
void AddErrorFields(Step& step, Stream& rows, const TextLayout& layout,
                    const std::vector<std::string>& fails, std::vector<Computed>& columns) {
  std::string count = "0";
  std::vector<std::string> names = {"''"};
  for (size_t i = 0; i < fails.size(); ++i) {
    count += " + cast(" + fails[i] + " as int64)";
    names.push_back("case when " + fails[i] + " then " + SqlText("\t" + layout.fields[i].name) +
                    " end");
  }
  if (layout.skips_bad_lines) step.Filter(rows, count + " = 0");
  if (const std::string name = step.Expanded("error_count_field"); !name.empty()) {
    columns.push_back({{.name = name, .type = Type::kInteger}, count});
  }
  if (const std::string name = step.Expanded("error_fields_field"); !name.empty()) {
    columns.push_back({{.name = name}, "nullif(substring(" + Call("concat", names) + ", 2), '')"});
  }
}

}  // namespace

Stream ReadText(Step& step, const std::vector<std::string>& paths, const TextLayout& layout) {
  Stream rows;
  std::vector<Computed> columns = layout.by_lines() ? ReadLines(step, rows, paths, layout)
                                                    : ReadCells(step, rows, paths, layout);
  std::vector<std::string> fails;
  for (size_t i = 0; i < columns.size(); ++i) {
    auto& [field, expr] = columns[i];
    const bool is_text = field.type == Type::kString;
    field = layout.fields[i];
    const std::string text = Prepared(step, expr, field, layout.rules[i]);
    if (is_text) expr = Parsed(text, field);
    if (layout.ignores_errors) {
      expr = Call("try", {expr});
      fails.push_back("(" + Call("trim", {text}) + " <> '' and " + expr + " is null) is true");
    }
    field.trim = Trim::kNone;
    field.never_empty = step.empty_is_null() && !step.xml().Flag("null_if_not_enclosed");
  }
  if (layout.ignores_errors) AddErrorFields(step, rows, layout, fails, columns);
  Project(step, rows, columns);
  std::vector<std::string> repeated;
  for (size_t i = 0; i < layout.rules.size(); ++i) {
    if (layout.rules[i].repeats) repeated.push_back(rows.fields[i].name);
  }
  Repeat(step, rows, repeated, {});
  return rows;
}

Stream NoText(Step& step, const TextLayout& layout) {
  Fields fields = layout.fields;
  for (const auto& [tag, type] :
       {std::pair{"error_count_field", Type::kInteger}, {"error_fields_field", Type::kString}}) {
    const std::string name = step.Expanded(tag);
    if (layout.ignores_errors && !name.empty()) fields.push_back({.name = name, .type = type});
  }
  return NoRows(step, fields);
}

}  // namespace tenon::hop
