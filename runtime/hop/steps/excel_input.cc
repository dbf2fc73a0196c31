// Microsoft Excel Input.

#include <format>

#include "runtime/connectors/files/workbook/cell_text.h"
#include "runtime/hop/steps/file_names.h"
#include "runtime/hop/steps/java_regex.h"
#include "runtime/hop/steps/steps.h"
#include "runtime/hop/values.h"
#include "tenon/v1/pipeline.pb.h"

namespace tenon::hop {
namespace {

using Extract = v1::Extract;

/// Converts a cell, by its kind, as Hop does: with the field's mask.
std::string FromCell(const Step& step, size_t place, const Field& field) {
  const std::string text = std::format("\"text {}\"", place);
  const std::string time = std::format(
      "case when strpos({0}, '-') > 1 then cast({0} as timestamp) "
      "else timestamp '1899-12-31' + cast({0} as interval) end",
      text);
  const std::tuple<const char*, Type, std::string> kinds[] = {
      {"number", Type::kNumber, Cast(text, {.type = Type::kNumber})},
      {"boolean", Type::kBoolean, Cast(text, {.type = Type::kBoolean})},
      {"time", Type::kDate, time}};
  const std::string kind = std::format("\"kind {}\"", place);
  Choices choices = {{kind + " = 'error'", NullOf(field)}};
  for (const auto& [name, type, value] : kinds) {
    const Field cell{.type = type,
                     .mask = field.mask,
                     .decimal = field.decimal,
                     .group = field.group,
                     .currency = field.currency};
    const Result<std::string> converted = Convert(value, cell, field);
    if (converted.ok()) choices.emplace_back(kind + " = " + SqlText(name), *converted);
  }
  const std::string trimmed = Trimmed(text, field.trim);
  return Case(choices,
              Parsed(step.empty_is_null() ? Call("nullif", {trimmed, "''"}) : trimmed, field));
}

/// Gives the rows that one line of <sheets> chooses, each with the columns of `files`.
Result<Stream> ReadSheets(Step& step, Stream files, const Element& choice, size_t width) {
  const std::string name = step.Expand(choice.Text("name"));
  ARROW_ASSIGN_OR_RAISE(const JavaRegex sheets,
                        choice.Flag("is_regex")
                            ? JavaRegex::Read(name)
                            : JavaRegex::Read(LiteralPattern(name), {.ignores_case = true}));
  ARROW_ASSIGN_OR_RAISE(const int64_t first_row, choice.Integer("startrow"));
  ARROW_ASSIGN_OR_RAISE(const int64_t first_column, choice.Integer("startcol"));
  if (first_row < 0 || first_row > INT32_MAX || first_column < 0 || first_column > 16'383) {
    return Status::Invalid("a sheet's <startrow> or <startcol> is out of range; count from 0");
  }
  const std::string input = files.name;
  Extract& extract = *step.Add(files, "extracted").mutable_extract();
  extract.add_input(input);
  extract.set_file("file");
  extract.set_format("workbook");
  if (!name.empty()) extract.set_records(sheets.pattern);
  extract.mutable_hop();
  const auto take = [&](const std::string& column, const std::string& path, Extract::Gives gives) {
    Extract::Part& part = *extract.add_columns();
    part.set_name(column);
    part.set_path(path);
    part.set_gives(gives);
    files.fields.push_back({column});
  };
  for (const char* fact : {"sheet", "row", "cells"}) take(fact, fact, Extract::GIVES_TEXT);
  for (size_t i = 0; i < width; ++i) {
    const std::string letters = ColumnLetters(first_column + i);
    take(std::format("text {}", i), letters, Extract::GIVES_TEXT);
    take(std::format("kind {}", i), letters, Extract::GIVES_KIND);
  }
  step.Filter(files, std::format("cast(\"row\" as int64) > {}",
                                 first_row + (step.xml().Flag("header") ? 1 : 0)));
  return files;
}

/// Gives the rows of all files and sheets, in Hop's order.
Result<Stream> ReadBooks(Step& step, size_t width) {
  ARROW_ASSIGN_OR_RAISE(const FoundFiles all, ListFiles(step));
  Fields fields = {{"file"}, {"book", Type::kInteger}};
  for (Field detail : DetailFields(step)) {
    detail.name = "detail " + std::to_string(fields.size() - 2);
    fields.push_back(std::move(detail));
  }
  Lines lines;
  for (const auto& [file, passed] : all.files) {
    lines.push_back({file.path, std::to_string(lines.size())});
    std::ranges::move(DetailsOf(step, file), std::back_inserter(lines.back()));
  }
  const Stream files = InlineRows(step, fields, lines);
  std::vector<const Element*> choices = step.xml().All("sheets/sheet");
  const Element every_sheet;
  if (choices.empty()) choices.push_back(&every_sheet);
  std::vector<Stream> parts;
  for (const Element* choice : choices) {
    ARROW_ASSIGN_OR_RAISE(parts.emplace_back(), ReadSheets(step, files, *choice, width));
    step.Compute(parts.back(), {{{"choice", Type::kInteger}, std::to_string(parts.size())}});
  }
  Stream rows = step.Concatenate(parts);
  if (parts.size() > 1 && lines.size() > 1) step.Sort(rows, {{"book"}, {"choice"}});
  return rows;
}

}  // namespace

Status TranslateExcelInput(Step& step) {
  const Element& xml = step.xml();
  step.RefuseFlag("strict_types");
  step.RefuseFlag("ignore_fields", "list the fields in the transform");
  const bool tolerant = xml.Flag("error_ignored");
  if (tolerant) {
    RefuseTexts(step, {"error_line_files_destination_directory",
                       "line_number_files_destination_directory"});
  }
  ARROW_ASSIGN_OR_RAISE(const Fields fields, ReadFields(step));
  if (fields.empty()) return Status::Invalid("it has no fields; list those of the sheet");
  ARROW_ASSIGN_OR_RAISE(Stream rows, ReadBooks(step, fields.size()));
  const std::vector<std::string> of_sheet = {"book", "choice", "sheet"};
  if (xml.Flag("stoponempty")) {
    step.Compute(rows, {{{"gap"}, "case when cells = '0' then 1 end"}});
    AppendRunning(step, rows, Running::kCount, {"gap"}, of_sheet);
    step.Filter(rows, SqlName(rows.fields.back().name) + " = coalesce(gap, 0)");
  }
  if (xml.Flag("noempty")) step.Filter(rows, "cells <> '0'");

  std::vector<Computed> cells;
  std::vector<Computed> output;
  std::vector<std::string> repeated;
  std::string sound = "true";
  for (size_t i = 0; i < fields.size(); ++i) {
    Field field = fields[i];
    const std::string value = FromCell(step, i, field);
    field.trim = Trim::kNone;
    const std::string column = std::format("{} (field {})", field.name, i + 1);
    output.push_back({field, SqlName(column)});
    field.name = column;
    cells.push_back({field, tolerant ? Call("try", {value}) : value});
    sound += " and try((" + value + ") is null) is not null";
    if (xml.All("fields/field")[i]->Flag("repeat")) repeated.push_back(field.name);
  }
  if (tolerant && xml.Flag("error_line_skipped")) step.Filter(rows, sound);
  step.Compute(rows, cells);
  Repeat(step, rows, repeated, of_sheet);

  const auto add = [&](const char* tag, Type type, const std::string& value) {
    if (!step.Expanded(tag).empty()) output.push_back({{step.Expanded(tag), type}, value});
  };
  add("filefield", Type::kString, "file");
  add("sheetfield", Type::kString, "sheet");
  add("sheetrownumfield", Type::kInteger, "cast(\"row\" as int64)");
  if (!step.Expanded("rownumfield").empty()) {
    add("rownumfield", Type::kInteger, SqlName(step.Number(rows, "number", /*gaps=*/false)));
  }
  const Fields details = DetailFields(step);
  for (size_t i = 0; i < details.size(); ++i) {
    output.push_back({details[i], std::format("\"detail {}\"", i)});
  }
  Project(step, rows, Beside({}, output));
  ARROW_ASSIGN_OR_RAISE(const int64_t limit, ReadCount(step, "limit"));
  Limit(step, rows, limit);
  step.Output(std::move(rows));
  return Status::OK();
}

}  // namespace tenon::hop
