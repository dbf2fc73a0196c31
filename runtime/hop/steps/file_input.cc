#include <arrow/util/base64.h>
#include <re2/re2.h>

#include <algorithm>
#include <filesystem>

#include "runtime/base/names.h"
#include "runtime/hop/steps/steps.h"
#include "runtime/hop/values.h"
#include "tenon/v1/pipeline.pb.h"

namespace tenon::hop {
namespace {

namespace fs = std::filesystem;
using Paths = std::vector<std::string>;

/// What is done with a field's text before it is converted.
struct CellRules {
  std::string null_text;
  std::string default_text;
  bool repeats = false;
  int64_t position = 0;
};

/// How a delimited or fixed-width file is read.
struct TextLayout {
  Fields fields;
  std::vector<CellRules> rules;
  std::string separator;
  std::string enclosure;
  std::string escape;
  std::string encoding;
  int64_t header_lines = 0;
  int64_t footer_lines = 0;
  bool fixed = false;
  bool keeps_empty_lines = false;

  /// Conditions on a line: it is kept, or it ends the file. Empty for none.
  std::string kept;
  std::string stops;

  bool ignores_errors = false;
  bool skips_bad_lines = false;

  /// Whether the native reader cannot cut the lines into cells.
  bool by_lines() const {
    const auto one_character = [](const std::string& text) {
      return text.size() == 1 && text[0] > 0;
    };
    return fixed || keeps_empty_lines || !kept.empty() || !stops.empty() ||
           !one_character(separator) || (!enclosure.empty() && !one_character(enclosure)) ||
           (!escape.empty() && escape != enclosure);
  }
};

constexpr const char* kLine = "\"line\"";

v1::ReadFile& AddReader(Step& step, Stream& rows, const std::string& path,
                        const TextLayout& layout) {
  v1::ReadFile& read = *step.Add(rows, "read").mutable_read_file();
  read.add_path(path);
  read.set_format("csv");
  read.set_encoding(layout.encoding);
  read.set_header(false);
  read.set_decimal(".");
  read.set_thousands("");
  read.set_skip_empty_rows(false);
  read.set_partitions(false);
  if (layout.header_lines > 0) read.set_skip_rows(layout.header_lines);
  if (layout.footer_lines > 0) read.set_skip_footer(layout.footer_lines);
  return read;
}

/// Appends something of the rows so far, as group_adjacent works it out.
void AppendRunning(Step& step, Stream& rows, v1::GroupAdjacent::Function function,
                   const std::vector<Selected>& columns) {
  const std::string input = rows.name;
  v1::GroupAdjacent& runs = *step.Add(rows, "carried on").mutable_group_adjacent();
  runs.add_input(input);
  runs.set_all_rows(true);
  for (const auto& [field, from] : columns) {
    v1::GroupAdjacent::Summary& summary = *runs.add_columns();
    summary.set_name(FreeName(rows.fields, field.name));
    summary.set_function(function);
    summary.set_of(from);
    rows.fields.push_back({.name = summary.name()});
  }
}

/// Reads whole lines, and gives each field's text as an expression.
std::vector<Computed> ReadLines(Step& step, Stream& rows, const std::string& path,
                                const TextLayout& layout) {
  rows.fields = {{.name = "line"}};
  v1::ReadFile& read = AddReader(step, rows, path, layout);
  read.set_delimiter("\x01");
  read.set_quote("");
  read.add_columns()->set_name("line");
  read.mutable_columns(0)->set_type("string");
  if (!layout.stops.empty()) {
    step.Compute(rows, {{{.name = "stop"}, "case when " + layout.stops + " then 1 end"}});
    AppendRunning(step, rows, v1::GroupAdjacent::FUNCTION_RUNNING_COUNT,
                  {{{.name = "stops"}, "stop"}});
    step.Filter(rows, "stops = 0");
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
std::vector<Computed> ReadCells(Step& step, Stream& rows, const std::string& path,
                                const TextLayout& layout) {
  v1::ReadFile& read = AddReader(step, rows, path, layout);
  read.set_delimiter(layout.separator);
  read.set_quote(layout.enclosure);
  read.set_ragged(true);
  read.set_empty_is_null(true);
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
  if (!rules.default_text.empty()) text = Call("coalesce", {text, SqlText(rules.default_text)});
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

void Repeat(Step& step, Stream& rows, const TextLayout& layout) {
  std::vector<Computed> columns = Unchanged(rows.fields);
  std::vector<Selected> repeated;
  for (size_t i = 0; i < layout.rules.size(); ++i) {
    if (layout.rules[i].repeats) repeated.push_back({rows.fields[i], rows.fields[i].name});
  }
  if (repeated.empty()) return;
  AppendRunning(step, rows, v1::GroupAdjacent::FUNCTION_LATEST, repeated);
  for (size_t i = 0, next = columns.size(); i < layout.rules.size(); ++i) {
    if (layout.rules[i].repeats) columns[i].expr = SqlName(rows.fields[next++].name);
  }
  Project(step, rows, columns);
}

Stream ReadText(Step& step, const std::string& path, const TextLayout& layout) {
  Stream rows;
  std::vector<Computed> columns =
      layout.by_lines() ? ReadLines(step, rows, path, layout) : ReadCells(step, rows, path, layout);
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
    field.never_empty = step.empty_is_null();
  }
  if (layout.ignores_errors) AddErrorFields(step, rows, layout, fails, columns);
  Project(step, rows, columns);
  Repeat(step, rows, layout);
  return rows;
}

Result<TextLayout> ReadLayout(Step& step) {
  if (step.xml().Flag("ignoreFields") || step.xml().Flag("ignore_fields")) {
    step.Unsupported("taking the fields from a schema definition", "list them in the transform");
  }
  TextLayout layout{.separator = step.Expanded("separator"),
                    .enclosure = step.Expanded("enclosure"),
                    .encoding = step.Expanded("encoding")};
  ARROW_ASSIGN_OR_RAISE(layout.fields, ReadFields(step));
  if (layout.fields.empty()) return Status::Invalid("it has no fields; list those of the file");
  layout.rules.resize(layout.fields.size());
  return layout;
}

/// Gives no rows, with the fields that a file would give.
Stream NoText(Step& step, const TextLayout& layout) {
  Fields fields = layout.fields;
  for (const auto& [tag, type] :
       {std::pair{"error_count_field", Type::kInteger}, {"error_fields_field", Type::kString}}) {
    const std::string name = step.Expanded(tag);
    if (layout.ignores_errors && !name.empty()) fields.push_back({.name = name, .type = type});
  }
  return NoRows(step, fields);
}

Result<Paths> PathsInField(Step& step, std::string_view option, const std::string& field) {
  ARROW_ASSIGN_OR_RAISE(Paths paths, WrittenValues(step, option, field));
  for (std::string& path : paths) path = step.Path(path);
  return paths;
}

Status CsvInput(Step& step) {
  const Element& xml = step.xml();
  ARROW_ASSIGN_OR_RAISE(TextLayout layout, ReadLayout(step));
  layout.header_lines = xml.Flag("header") ? 1 : 0;
  if (layout.separator.empty()) return Status::Invalid("it has no <separator>; give one");
  if (layout.by_lines())
    step.RefuseFlag("newline_possible", "use a separator and an enclosure of one character");
  Paths paths = {step.Path(xml.Text("filename"))};
  const std::string name_field = step.has_input() ? step.Expanded("filename_field") : "";
  if (!name_field.empty()) {
    ARROW_ASSIGN_OR_RAISE(paths, PathsInField(step, "<filename_field>", name_field));
  }
  // Any division of the rows among parallel copies is as good as Hop's.
  if (xml.Flag("parallel") && step.copy() > 0) paths.clear();
  std::vector<Stream> parts;
  for (size_t i = 0; i < std::max<size_t>(paths.size(), 1); ++i) {
    Stream& part =
        parts.emplace_back(paths.empty() ? NoText(step, layout) : ReadText(step, paths[i], layout));
    if (!name_field.empty() && xml.Flag("include_filename")) {
      Append(step, part, {{{.name = name_field}, SqlText(paths.empty() ? "" : paths[i])}});
    }
  }
  Stream rows = Concatenate(step, parts);
  if (const std::string name = step.Expanded("rownum_field"); !name.empty()) {
    step.Number(rows, name, /*gaps=*/false);
  }
  step.Output(std::move(rows));
  return Status::OK();
}

/// One line of a Text File Input's list of files.
struct FileChoice {
  std::string name;
  std::string mask;
  std::string excluded;
  bool required = false;
  bool subfolders = false;
};

std::vector<FileChoice> ReadFileChoices(const Step& step) {
  std::vector<FileChoice> choices;
  // The older form repeats the tags side by side in one <file>.
  for (const Element* file : step.xml().All(step.xml().Has("files") ? "files/file" : "file")) {
    const std::vector<const Element*> names = file->All("name");
    for (size_t i = 0; i < names.size(); ++i) {
      const auto tag = [&](const char* name) {
        const std::vector<const Element*> all = file->All(name);
        return i < all.size() ? step.Expand(all[i]->text) : "";
      };
      if (names[i]->text.empty()) continue;
      choices.push_back({step.Path(names[i]->text), tag("filemask"), tag("exclude_filemask"),
                         SameName(tag("file_required"), "Y"),
                         SameName(tag("include_subfolders"), "Y")});
    }
  }
  return choices;
}

Status AddMatches(const FileChoice& choice, Paths& paths) {
  const RE2 mask(choice.mask, RE2::Quiet);
  const RE2 excluded(choice.excluded, RE2::Quiet);
  for (const RE2* regex : {&mask, &excluded}) {
    if (regex->ok()) continue;
    return Status::Invalid("the file mask ", Quote(regex->pattern()),
                           " is not a regular expression: ", regex->error());
  }
  const size_t first = paths.size();
  std::error_code error;
  for (fs::recursive_directory_iterator entry(choice.name, error), end; !error && entry != end;
       entry.increment(error)) {
    if (!choice.subfolders) entry.disable_recursion_pending();
    const std::string name = entry->path().filename();
    if (std::error_code ignored; entry->is_regular_file(ignored) && RE2::FullMatch(name, mask) &&
                                 !RE2::FullMatch(name, excluded)) {
      paths.push_back(entry->path());
    }
  }
  if (error && error != std::errc::no_such_file_or_directory) {
    return Status::Invalid("cannot list ", Quote(choice.name), ": ", error.message());
  }
  std::sort(paths.begin() + static_cast<int64_t>(first), paths.end());
  return Status::OK();
}

Result<Paths> ListFiles(Step& step) {
  if (step.xml().Flag("accept_filenames")) {
    step.RefuseFlag("passing_through_fields");
    return PathsInField(step, "<accept_filenames>", step.Expanded("accept_field"));
  }
  Paths paths;
  for (const FileChoice& choice : ReadFileChoices(step)) {
    const size_t before = paths.size();
    const bool remote = choice.name.find("://") != std::string::npos;
    if (std::error_code ignored; choice.mask.empty()) {
      if (choice.required || remote || fs::exists(choice.name, ignored))
        paths.push_back(choice.name);
    } else if (remote) {
      step.Unsupported("<filemask> in a folder that is not local", "name the files");
    } else {
      ARROW_RETURN_NOT_OK(AddMatches(choice, paths));
    }
    if (paths.size() > before || remote) continue;
    const std::string what = "no file is at " + Quote(choice.name) +
                             (choice.mask.empty() ? "" : " with the mask " + Quote(choice.mask));
    if (choice.required) return Status::Invalid(what, "; put it there, or clear <file_required>");
    step.Warn(what + ", and none is required");
  }
  return paths;
}

Status ReadLineFilters(const Step& step, TextLayout& layout) {
  constexpr std::string_view kEncoded = "Base64: ";
  std::string wanted;
  std::string unwanted;
  for (const Element* filter : step.xml().All("filters/filter")) {
    std::string text = filter->Text("filter_string");
    if (text.starts_with(kEncoded)) {
      ARROW_ASSIGN_OR_RAISE(text, arrow::util::base64_decode(text.substr(kEncoded.size())));
    }
    if (text.empty()) continue;
    ARROW_ASSIGN_OR_RAISE(const int64_t position, filter->Integer("filter_position", -1));
    const std::string part = SqlText(step.Expand(text));
    std::string& any = filter->Flag("filter_is_positive")    ? wanted
                       : filter->Flag("filter_is_last_line") ? layout.stops
                                                             : unwanted;
    any.append(any.empty() ? "" : " or ")
        .append(position < 0
                    ? Call("contains", {kLine, part})
                    : Call("starts_with",
                           {Call("substring", {kLine, std::to_string(position + 1)}), part}));
  }
  if (!wanted.empty()) layout.kept = "(" + wanted + ")";
  if (!unwanted.empty())
    layout.kept += (wanted.empty() ? "(" : " and (") + unwanted + ") is not true";
  return Status::OK();
}

const std::string& Either(const Element& xml, const char* path, const char* older) {
  return xml.Has(path) ? xml.Text(path) : xml.Text(older);
}

Result<TextLayout> ReadTextLayout(Step& step) {
  const Element& xml = step.xml();
  for (const char* flag : {"line_wrapped", "layout_paged", "prependFileName", "skip_bad_files"})
    step.RefuseFlag(flag);
  RefuseTexts(step, {"hiddenFieldName", "lastModificationTimeFieldName", "rootUriNameFieldName",
                     "sizeFieldName"});
  const std::string& compression = Either(xml, "compression", "file/compression");
  if (!compression.empty() && !SameName(compression, "None") && !SameName(compression, "GZip")) {
    step.Unsupported("<compression> " + Quote(compression), "use GZip");
  }
  ARROW_ASSIGN_OR_RAISE(TextLayout layout, ReadLayout(step));
  layout.escape = step.Expanded("escapechar");
  layout.fixed = SameName(Either(xml, "file_type", "file/type"), "Fixed");
  layout.keeps_empty_lines = !xml.Flag("noempty");
  layout.ignores_errors = xml.Flag("error_ignored");
  layout.skips_bad_lines = xml.Flag("error_line_skipped");
  if (xml.Flag("header"))
    ARROW_RETURN_NOT_OK(xml.Integer("nr_headerlines", 1).Value(&layout.header_lines));
  if (xml.Flag("footer"))
    ARROW_RETURN_NOT_OK(xml.Integer("nr_footerlines", 1).Value(&layout.footer_lines));
  ARROW_RETURN_NOT_OK(ReadLineFilters(step, layout));
  if (layout.ignores_errors) {
    RefuseTexts(step, {"error_text_field", "bad_line_files_destination_directory",
                       "error_line_files_destination_directory",
                       "line_number_files_destination_directory"});
  }
  if (layout.fixed && SameName(xml.Text("length"), "Bytes"))
    step.Unsupported("<length> in bytes", "count characters");
  if (layout.by_lines() && !layout.fixed && !layout.enclosure.empty()) {
    step.RefuseFlag("enclosure_breaks",
                    "it needs a separator and an enclosure of one character, <noempty>, and no "
                    "escape or filter");
  }
  const std::vector<const Element*> declared = xml.All("fields/field");
  for (size_t i = 0; i < declared.size(); ++i) {
    const Element& options = *declared[i];
    Field& field = layout.fields[i];
    if (options.Flag("ignore"))
      step.Unsupported("<ignore> for " + Quote(field.name), "remove it with Select Values");
    field.lenient_dates = xml.Flag("date_format_lenient");
    if (IsTemporal(field.type)) RefuseLocale(step, xml.Text("date_format_locale"), field.mask);
    layout.rules[i] = {Either(options, "null_string", "nullif"),
                       Either(options, "if_null_value", "ifnull"), options.Flag("repeat")};
    ARROW_ASSIGN_OR_RAISE(layout.rules[i].position, options.Integer("position"));
  }
  return layout;
}

/// The fields that tell a file's name, in parts.
std::vector<Computed> NameFields(const Step& step, const fs::path& path) {
  const std::string whole = path;
  const std::string extension = path.extension();
  const std::pair<const char*, std::string> parts[] = {
      {"shortFileFieldName", path.filename()},
      {"extensionFieldName", extension.substr(extension.empty() ? 0 : 1)},
      {"pathFieldName", path.parent_path()},
      {"uriNameFieldName", (whole.starts_with('/') ? "file://" : "") + whole}};
  std::vector<Computed> columns;
  for (const auto& [tag, text] : parts) {
    if (!step.Expanded(tag).empty())
      columns.push_back({{.name = step.Expanded(tag)}, SqlText(text)});
  }
  return columns;
}

Status TextFileInput(Step& step) {
  const Element& xml = step.xml();
  ARROW_ASSIGN_OR_RAISE(const TextLayout layout, ReadTextLayout(step));
  ARROW_ASSIGN_OR_RAISE(const Paths paths, ListFiles(step));
  ARROW_ASSIGN_OR_RAISE(const int64_t limit, ReadCount(step, "limit"));
  const bool numbered = xml.Flag("rownum") && !step.Expanded("rownum_field").empty();
  const bool by_file = xml.Flag("rownumByFile") || paths.size() < 2;
  std::string number;
  std::vector<Stream> parts;
  for (const std::string& path : paths.empty() ? Paths(1) : paths) {
    Stream& part =
        parts.emplace_back(paths.empty() ? NoText(step, layout) : ReadText(step, path, layout));
    if (xml.Flag("include") && !step.Expanded("include_field").empty()) {
      Append(step, part, {{{.name = step.Expanded("include_field")}, SqlText(path)}});
    }
    if (numbered) number = step.Number(part, step.Expanded("rownum_field"), /*gaps=*/!by_file);
    Append(step, part, NameFields(step, path));
  }
  Stream rows = Concatenate(step, parts);
  if (numbered && !by_file) {
    std::vector<Computed> columns = Unchanged(rows.fields);
    std::ranges::find(columns, SqlName(number), &Computed::expr)->expr =
        SqlName(step.Number(rows, number, /*gaps=*/false));
    Project(step, rows, columns);
  }
  Limit(step, rows, limit);
  step.Output(std::move(rows));
  return Status::OK();
}

/// Gives the fields that a Parquet File Input lists, or else all.
Result<std::vector<Computed>> ParquetFields(const Step& step, const Stream& file) {
  std::vector<Computed> columns;
  for (const Element* options : step.xml().All("fields/field")) {
    ARROW_ASSIGN_OR_RAISE(Field stored, file.Find(options->Text("source_field")));
    Field field = stored;
    field.mask = stored.mask = options->Text("target_format");
    if (!options->Text("target_field").empty()) field.name = options->Text("target_field");
    if (!options->Text("target_type").empty()) {
      ARROW_ASSIGN_OR_RAISE(field.type, ParseType(options->Text("target_type")));
    }
    ARROW_ASSIGN_OR_RAISE(field.length, options->Integer("target_length", -1));
    ARROW_ASSIGN_OR_RAISE(field.precision, options->Integer("target_precision", -1));
    ARROW_ASSIGN_OR_RAISE(std::string expr, Convert(SqlName(stored.name), stored, field));
    columns.push_back({field, std::move(expr)});
  }
  return columns.empty() ? Unchanged(file.fields) : columns;
}

/// Each file's rows get the fields of the input row that names it.
Status ParquetFileInput(Step& step) {
  step.RefuseFlag("nulls_when_empty");
  ARROW_ASSIGN_OR_RAISE(Stream input, step.Input());
  ARROW_ASSIGN_OR_RAISE(const Paths paths,
                        PathsInField(step, "<filename_field>", step.Expanded("filename_field")));
  const Fields own = input.fields;
  const std::string place = step.Number(input, "place of file", /*gaps=*/false);
  std::vector<Stream> parts;
  for (const std::string& path : paths) {
    Stream& file = parts.emplace_back();
    v1::ReadFile& read = *step.Add(file, "read").mutable_read_file();
    read.add_path(path);
    read.set_format("parquet");
    ARROW_RETURN_NOT_OK(step.Describe(file));
    ARROW_ASSIGN_OR_RAISE(std::vector<Computed> columns, ParquetFields(step, file));
    Fields taken = input.fields;
    for (Computed& column : columns) {
      column.field.name = FreeName(taken, column.field.name);
      taken.push_back(column.field);
    }
    columns.push_back({input.fields.back(), std::to_string(parts.size())});
    Project(step, file, columns);
  }
  if (parts.empty()) return Status::Invalid("no file is named, so its fields are unknown");
  Stream rows = Concatenate(step, parts);
  Fields fields = own;
  fields.insert(fields.end(), rows.fields.begin(), rows.fields.end() - 1);
  const std::string files = rows.name;
  v1::StreamLookup& lookup = *step.Add(rows, "with input").mutable_stream_lookup();
  lookup.add_input(files);
  lookup.add_lookup(input.name);
  lookup.add_keys(place);
  rows.fields.insert(rows.fields.end(), own.begin(), own.end());
  step.Keep(rows, fields);
  step.Output(std::move(rows));
  return Status::OK();
}

}  // namespace

std::vector<Translator> FileInputTranslators() {
  return {{"CSVInput", CsvInput},
          {"TextFileInput2", TextFileInput},
          {"ParquetFileInput", ParquetFileInput}};
}

}  // namespace tenon::hop
