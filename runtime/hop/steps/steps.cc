#include "runtime/hop/steps/steps.h"

#include <algorithm>

#include "runtime/base/names.h"
#include "runtime/values/parse.h"
#include "runtime/values/text.h"
#include "tenon/v1/pipeline.pb.h"

namespace tenon::hop {

std::vector<Translator> StepTranslators() {
  std::vector<Translator> all;
  for (const auto& some : {RowTranslators(), ColumnTranslators(), GroupTranslators(),
                           FileInputTranslators(), FileOutputTranslators(), TableTranslators()}) {
    all.insert(all.end(), some.begin(), some.end());
  }
  return all;
}

Result<Fields> ReadFields(const Step& step, std::string_view path) {
  Fields fields;
  for (const Element* element : step.xml().All(path)) {
    ARROW_ASSIGN_OR_RAISE(Field field, ReadField(*element));
    field.name = FreeName(fields, field.name);
    std::string type = TypeName(field.type);
    for (char& c : type) c = c >= 'a' ? static_cast<char>(c - 'a' + 'A') : c;
    if (field.mask.empty()) field.mask = step.Variable("HOP_DEFAULT_" + type + "_FORMAT");
    fields.push_back(std::move(field));
  }
  return fields;
}

Result<int64_t> ReadCount(const Step& step, std::string_view path, int64_t absent) {
  const std::string text(TrimBlanks(step.Expanded(path)));
  if (text.empty()) return absent;
  if (const std::optional<int64_t> count = ParseInteger(text)) return *count;
  return Status::Invalid(
      "<", path, "> is ", Quote(text), "; give a whole number",
      text.find("${") == std::string::npos ? "" : ", or set the variable with -p");
}

void RefuseTexts(Step& step, const std::vector<std::string>& paths, std::string_view instead) {
  for (const std::string& path : paths) {
    if (!step.Expanded(path).empty()) step.Unsupported("<" + path + ">", instead);
  }
}

void RefuseLocale(Step& step, const std::string& locale, const std::string& mask) {
  const bool has_words =
      mask.find("MMM") != std::string::npos || mask.find('E') != std::string::npos;
  if (has_words && !locale.empty() && !locale.starts_with("en")) {
    step.Unsupported("<date_format_locale> " + Quote(locale),
                     "names of months and days are English");
  }
}

Stream Generate(Step& step, int64_t count) {
  Stream rows;
  step.Add(rows, "generated").mutable_generate()->set_rows(std::max<int64_t>(count, 0));
  return rows;
}

Stream NoRows(Step& step, const Fields& fields) {
  Stream rows = Generate(step, 0);
  std::vector<Computed> columns;
  columns.reserve(fields.size());
  for (const Field& field : fields) columns.push_back({field, NullOf(field)});
  step.Compute(rows, columns);
  return rows;
}

void Append(Step& step, Stream& rows, std::vector<Computed> columns) {
  Fields taken = rows.fields;
  for (Computed& column : columns) {
    column.field.name = FreeName(taken, column.field.name);
    taken.push_back(column.field);
  }
  step.Compute(rows, columns);
}

std::vector<Computed> Unchanged(const Fields& fields) {
  std::vector<Computed> columns;
  columns.reserve(fields.size());
  for (const Field& field : fields) columns.push_back({field, SqlName(field.name)});
  return columns;
}

std::vector<std::string> AsColumns(Step& step, Stream& rows,
                                   const std::vector<std::string>& exprs) {
  std::vector<Computed> known = Unchanged(rows.fields);
  Fields taken = rows.fields;
  std::vector<std::string> names;
  for (const std::string& expr : exprs) {
    auto found = std::ranges::find(known, expr, &Computed::expr);
    if (found == known.end()) {
      taken.push_back({.name = FreeName(taken, "value")});
      found = known.insert(known.end(), {taken.back(), expr});
    }
    names.push_back(found->field.name);
  }
  step.Compute(rows, {known.begin() + std::ssize(rows.fields), known.end()});
  return names;
}

void Project(Step& step, Stream& rows, const std::vector<Computed>& columns) {
  std::vector<std::string> exprs;
  exprs.reserve(columns.size());
  for (const Computed& column : columns) exprs.push_back(column.expr);
  const std::vector<std::string> names = AsColumns(step, rows, exprs);
  std::vector<Selected> selected;
  selected.reserve(columns.size());
  for (size_t i = 0; i < columns.size(); ++i) selected.push_back({columns[i].field, names[i]});
  step.Select(rows, selected);
}

void Limit(Step& step, Stream& rows, int64_t limit) {
  if (limit <= 0) return;
  const Fields fields = rows.fields;
  const std::string number = step.Number(rows, "row", /*gaps=*/false);
  step.Filter(rows, SqlName(number) + " <= " + std::to_string(limit));
  step.Keep(rows, fields);
}

Stream Concatenate(Step& step, const std::vector<Stream>& parts) {
  Stream all = parts.front();
  if (parts.size() == 1) return all;
  v1::Filter& filter = *step.Add(all, "together").mutable_filter();
  for (const Stream& part : parts) filter.add_input(part.name);
  filter.set_where("true");
  return all;
}

Result<std::vector<std::string>> WrittenValues(Step& step, std::string_view option,
                                               const std::string& field) {
  const std::vector<std::string> sources = step.sources();
  for (const Element* other : step.others()) {
    if (sources.size() != 1 || !SameName(other->Text("name"), sources.front())) continue;
    const std::vector<const Element*> fields = other->All("fields/field");
    const auto found = std::ranges::find_if(
        fields, [&](const Element* own) { return SameName(own->Text("name"), field); });
    if (found == fields.end()) break;
    if (other->Text("type") == "RowGenerator" && step.Expand(other->Text("limit")) == "1") {
      return std::vector{(*found)->Text("nullif")};
    }
    if (other->Text("type") != "DataGrid") break;
    std::vector<std::string> values;
    for (const Element* line : other->All("data/line")) {
      std::vector<std::string> items = line->Texts("item");
      items.resize(fields.size());
      values.push_back(items[found - fields.begin()]);
    }
    return values;
  }
  step.Unsupported(std::string(option) + " with names that are found as the pipeline runs",
                   "list them in a Data Grid right before it");
  return std::vector<std::string>();
}

}  // namespace tenon::hop
