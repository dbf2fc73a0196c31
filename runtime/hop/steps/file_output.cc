// Text File Output, Parquet File Output and Microsoft Excel Writer.

#include <algorithm>
#include <chrono>
#include <map>

#include <format>
#include "runtime/base/names.h"
#include "runtime/base/text.h"
#include "runtime/hop/steps/steps.h"
#include "runtime/values/time_pattern.h"
#include "tenon/v1/pipeline.pb.h"

namespace tenon::hop {
namespace {

/// Adds the present time, in each of these masks, to a file's name.
Status Stamp(const std::vector<std::string>& masks, std::string& name) {
  const auto now = std::chrono::floor<std::chrono::microseconds>(std::chrono::system_clock::now());
  for (const std::string& mask : masks) {
    ARROW_ASSIGN_OR_RAISE(const TimePattern pattern, TimePattern::Compile(mask, false));
    pattern.Append(now.time_since_epoch().count(), name);
  }
  return Status::OK();
}

/// Gives a text file's or a workbook's path, with `part` before its extension.
Result<std::string> FileName(const Step& step, const std::string& base, const std::string& part) {
  const Element& file = step.xml().At("file");
  if (base.empty()) return Status::Invalid("it has no file name; give one");
  if (const std::string given = step.Expand(base); given.size() > 2 && given[1] == ':') {
    return Status::Invalid(Quote(given), " is a path of Windows; give one of this machine");
  }
  std::string name = step.Path(base);
  std::vector<std::string> masks;
  if (file.Flag("SpecifyFormat") && !file.Text("date_time_format").empty()) {
    masks.push_back(step.Expand(file.Text("date_time_format")));
  } else {
    if (file.Flag("add_date")) masks.emplace_back("_yyyyMMdd");
    if (file.Flag("add_time")) masks.emplace_back("_HHmmss");
  }
  ARROW_RETURN_NOT_OK(Stamp(masks, name));
  if (file.Flag("split")) name += "_" + std::to_string(step.copy());
  name += part;
  const std::string extension =
      step.Expand(file.Text(file.Has("extension") ? "extension" : "extention"));
  if (!extension.empty()) name += "." + extension;
  const bool gzip = SameName(step.xml().Text("compression"), "GZip") && !name.ends_with(".gz");
  return gzip ? name + ".gz" : name;
}

/// Where a writer's rows go. Each is a native expression, and empty if it does not vary.
struct Destination {
  std::string name;
  std::string part;
};

/// Writes `columns` of the rows. If their files vary, it finds now which there are.
Status WriteFiles(Step& step, Stream rows, const std::vector<Computed>& columns,
                  const Destination& where, const v1::WriteFile& options) {
  constexpr size_t kMostFiles = 1000;
  const std::string& base = step.xml().Text("file/name");
  const auto write = [&](Stream own, const std::string& name, const std::string& part) -> Status {
    v1::WriteFile file = options;
    ARROW_ASSIGN_OR_RAISE(*file.mutable_path(), FileName(step, name, part));
    Project(step, own, columns);
    file.add_input(own.name);
    *step.Add(own, "written").mutable_write_file() = std::move(file);
    return Status::OK();
  };
  if (where.name.empty() && where.part.empty()) return write(rows, base, "");
  const std::vector<std::string> keys = AsColumns(
      step, rows,
      {where.name.empty() ? SqlText(base) : where.name, where.part.empty() ? "''" : where.part});
  Stream files = rows;
  step.Keep(files, {{keys[0]}, {keys[1]}});
  Deduplicate(step, files, keys, /*last=*/false);
  Limit(step, files, kMostFiles + 1);
  ARROW_ASSIGN_OR_RAISE(Lines found, step.Rehearse(files));
  if (found.size() > kMostFiles) {
    return Status::Invalid("it would write over ", kMostFiles, " files; write fewer");
  }
  if (found.empty() && where.name.empty()) found.push_back({base, "_0"});
  std::string foreseen = "false";
  for (const Line& file : found) {
    const std::string name = file[0].value_or("");
    const std::string part = file[1].value_or("");
    const std::string own = std::format("({} = {} and {} = {})", SqlName(keys[0]), SqlText(name),
                                        SqlName(keys[1]), SqlText(part));
    foreseen += " or " + own;
    Stream share = rows;
    step.Filter(share, own);
    ARROW_RETURN_NOT_OK(write(share, name, part));
  }
  Stream others = step.Filter(rows, foreseen);
  step.Abort(others, 0, "the names of its files changed during the run; run it again");
  return Status::OK();
}

/// Gives the expression for a file's name that a field has, if `flag` is set.
Result<std::string> NameInField(const Step& step, const Stream& rows, const char* flag,
                                const char* field) {
  if (!step.xml().Flag(flag)) return "";
  ARROW_ASSIGN_OR_RAISE(const Field name, rows.Find(step.Expanded(field)));
  return Formatted(SqlName(name.name), name);
}

/// Gives a field as the file has it, but for enclosures. It is text unless it is written natively.
Computed Written(const Step& step, const Field& field, const std::string& null_text) {
  std::string value = SqlName(field.name);
  const bool dumped = step.xml().Flag("file/fast_dump");
  const bool sized = !dumped && field.length >= 0;
  if (field.type == Type::kString) {
    if (!dumped) value = Trimmed(value, field.trim);
    if (!field.never_empty || field.trim != Trim::kNone) value = Call("nullif", {value, "''"});
    if (sized)
      value = field.length == 0 ? NullOf({}) : Call("rpad", {value, std::to_string(field.length)});
  } else if (sized && field.length > 0 && step.xml().Flag("file/pad")) {
    value = Call("rpad", {Formatted(value, field), std::to_string(field.length)});
  } else if (null_text.empty() && field.type == Type::kInteger &&
             (dumped || FormatsNatively(field))) {
    return {field, value};
  } else {
    value = dumped ? JavaText(value, field) : Formatted(value, field);
  }
  return {{.name = field.name},
          null_text.empty() ? value : Call("coalesce", {value, SqlText(null_text)})};
}

Status SetLayout(Step& step, v1::WriteFile& write) {
  static const std::map<std::string, std::string> line_ends = {
      {"dos", "\r\n"}, {"cr", "\r"}, {"none", ""}};
  const Element& xml = step.xml();
  write.set_format("csv");
  const std::string& compression = xml.Text("compression");
  if (!compression.empty() && !SameName(compression, "None") && !SameName(compression, "GZip")) {
    step.Unsupported("<compression> " + Quote(compression), "use GZip");
  }
  write.set_delimiter(step.Expanded("separator"));
  const std::string enclosure = step.Expanded("enclosure");
  if (enclosure.size() > 1) step.Unsupported("an <enclosure> of several characters");
  if (enclosure != "\"") write.set_quote(enclosure.substr(0, 1));
  if (!enclosure.empty() && xml.Flag("enclosure_forced") && !xml.Flag("file/pad")) {
    write.set_quoting(v1::WriteFile::QUOTING_ALWAYS);
  } else if (enclosure.empty() || xml.Flag("enclosure_fix_disabled", true)) {
    write.set_quoting(v1::WriteFile::QUOTING_NEVER);
  }
  if (!xml.Flag("header")) write.set_header(false);
  if (const auto end = line_ends.find(LowerAscii(xml.Text("format"))); end != line_ends.end()) {
    write.set_line_end(end->second);
  }
  if (!SameName(step.Expanded("encoding"), "UTF-8")) write.set_encoding(step.Expanded("encoding"));
  write.set_append(xml.Flag("file/append"));
  write.set_by_position(write.append());
  write.set_keep_if_empty(xml.Flag("file/do_not_open_new_file_init") &&
                          step.Expanded("endedLine").empty());
  return Status::OK();
}

/// Hop's footer is its header again.
std::string Footer(const Step& step, const Fields& fields, const v1::WriteFile& write) {
  std::string footer;
  for (const Field& field : step.xml().Flag("footer") ? fields : Fields()) {
    const bool enclosed =
        write.quoting() == v1::WriteFile::QUOTING_ALWAYS && field.type == Type::kString;
    const std::string enclosure = enclosed ? step.Expanded("enclosure") : "";
    footer.append(footer.empty() ? "" : write.delimiter())
        .append(enclosure)
        .append(field.name)
        .append(enclosure);
  }
  if (!footer.empty()) footer += write.has_line_end() ? write.line_end() : "\n";
  const std::string last = step.Expanded("endedLine");
  return TrimBlanks(last).empty() ? footer : footer + last;
}

Status SetParquetFile(Step& step, v1::WriteFile& write) {
  static const std::map<std::string, std::pair<const char*, const char*>> codecs = {
      {"", {"none", ""}},
      {"uncompressed", {"none", ""}},
      {"snappy", {"snappy", ".snappy"}},
      {"gzip", {"gzip", ".gz"}},
      {"zstd", {"zstd", ".zstd"}}};
  const Element& xml = step.xml();
  std::string name = step.Path(xml.Text("filename_base"));
  std::vector<std::string> masks;
  if (xml.Flag("filename_include_date")) masks.emplace_back("-yyyyMMdd");
  if (xml.Flag("filename_include_time")) masks.emplace_back("-HHmmss");
  if (xml.Flag("filename_include_datetime"))
    masks.push_back("-" + step.Expanded("filename_datetime_format"));
  ARROW_RETURN_NOT_OK(Stamp(masks, name));
  if (xml.Flag("filename_include_copy"))
    name += (step.copy() < 10 ? "-0" : "-") + std::to_string(step.copy());
  if (xml.Flag("filename_include_split")) {
    name += "-0001";
    step.Warn("all rows go to one file, whatever <filename_split_size> is");
  }
  const auto codec = codecs.find(LowerAscii(xml.Text("compression_codec")));
  if (codec == codecs.end()) {
    return Status::Invalid("<compression_codec> ", Quote(xml.Text("compression_codec")),
                           " is not supported; use SNAPPY, GZIP or ZSTD");
  }
  const auto [compression, ending] = codec->second;
  const std::string extension =
      "." + (step.Expanded("filename_ext").empty() ? "parquet" : step.Expanded("filename_ext"));
  write.set_path(name + (xml.Flag("filename_compression_before_extension") ? ending + extension
                                                                           : extension + ending));
  write.set_format("parquet");
  write.set_compression(compression);
  write.set_keep_if_empty(true);
  return Status::OK();
}

}  // namespace

Status TranslateTextFileOutput(Step& step) {
  const Element& xml = step.xml();
  for (const char* flag :
       {"file/haspartno", "file/servlet_output", "ignoreFields", "ignore_fields"}) {
    step.RefuseFlag(flag);
  }
  for (const Element& option : xml.At("file").children) {
    const std::string tag = LowerAscii(option.tag);
    if (tag != "pad" && tag.find("pad") != std::string::npos)
      step.RefuseFlag("file/" + option.tag, "clear the fields' lengths");
  }
  ARROW_ASSIGN_OR_RAISE(const int64_t split_every, ReadCount(step, "file/splitevery"));
  if (split_every > 0) step.Unsupported("<splitevery>", "write one file");
  v1::WriteFile write;
  ARROW_RETURN_NOT_OK(SetLayout(step, write));
  ARROW_ASSIGN_OR_RAISE(Stream input, step.Input());

  Fields fields = xml.Has("fields/field") ? Fields() : input.fields;
  std::vector<std::string> null_texts(fields.size());
  for (const Element* options : xml.All("fields/field")) {
    ARROW_ASSIGN_OR_RAISE(Field field, input.Find(options->Text("name")));
    if (FindField(fields, field.name) != nullptr)
      step.Unsupported("writing " + Quote(field.name) + " twice", "copy it with Select Values");
    ARROW_RETURN_NOT_OK(ReadFormat(*options, field));
    fields.push_back(std::move(field));
    null_texts.push_back(options->Text("nullif"));
  }
  std::vector<Computed> columns;
  for (size_t i = 0; i < fields.size(); ++i) {
    columns.push_back(Written(step, fields[i], null_texts[i]));
    if (xml.Has("fields/field"))
      fields[i].name = columns.back().field.name = xml.All("fields/field")[i]->Text("name");
    if (fields[i].type != Type::kString && write.quoting() != v1::WriteFile::QUOTING_NEVER)
      write.add_unquoted(fields[i].name);
  }
  write.set_footer(Footer(step, fields, write));
  ARROW_ASSIGN_OR_RAISE(const std::string name,
                        NameInField(step, input, "fileNameInField", "fileNameField"));
  ARROW_RETURN_NOT_OK(WriteFiles(step, input, columns, {name}, write));
  step.Output(std::move(input));
  return Status::OK();
}

Status TranslateExcelWriter(Step& step) {
  const Element& xml = step.xml();
  for (const char* flag : {"template/enabled", "template/sheet_enabled", "file/protect_sheet",
                           "footer", "appendLines", "ignoreFields", "ignore_fields"}) {
    step.RefuseFlag(flag);
  }
  if (!SameName(step.Expanded("file/extension") + step.Expanded("file/extention"), "xlsx")) {
    step.Unsupported("a workbook that is not .xlsx", "choose that extension");
  }
  if (SameName(xml.Text("file/if_file_exists"), "reuse")) {
    step.Unsupported("adding to a workbook that exists", "have it replaced");
  }
  if (const std::string cell = step.Expanded("startingCell");
      !cell.empty() && !SameName(cell, "A1")) {
    step.Unsupported("a <startingCell> other than A1");
  }
  ARROW_ASSIGN_OR_RAISE(Stream input, step.Input());
  std::vector<Computed> columns = Unchanged(xml.Has("fields/field") ? Fields() : input.fields);
  for (const Element* options : xml.All("fields/field")) {
    if (options->Flag("formula"))
      step.Unsupported("<formula>", "compute the value in the pipeline");
    if (!(options->Text("hyperlinkField") + options->Text("commentField")).empty()) {
      step.Unsupported("a cell's link or comment");
    }
    if (!(options->Text("format") + options->Text("styleCell")).empty()) {
      step.Warn("cells get plain formats; their values are whole");
    }
    ARROW_ASSIGN_OR_RAISE(Field field, input.Find(options->Text("name")));
    const std::string value = SqlName(field.name);
    if (!options->Text("title").empty()) field.name = options->Text("title");
    const auto is_twin = [&](const Computed& other) {
      return SameName(other.field.name, field.name);
    };
    if (std::ranges::any_of(columns, is_twin)) step.Unsupported("one <title> for two fields");
    columns.push_back({field, value});
  }
  v1::WriteFile write;
  write.set_format("xlsx");
  write.set_sheet(step.Expanded("file/sheetname"));
  if (!xml.Flag("header")) write.set_header(false);
  write.set_keep_if_empty(xml.Flag("file/do_not_open_newfile_init"));
  Destination where;
  ARROW_ASSIGN_OR_RAISE(where.name,
                        NameInField(step, input, "file/filename_in_field", "file/filename_field"));
  ARROW_ASSIGN_OR_RAISE(const int64_t most, ReadCount(step, "file/splitevery"));
  Stream rows = input;
  if (most > 0 && where.name.empty()) {
    where.part = std::format("'_' || cast(({} - 1) / {} as string)",
                             SqlName(step.Number(rows, "row", /*gaps=*/false)), most);
  }
  if (most > 0 && !where.name.empty()) step.Unsupported("<splitevery> with a name in a field");
  ARROW_RETURN_NOT_OK(WriteFiles(step, rows, columns, where, write));
  step.Output(std::move(input));
  return Status::OK();
}

Status TranslateParquetFileOutput(Step& step) {
  v1::WriteFile write;
  ARROW_RETURN_NOT_OK(SetParquetFile(step, write));
  ARROW_ASSIGN_OR_RAISE(Stream input, step.Input());
  std::vector<Selected> columns;
  for (const Element* options : step.xml().All("fields/field")) {
    ARROW_ASSIGN_OR_RAISE(const Field field, input.Find(options->Text("source_field")));
    columns.push_back({field, field.name});
    if (!options->Text("target_field").empty())
      columns.back().field.name = options->Text("target_field");
  }
  Stream rows = input;
  if (!columns.empty()) step.Select(rows, columns);
  write.add_input(rows.name);
  *step.Add(rows, "written").mutable_write_file() = std::move(write);
  step.Output(std::move(input));
  return Status::OK();
}

}  // namespace tenon::hop
