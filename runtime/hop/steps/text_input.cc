// CSV File Input and Text File Input.

#include <arrow/util/base64.h>

#include <algorithm>

#include "runtime/base/names.h"
#include "runtime/hop/steps/file_names.h"
#include "runtime/hop/steps/steps.h"
#include "runtime/hop/steps/text_reading.h"

namespace tenon::hop {
namespace {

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

/// Reads the files, and has `add` give each one's rows their further fields. If those do not
/// `differ` by file, one reader takes all.
template <class Add>
Stream ReadFiles(Step& step, const FoundFiles& all, const TextLayout& layout, bool differ,
                 const Add& add) {
  std::vector<Stream> parts;
  if (all.files.empty())
    add(parts.emplace_back(NoText(step, layout)), FoundFile{.passed = Line(all.passed.size())});
  std::vector<std::string> paths;
  for (const FoundFile& file : all.files) {
    paths.push_back(file.info.path);
    if (!differ && layout.stops.empty() && &file != &all.files.back()) continue;
    add(parts.emplace_back(ReadText(step, std::exchange(paths, {}), layout)), file);
  }
  return step.Concatenate(parts);
}

}  // namespace

Status TranslateCsvInput(Step& step) {
  const Element& xml = step.xml();
  ARROW_ASSIGN_OR_RAISE(TextLayout layout, ReadLayout(step));
  layout.header_lines = xml.Flag("header") ? 1 : 0;
  if (layout.separator.empty()) return Status::Invalid("it has no <separator>; give one");
  if (layout.by_lines())
    step.RefuseFlag("newline_possible", "use a separator and an enclosure of one character");
  FoundFiles all{.files = {{{step.Path(xml.Text("filename"))}}}};
  const std::string name_field = step.has_input() ? step.Expanded("filename_field") : "";
  if (!name_field.empty()) {
    ARROW_ASSIGN_OR_RAISE(all, FilesInField(step, name_field, /*passes=*/false));
  }
  // Any division of the rows among parallel copies is as good as Hop's.
  if (xml.Flag("parallel") && step.copy() > 0) all.files.clear();
  const bool named = !name_field.empty() && xml.Flag("include_filename");
  const std::string number = step.Expanded("rownum_field");
  const auto add = [&](Stream& rows, const FoundFile& file) {
    if (named) Append(step, rows, {{{name_field}, SqlText(file.info.path)}});
    if (!number.empty()) step.Number(rows, number, /*gaps=*/false);
  };
  step.Output(ReadFiles(step, all, layout, named || !number.empty(), add));
  return Status::OK();
}

Status TranslateTextFileInput(Step& step) {
  const Element& xml = step.xml();
  ARROW_ASSIGN_OR_RAISE(const TextLayout layout, ReadTextLayout(step));
  ARROW_ASSIGN_OR_RAISE(const FoundFiles all, ListFiles(step));
  ARROW_ASSIGN_OR_RAISE(const int64_t limit, ReadCount(step, "limit"));
  const std::string name = xml.Flag("include") ? step.Expanded("include_field") : "";
  const std::string number = xml.Flag("rownum") ? step.Expanded("rownum_field") : "";
  const bool by_file = xml.Flag("rownumByFile") || all.files.size() < 2;
  const Fields details = DetailFields(step);
  size_t place = 0;
  const auto add = [&](Stream& rows, const FoundFile& file) {
    if (!all.passed.empty()) {
      Project(step, rows, Beside(Constants(all.passed, file.passed), Unchanged(rows.fields)));
    }
    if (!name.empty()) Append(step, rows, {{{name}, SqlText(file.info.path)}});
    place = rows.fields.size();
    if (!number.empty()) step.Number(rows, number, /*gaps=*/!by_file);
    Append(step, rows, Constants(details, DetailsOf(step, file.info)));
  };
  const bool differ =
      !all.passed.empty() || !name.empty() || !details.empty() || (!number.empty() && by_file);
  Stream rows = ReadFiles(step, all, layout, differ, add);
  if (!number.empty() && !by_file) {
    std::vector<Computed> columns = Unchanged(rows.fields);
    columns[place].expr = SqlName(step.Number(rows, number, /*gaps=*/false));
    Project(step, rows, columns);
  }
  Limit(step, rows, limit);
  step.Output(std::move(rows));
  return Status::OK();
}

}  // namespace tenon::hop
