// Sort Rows and Unique Rows.

#include <algorithm>

#include "runtime/base/names.h"
#include "runtime/hop/steps/steps.h"
#include "tenon/v1/pipeline.pb.h"

namespace tenon::hop {
namespace {

using Native = v1::GroupAdjacent;

/// Appends to each row something of its run of equal keys, and gives that as an expression.
std::string Mark(Native& runs, Stream& rows, Native::Function function, const std::string& name) {
  Native::Summary& summary = *runs.add_columns();
  summary.set_name(FreeName(rows.fields, name));
  summary.set_function(function);
  rows.fields.push_back({.name = summary.name(), .type = Type::kInteger});
  return SqlName(summary.name());
}

/// Keeps the first of each run of equal keys, with its size if `count` is a name. Gives the others.
Stream KeepFirsts(Step& step, Stream& rows, const std::vector<std::string>& keys,
                  const std::string& count) {
  const std::string input = rows.name;
  Native& runs = *step.Add(rows, "in runs").mutable_group_adjacent();
  runs.add_input(input);
  runs.mutable_by()->Assign(keys.begin(), keys.end());
  runs.set_all_rows(true);
  const std::string place = Mark(runs, rows, Native::FUNCTION_ROW_NUMBER, "place in run");
  if (!count.empty()) Mark(runs, rows, Native::FUNCTION_COUNT, count);
  return step.Filter(rows, place + " = 1");
}

}  // namespace

Status TranslateSortRows(Step& step) {
  ARROW_ASSIGN_OR_RAISE(Stream rows, step.Input());
  Fields fields = rows.fields;
  Fields by;
  for (const Element* options : step.xml().All("fields/field")) {
    ARROW_ASSIGN_OR_RAISE(Field key, rows.Find(options->Text("name")));
    if (options->Flag("collator_enabled") && key.type == Type::kString) {
      step.Unsupported("<collator_enabled> for " + Quote(key.name),
                       "sort with or without regard to case");
    }
    if (FindField(by, key.name) != nullptr) continue;
    key.descending = !options->Flag("ascending");
    key.ignores_case = key.type == Type::kString && !options->Flag("case_sensitive");
    std::ranges::replace_if(
        fields, [&](const Field& field) { return field.name == key.name; }, key);
    by.push_back(std::move(key));
  }
  const std::string before = rows.name;
  const std::vector<std::string> keys = KeyColumns(step, rows, by);
  std::vector<Ranking> order;
  order.reserve(keys.size());
  for (size_t i = 0; i < keys.size(); ++i) order.push_back({keys[i], by[i].descending});
  step.Sort(rows, order);
  const bool unique = step.xml().Flag("unique_rows");
  if (unique) KeepFirsts(step, rows, keys, "");
  step.Keep(rows, fields);
  if (!unique && !by.empty()) rows.sorted = {before, by};
  step.Output(std::move(rows));
  return Status::OK();
}

Status TranslateUnique(Step& step) {
  ARROW_ASSIGN_OR_RAISE(Stream rows, step.Input());
  const Element& xml = step.xml();
  std::vector<Computed> output = Unchanged(rows.fields);
  Fields keys;
  std::string names;
  for (const Element* options : xml.All("fields/field")) {
    ARROW_ASSIGN_OR_RAISE(Field key, rows.Find(options->Text("name")));
    key.ignores_case = key.type == Type::kString && options->Flag("case_insensitive");
    if (const Field* own = FindField(rows.fields, key.name))
      output[own - rows.fields.data()].field = key;
    names.append(keys.empty() ? "" : ",").append(key.name);
    keys.push_back(std::move(key));
  }
  const Field count{.name = xml.Flag("count_rows") && !xml.Text("count_field").empty()
                                ? FreeName(rows.fields, xml.Text("count_field"))
                                : "",
                    .type = Type::kInteger};
  const std::vector<std::string> columns =
      KeyColumns(step, rows, keys.empty() ? Fields(rows.fields) : keys);
  const Stream duplicates = KeepFirsts(step, rows, columns, count.name);
  if (!count.name.empty()) output.push_back({count, SqlName(rows.fields.back().name)});
  if (xml.Flag("reject_duplicate_row") && step.has_error_hop()) {
    const std::string description = step.Expanded("error_description");
    step.Reject({duplicates, description.empty() ? "" : SqlText(description),
                 names.empty() ? "" : SqlText(names), "'UNR001'"});
  }
  Project(step, rows, output);
  step.Output(std::move(rows));
  return Status::OK();
}

}  // namespace tenon::hop
