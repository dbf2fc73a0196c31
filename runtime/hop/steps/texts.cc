// The transforms that cut, join and search text.

#include <algorithm>
#include <format>

#include "runtime/base/names.h"
#include "runtime/base/text.h"
#include "runtime/hop/steps/java_regex.h"
#include "runtime/hop/steps/steps.h"
#include "runtime/hop/values.h"
#include "runtime/values/parse.h"

namespace tenon::hop {
namespace {

std::string TextOf(const Field& field) { return Trimmed(SqlName(field.name), field.trim); }

/// Gives Java's replacement, in which only $ is special, as RE2's.
std::string Rewrite(std::string_view java) {
  std::string rewrite;
  for (size_t i = 0; i < java.size(); ++i) {
    const bool group = java[i] == '$' && i + 1 < java.size() && IsAsciiDigit(java[i + 1]);
    rewrite.append(java[i] == '\\' ? 2 : 1, group ? '\\' : java[i]);
  }
  return rewrite;
}

Result<std::string> Replaced(Step& step, const Element& line, const Stream& rows,
                             const Field& field) {
  std::string search = step.Expand(line.Text("replace_string"));
  if (!line.Flag("use_regex")) search = LiteralPattern(search);
  if (line.Flag("whole_word")) search = "\\b" + search + "\\b";
  const bool unicode = line.Flag("is_unicode");
  for (const char* kind : {"\\w", "\\d", "\\s", "\\b", "\\p{"}) {
    if (!unicode || LowerAscii(search).find(kind) == std::string::npos) continue;
    step.Unsupported("<is_unicode> with classes or whole words", "clear it, or use such as \\pL");
  }
  ARROW_ASSIGN_OR_RAISE(const JavaRegex regex,
                        JavaRegex::Read(search, {.ignores_case = !line.Flag("case_sensitive"),
                                                 .unicode_case = unicode}));
  const auto replaced = [&](const std::string& rewrite) {
    return Call("regexp_replace", {TextOf(field), SqlText(regex.pattern), SqlText(rewrite), "'g'"});
  };
  if (line.Flag("set_empty_string")) return replaced("");
  const std::string& name = line.Text("replace_field_by_string");
  if (name.empty()) return replaced(Rewrite(step.Expand(line.Text("replace_by_string"))));
  ARROW_ASSIGN_OR_RAISE(const Field by, rows.Find(name));
  const std::string text = Formatted(SqlName(by.name), by);
  return Case(
      {{text + " is not null", Call("replace", {replaced(kTextMark), SqlText(kTextMark), text})},
       {Call("regexp_full_match", {TextOf(field), SqlText(regex.pattern)}), "null"}},
      TextOf(field));
}

/// Negative places count from the end, and then `to` is the one further left.
std::string Cut(const std::string& text, int64_t from, int64_t to) {
  std::string cut = text;
  if (from >= 0 && to > 0) cut = std::format("substring({}, {}, {})", text, from + 1, to - from);
  if (from <= 0 && to < 0) cut = std::format("right({}, {})", text, -to);
  if (from < 0 && to < 0) cut = std::format("left({}, {})", cut, from);
  if ((from >= 0) != (to >= 0)) return cut;
  const bool crossed = from >= 0 ? to < from : from < to;
  return Case({{text + " = ''", "''"},
               {crossed ? "true" : std::format("length({}) < {}", text, std::abs(from)), "null"}},
              crossed ? text : cut);
}

/// Reads a field that is filled from a piece of text, with its <nullif>, <ifnull> and <trimtype>.
Result<Computed> FromPiece(const Step& step, const Element& line, const std::string& piece) {
  ARROW_ASSIGN_OR_RAISE(Field field, ReadField(line));
  if (field.mask.empty()) field.mask = DefaultMask(step, field.type);
  std::string text = Call("nullif", {piece, "''"});
  if (const std::string& fallback = line.Text("ifnull"); !fallback.empty()) {
    text = Call("coalesce", {text, SqlText(fallback)});
  }
  if (const std::string& none = line.Text("nullif"); !none.empty()) {
    text = Case({{std::format("lower(rtrim({})) = lower({})", text, SqlText(none)), "null"}}, text);
  }
  return Computed{field, Parsed(Trimmed(text, ParseTrim(line.Text("trimtype"))), field)};
}

}  // namespace

Status TranslateReplaceInString(Step& step) {
  ARROW_ASSIGN_OR_RAISE(Stream rows, step.Input());
  for (const Element* line : step.xml().All("fields/field")) {
    ARROW_ASSIGN_OR_RAISE(Field field, FindText(rows, line->Text("in_stream_name")));
    ARROW_ASSIGN_OR_RAISE(const std::string value, Replaced(step, *line, rows, field));
    const std::string name = step.Expand(line->Text("out_stream_name"));
    field.never_empty = false;
    step.Compute(rows,
                 {{name.empty() ? field : Field{.name = FreeName(rows.fields, name)}, value}});
  }
  step.Output(std::move(rows));
  return Status::OK();
}

Status RewriteTexts(Step& step,
                    const std::function<std::string(const Element&, const Field&)>& rewrite) {
  ARROW_ASSIGN_OR_RAISE(Stream rows, step.Input());
  std::vector<Computed> columns = Unchanged(rows.fields);
  Fields taken = rows.fields;
  for (const Element* line : step.xml().All("fields/field")) {
    ARROW_ASSIGN_OR_RAISE(Field field, FindText(rows, line->Text("in_stream_name")));
    const std::string value = rewrite(*line, field);
    field.never_empty = false;
    if (const std::string name = step.Expand(line->Text("out_stream_name")); !name.empty()) {
      taken.push_back({.name = FreeName(taken, name)});
      columns.push_back({taken.back(), value});
    } else if (const Field* own = FindField(rows.fields, field.name)) {
      columns[own - rows.fields.data()] = {field, value};
    }
  }
  Project(step, rows, columns);
  step.Output(std::move(rows));
  return Status::OK();
}

Status TranslateStringsCut(Step& step) {
  return RewriteTexts(step, [&](const Element& line, const Field& field) {
    const auto place = [&](const char* tag) {
      const int64_t given = ParseInteger(step.Expand(line.Text(tag))).value_or(0);
      return std::clamp<int64_t>(given, INT32_MIN, INT32_MAX);
    };
    return Cut(TextOf(field), place("cut_from"), place("cut_to"));
  });
}

Status TranslateConcatFields(Step& step) {
  const Element& xml = step.xml();
  ARROW_ASSIGN_OR_RAISE(Stream rows, step.Input());
  const std::string separator = SqlText(step.Expanded("separator"));
  const std::string quote = SqlText(xml.Text("enclosure"));
  const bool forced = xml.Flag("force_enclosure") || xml.Flag("enclosure_forced");
  const std::string enclosure = forced ? quote : "''";
  // Kettle's has the options of a file, and formats its fields as one does.
  const bool formats = xml.Has("file/fast_dump") && !xml.Flag("file/fast_dump");
  if (formats) step.RefuseFlag("enclosure_forced");
  if (formats) step.RefuseFlag("file/pad");
  Fields joined;
  std::vector<std::string> parts = {"''"};
  const auto add = [&](const Field& field, const Element& line) {
    std::string text =
        Trimmed(Formatted(SqlName(field.name), field), ParseTrim(line.Text("trim_type")));
    if (formats && field.type == Type::kString && field.length > 0) {
      text = Call("rpad", {text, std::to_string(field.length)});
    }
    if (formats && field.type == Type::kString && !xml.Text("enclosure").empty() &&
        !step.Expanded("separator").empty() && !xml.Flag("enclosure_fix_disabled", true)) {
      text = Case(
          {{std::format("strpos({0}, {1}) > 0 or strpos({0}, {2}) > 0", text, separator, quote),
            std::format("{1} || replace({0}, {1}, {1} || {1}) || {1}", text, quote)}},
          text);
    }
    text = Case({{Comparable(step, field) + " is null", SqlText(line.Text("nullif"))}}, text);
    if (xml.Flag("skip_value_empty")) text = Call("nullif", {text, "''"});
    parts.push_back(std::format("{0} || {1} || {2} || {1}", separator, enclosure, text));
    joined.push_back(field);
  };
  for (const Element* line : xml.All("fields/field")) {
    ARROW_ASSIGN_OR_RAISE(Field field, rows.Find(line->Text("name")));
    if (formats) ARROW_RETURN_NOT_OK(ReadFormat(*line, field));
    add(field, *line);
  }
  for (const Field& field : joined.empty() ? rows.fields : Fields()) add(field, {});
  Fields kept = rows.fields;
  if (xml.Flag("ConcatFields/removeSelectedFields")) {
    std::erase_if(kept,
                  [&](const Field& field) { return FindField(joined, field.name) != nullptr; });
  }
  const std::string& name = xml.Text("ConcatFields/targetFieldName");
  if (name.empty()) return Status::Invalid("it has no <targetFieldName>; name the field");
  Field target{.name = FreeName(kept, name)};
  ARROW_ASSIGN_OR_RAISE(target.length, xml.Integer("ConcatFields/targetFieldLength", -1));
  std::vector<Computed> columns = Unchanged(kept);
  columns.push_back(
      {target, std::format("substring({}, length({}) + 1)", Call("concat", parts), separator)});
  Project(step, rows, columns);
  step.Output(std::move(rows));
  return Status::OK();
}

Status TranslateSplitFields(Step& step) {
  const Element& xml = step.xml();
  RefuseTexts(step, {"escape_string"});
  step.RefuseFlag("keep_split_field", "split a copy of the field");
  ARROW_ASSIGN_OR_RAISE(Stream rows, step.Input());
  ARROW_ASSIGN_OR_RAISE(const Field source, FindText(rows, xml.Text("splitfield")));
  const std::string delimiter = step.Expanded("delimiter");
  if (delimiter.empty()) return Status::Invalid("<delimiter> is empty; give one");
  const std::string quote = LiteralPattern(step.Expanded("enclosure"));
  std::string marked = Call("replace", {TextOf(source), SqlText(delimiter), SqlText(kTextMark)});
  if (!quote.empty()) {
    const std::string unquotes = step.Variable("HOP_SPLIT_FIELDS_REMOVE_ENCLOSURE");
    const bool bare = SameName(unquotes, "Y") || SameName(unquotes, "true");
    const std::string enclosed = bare ? quote + "(.*?)" + quote : "(" + quote + ".*?" + quote + ")";
    marked = Call("regexp_replace",
                  {TextOf(source) + " || " + SqlText(delimiter),
                   SqlText("(?s)(?:" + enclosed + "|(.*?))" + LiteralPattern(delimiter)),
                   SqlText(std::string("\\1\\2") + kTextMark)});
  }
  std::vector<Computed> columns = Unchanged(rows.fields);
  Fields taken = rows.fields;
  std::erase_if(taken, [&](const Field& field) { return field.name == source.name; });
  const std::string pieces = SqlName(AsColumns(step, rows, {marked}).front());
  std::vector<Computed> added;
  for (const Element* line : xml.All("fields/field")) {
    std::string piece =
        Call("split_part", {pieces, SqlText(kTextMark), std::to_string(added.size() + 1)});
    if (!xml.Text("fields/field/id").empty()) {
      const std::string pattern =
          std::format("(?:^|{0})({1}([^{0}]*))", kTextMark, LiteralPattern(line->Text("id")));
      piece = Call("regexp_extract", {pieces, SqlText(pattern), line->Flag("idrem") ? "2" : "1"});
    }
    ARROW_ASSIGN_OR_RAISE(Computed column, FromPiece(step, *line, piece));
    column.field.name = FreeName(taken, column.field.name);
    taken.push_back(column.field);
    added.push_back(std::move(column));
  }
  auto place = std::ranges::find(columns, SqlName(source.name), &Computed::expr);
  if (place != columns.end()) place = columns.erase(place);
  columns.insert(place, added.begin(), added.end());
  Project(step, rows, columns);
  step.Output(std::move(rows));
  return Status::OK();
}

Status TranslateRegexEvaluation(Step& step) {
  const Element& xml = step.xml();
  for (const char* flag : {"canoneq", "comment", "unix"}) step.RefuseFlag(flag);
  ARROW_ASSIGN_OR_RAISE(
      const JavaRegex regex,
      JavaRegex::Read(xml.Flag("usevar") ? step.Expanded("script") : xml.Text("script"),
                      {xml.Flag("caseinsensitive"), xml.Flag("unicode"), xml.Flag("dotall"),
                       xml.Flag("multiline")}));
  ARROW_ASSIGN_OR_RAISE(Stream rows, step.Input());
  ARROW_ASSIGN_OR_RAISE(const Field source, rows.Find(xml.Text("matcher")));
  Field as_written = source;
  as_written.ignores_case = false;
  const std::string text = Formatted(Comparable(step, as_written), source);
  std::vector<Computed> columns = Unchanged(rows.fields);
  Fields taken = rows.fields;
  const auto replaced = [&](const std::string& name) {
    return xml.Flag("replacefields") ? FindField(rows.fields, name) : nullptr;
  };
  const auto put = [&](Computed column) {
    if (const Field* own = replaced(column.field.name)) {
      columns[own - rows.fields.data()] = std::move(column);
      return;
    }
    column.field.name = FreeName(taken, column.field.name);
    taken.push_back(column.field);
    columns.push_back(std::move(column));
  };
  if (const std::string name = step.Expanded("resultfieldname"); !name.empty()) {
    put({{.name = name, .type = Type::kBoolean},
         Call("regexp_full_match", {text, SqlText(regex.pattern)}) + " is true"});
  }
  std::vector<const Element*> lines;
  if (xml.Flag("allowcapturegroups")) lines = xml.All("fields/field");
  if (xml.Flag("allowcapturegroups") && std::ssize(lines) != regex.groups) {
    return Status::Invalid("it has ", lines.size(), " fields for ", regex.groups,
                           " groups; list one for each");
  }
  for (size_t i = 0; i < lines.size(); ++i) {
    std::string piece = Call("regexp_extract",
                             {text, SqlText("\\A" + regex.pattern + "\\z"), std::to_string(i + 1)});
    if (const Field* own = replaced(lines[i]->Text("name"))) {
      piece = Call("coalesce", {piece, Formatted(SqlName(own->name), *own)});
    }
    ARROW_ASSIGN_OR_RAISE(Computed column, FromPiece(step, *lines[i], piece));
    // Hop leaves the groups of a NULL alone.
    const Field* own = replaced(column.field.name);
    const bool stays = own != nullptr && NativeType(*own) == NativeType(column.field);
    column.expr = Case({{text + " is null", stays ? SqlName(own->name) : "null"}}, column.expr);
    put(std::move(column));
  }
  Project(step, rows, columns);
  step.Output(std::move(rows));
  return Status::OK();
}

}  // namespace tenon::hop
