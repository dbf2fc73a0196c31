// JSON Input and Get Data from XML.

#include <format>

#include "runtime/base/names.h"
#include "runtime/base/text.h"
#include "runtime/hop/steps/file_names.h"
#include "runtime/hop/steps/steps.h"
#include "runtime/hop/values.h"
#include "runtime/transforms/extract/extract.h"
#include "tenon/v1/pipeline.pb.h"

namespace tenon::hop {
namespace {

using Extract = v1::Extract;

/// What the two share: where the documents come from, and what is done with their values.
class DocumentReader {
 public:
  DocumentReader(Step& step, const char* format) : step_(step), xml_(step.xml()) {
    extract.set_format(format);
    step.RefuseFlag("readurl", "save the reply as a file");
  }

  /// `tag` names the field that has the documents or their files.
  Status Open(const char* tag) {
    const bool in_field = xml_.Flag("IsInFields");
    if (in_field && !xml_.Flag("IsAFile")) {
      ARROW_ASSIGN_OR_RAISE(rows_, step_.Input());
      passed_ = rows_.fields;
      ARROW_ASSIGN_OR_RAISE(const Field field, rows_.Find(step_.Expanded(tag)));
      const std::string text = Formatted(SqlName(field.name), field);
      // No text is a row of NULLs for JSON, and an error for XML.
      const char* settle = extract.format() == "json" ? "nullif" : "coalesce";
      extract.set_column(AsColumns(step_, rows_, {Call(settle, {text, "''"})}).front());
      return Status::OK();
    }
    ARROW_ASSIGN_OR_RAISE(
        const FoundFiles all,
        in_field ? FilesInField(step_, step_.Expanded(tag), /*passes=*/true) : ListFiles(step_));
    if (all.files.empty() && !in_field && !xml_.Flag("doNotFailIfNoFile") && !step_.surveys()) {
      return Status::Invalid("it finds no file; put one there, or set <doNotFailIfNoFile>");
    }
    Lines lines;
    for (const auto& [file, passed] : all.files) {
      const bool empty = file.kind == FileInfo::Kind::kFile && file.size == 0;
      if (empty && xml_.Flag("IsIgnoreEmptyFile")) continue;
      lines.emplace_back(passed).emplace_back(file.path);
      std::ranges::move(DetailsOf(step_, file), std::back_inserter(lines.back()));
    }
    passed_ = all.passed;
    rows_ =
        InlineRows(step_, Beside(Beside(passed_, Fields{{"file"}}), DetailFields(step_)), lines);
    extract.set_file(rows_.fields[passed_.size()].name);
    details_.assign(rows_.fields.begin() + std::ssize(passed_) + 1, rows_.fields.end());
    return Status::OK();
  }

  /// Gives the column that has what a path finds.
  std::string Take(const std::string& path, Extract::Gives gives) {
    Extract::Part& part = *extract.add_columns();
    taken_.push_back({FreeName(Beside(rows_.fields, taken_), "value")});
    part.set_name(taken_.back().name);
    part.set_path(path);
    part.set_gives(gives);
    return SqlName(part.name());
  }

  /// Leaves a field of the input out.
  void Drop(const std::string& name) { dropped_ = name; }

  Status Finish(std::vector<Computed> values, const char* error_code) {
    ARROW_RETURN_NOT_OK(CheckExtractPaths(extract));
    const std::string file = extract.file().empty() ? NullOf({}) : SqlName(extract.file());
    const Fields given = rows_.fields;
    extract.add_input(rows_.name);
    *step_.Add(rows_, "extracted").mutable_extract() = extract;
    std::vector<Stream> failures = {RejectedOf(rows_, given)};
    rows_.fields = Beside(given, taken_);

    const Fields extracted = rows_.fields;
    Append(step_, rows_, values);
    failures.push_back(RejectedOf(rows_, extracted));
    std::vector<std::string> repeated;
    for (size_t i = 0; i < values.size(); ++i) {
      const std::string name = rows_.fields[extracted.size() + i].name;
      if (xml_.All("fields/field")[i]->Flag("repeat")) repeated.push_back(name);
      values[i].expr = SqlName(name);
      values[i].field.trim = Trim::kNone;
    }
    Repeat(step_, rows_, repeated, {});

    if (xml_.Flag("include") && !step_.Expanded("include_field").empty()) {
      values.push_back({{step_.Expanded("include_field")}, file});
    }
    if (xml_.Flag("rownum") && !step_.Expanded("rownum_field").empty()) {
      values.push_back({{step_.Expanded("rownum_field"), Type::kInteger},
                        SqlName(step_.Number(rows_, "row", /*gaps=*/false))});
    }
    const Fields details = DetailFields(step_);
    for (size_t i = 0; i < details.size(); ++i) {
      values.push_back(
          {details[i], i < details_.size() ? SqlName(details_[i].name) : NullOf(details[i])});
    }
    Fields kept = passed_;
    std::erase_if(kept, [&](const Field& field) { return SameName(field.name, dropped_); });
    Project(step_, rows_, Beside(Unchanged(kept), values));
    if (step_.has_error_hop()) Reject(std::move(failures), error_code);
    ARROW_ASSIGN_OR_RAISE(const int64_t limit, ReadCount(step_, "limit"));
    Limit(step_, rows_, limit);
    step_.Output(rows_);
    return Status::OK();
  }

  Extract extract;

 private:
  /// With no input, the error hop's rows have the output's fields.
  void Reject(std::vector<Stream> failures, const char* code) {
    std::vector<Computed> fields = Unchanged(passed_);
    if (!xml_.Flag("IsInFields")) fields = Constants(rows_.fields, Line(rows_.fields.size()));
    for (Stream& failed : failures) {
      Project(step_, failed, Beside(fields, {{{"cause"}, SqlName(failed.fields.back().name)}}));
    }
    const Stream all = step_.Concatenate(failures);
    step_.Reject({all, SqlName(all.fields.back().name), "", SqlText(code)});
  }

  Step& step_;
  const Element& xml_;
  Stream rows_;
  Fields passed_;
  Fields details_;
  Fields taken_;
  std::string dropped_;
};

std::string FromText(const Step& step, const std::string& text, const Field& field) {
  const std::string trimmed = Trimmed(text, field.trim);
  return Parsed(step.empty_is_null() ? Call("nullif", {trimmed, "''"}) : trimmed, field);
}

/// A JSON number is not read by the field's mask.
Result<std::string> FromJsonNumber(const std::string& text, const Field& field) {
  const Field number{.type = Type::kNumber};
  if (field.type == Type::kString) {
    return Case({{std::format("regexp_full_match({0}, '.*[.eE].*') and length({0}) <= 18", text),
                  JavaText(Cast(text, number), number)}},
                text);
  }
  if (field.type != Type::kInteger) return Cast(text, field);
  const Field exact{.type = Type::kBigNumber};
  return Convert(Cast(text, exact), exact, field);
}

/// For an attribute, Hop puts an @ before the path's last step.
std::string XPathOf(const Step& step, const Element& field) {
  std::string path = step.Expand(field.Text("xpath"));
  const size_t last = path.rfind('/') + 1;
  if (LowerAscii(field.Text("element_type")).starts_with("attribut") && path[last] != '@') {
    path.insert(last, "@");
  }
  return path;
}

}  // namespace

Status TranslateJsonInput(Step& step) {
  const Element& xml = step.xml();
  DocumentReader reader(step, "json");
  ARROW_ASSIGN_OR_RAISE(const Fields fields, ReadFields(step));
  if (fields.empty()) return Status::Invalid("it has no fields; list those to read");
  const std::vector<const Element*> declared = xml.All("fields/field");
  for (const Element* field : declared) {
    Extract alone = reader.extract;
    alone.add_columns()->set_path(step.Expand(field->Text("path")));
    ARROW_RETURN_NOT_OK(CheckExtractPaths(alone));
  }
  ARROW_RETURN_NOT_OK(reader.Open("valueField"));
  if (xml.Flag("removeSourceField")) reader.Drop(step.Expanded("valueField"));
  reader.extract.set_keep_empty(true);
  Extract::Hop& rules = *reader.extract.mutable_hop();
  rules.set_skips_missing(!xml.Flag("defaultPathLeafToNull", true));
  rules.set_requires_values(!xml.Flag("ignoreMissingPath"));
  const std::string nulls = step.Variable("HOP_JSON_INPUT_INCLUDE_NULLS");
  rules.set_skips_nulls(nulls.empty() ? xml.Flag("kettle") : !SameName(nulls, "Y"));
  std::vector<Computed> values;
  for (size_t i = 0; i < fields.size(); ++i) {
    const Field& field = fields[i];
    const std::string path = step.Expand(declared[i]->Text("path"));
    const std::string text = reader.Take(path, Extract::GIVES_TEXT);
    values.push_back({field, FromText(step, text, field)});
    if (!IsNumeric(field.type) && field.type != Type::kString) continue;
    ARROW_ASSIGN_OR_RAISE(const std::string number, FromJsonNumber(text, field));
    values.back().expr = Case({{reader.Take(path, Extract::GIVES_KIND) + " = 'number'", number}},
                              values.back().expr);
  }
  return reader.Finish(std::move(values), "JsonInput001");
}

Status TranslateGetXmlData(Step& step) {
  const Element& xml = step.xml();
  DocumentReader reader(step, "xml");
  step.RefuseFlag("validating");
  ARROW_ASSIGN_OR_RAISE(const Fields fields, ReadFields(step));
  if (fields.empty()) return Status::Invalid("it has no fields; list those to read");
  const std::vector<const Element*> declared = xml.All("fields/field");
  for (const Element* field : declared) {
    if (field->Text("xpath").find("@_") != std::string::npos) step.RefuseFlag("usetoken");
  }
  const std::string loop = step.Expanded("loopxpath");
  if (loop.empty()) return Status::Invalid("it has no <loopxpath>; give the path of the rows");
  reader.extract.set_records(loop.starts_with('/') || loop.starts_with('(') ? loop : "/" + loop);
  ARROW_RETURN_NOT_OK(reader.Open("XmlField"));
  std::vector<Computed> values;
  for (size_t i = 0; i < fields.size(); ++i) {
    const bool markup = SameName(declared[i]->Text("result_type"), "singlenode");
    const std::string text = reader.Take(XPathOf(step, *declared[i]),
                                         markup ? Extract::GIVES_MARKUP : Extract::GIVES_TEXT);
    values.push_back({fields[i], FromText(step, text, fields[i])});
  }
  return reader.Finish(std::move(values), "GetXMLData001");
}

}  // namespace tenon::hop
