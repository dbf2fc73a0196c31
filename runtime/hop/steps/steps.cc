#include "runtime/hop/steps/steps.h"

#include <algorithm>

#include "runtime/base/names.h"
#include "runtime/base/text.h"
#include "runtime/hop/values.h"
#include "runtime/values/parse.h"
#include "tenon/v1/pipeline.pb.h"

namespace tenon::hop {

std::vector<Translator> StepTranslators() {
  constexpr bool kRowByRow = true;
  return {
      {"DataGrid", TranslateDataGrid},
      {"RowGenerator", TranslateRowGenerator},
      {"Constant", TranslateConstant, Order::kPasses, kRowByRow},
      {"Dummy", TranslateDummy, Order::kPasses, kRowByRow},
      {"RowsToResult", TranslateRowsToResult, Order::kShows, kRowByRow},
      {"RowsFromResult", TranslateRowsFromResult},
      {"SetVariable", TranslateSetVariables},
      {"Sequence", TranslateSequence, Order::kShows, kRowByRow},
      {"FilterRows", TranslateFilterRows, Order::kPasses, kRowByRow},
      {"Abort", TranslateAbort, Order::kPasses, kRowByRow},
      {"WriteToLog", TranslateWriteToLog, Order::kShows, kRowByRow},
      {"DetectEmptyStream", TranslateDetectEmptyStream, Order::kIgnored},
      {"TransformMetaStructure", TranslateTransformMetaStructure, Order::kIgnored},
      {"StepMetastructure", TranslateTransformMetaStructure, Order::kIgnored},
      {"SelectValues", TranslateSelectValues, Order::kPasses, kRowByRow},
      {"StringOperations", TranslateStringOperations, Order::kPasses, kRowByRow},
      {"CheckSum", TranslateCheckSum, Order::kPasses, kRowByRow},
      {"AddXML", TranslateAddXml, Order::kPasses, kRowByRow},
      {"SortRows", TranslateSortRows},
      {"Unique", TranslateUnique},
      {"GroupBy", TranslateGroupBy},
      {"MemoryGroupBy", TranslateMemoryGroupBy},
      {"CSVInput", TranslateCsvInput},
      {"TextFileInput2", TranslateTextFileInput},
      {"ParquetFileInput", TranslateParquetFileInput},
      {"TextFileOutput", TranslateTextFileOutput},
      {"ParquetFileOutput", TranslateParquetFileOutput},
      {"TableInput", TranslateTableInput},
      {"TableOutput", TranslateTableOutput, Order::kShows, kRowByRow},
      {"SynchronizeAfterMerge", TranslateSynchronizeAfterMerge, Order::kPasses, kRowByRow},
      {"ExecSql", TranslateExecSql, Order::kShows, kRowByRow},
      {"InsertUpdate", TranslateInsertUpdate, Order::kShows, kRowByRow},
      {"Update", TranslateUpdate, Order::kShows, kRowByRow},
      {"Delete", TranslateDelete, Order::kPasses, kRowByRow},
      {"PGBulkLoader", TranslatePgBulkLoader, Order::kShows, kRowByRow},
      {"SystemInfo", TranslateSystemInfo, Order::kPasses},
      {"GetVariable", TranslateGetVariables, Order::kPasses, kRowByRow},
      {"Calculator", TranslateCalculator, Order::kPasses, kRowByRow},
      {"ValueMapper", TranslateValueMapper, Order::kPasses, kRowByRow},
      {"IfNull", TranslateIfNull, Order::kPasses, kRowByRow},
      {"NullIf", TranslateNullIf, Order::kPasses, kRowByRow},
      {"Coalesce", TranslateCoalesce, Order::kPasses, kRowByRow},
      {"NumberRange", TranslateNumberRange, Order::kPasses, kRowByRow},
      {"SetValueField", TranslateSetFieldValue, Order::kPasses, kRowByRow},
      {"SetValueConstant", TranslateSetFieldToConstant, Order::kPasses, kRowByRow},
      {"ReplaceString", TranslateReplaceInString, Order::kPasses, kRowByRow},
      {"StringCut", TranslateStringsCut, Order::kPasses, kRowByRow},
      {"ConcatFields", TranslateConcatFields, Order::kPasses, kRowByRow},
      {"FieldSplitter", TranslateSplitFields, Order::kPasses, kRowByRow},
      {"RegexEval", TranslateRegexEvaluation, Order::kPasses, kRowByRow},
      {"SwitchCase", TranslateSwitchCase, Order::kPasses, kRowByRow},
      {"Append", TranslateAppend, Order::kPasses},
      {"SortedMerge", TranslateSortedMerge},
      {"UniqueRowsByHashSet", TranslateUniqueByHashSet},
      {"BlockingTransform", TranslateBlocking},
      {"BlockUntilTransformsFinish", TranslateBlockUntil, Order::kPasses, kRowByRow},
      {"CloneRow", TranslateCloneRow, Order::kPasses, kRowByRow},
      {"SplitFieldToRows3", TranslateSplitFieldToRows},
      {"Normaliser", TranslateNormaliser, Order::kPasses, kRowByRow},
      {"Denormaliser", TranslateDenormaliser},
      {"AnalyticQuery", TranslateAnalyticQuery},
      {"FuzzyMatch", TranslateFuzzyMatch, Order::kShows, kRowByRow},
      {"SimpleMapping", TranslateSimpleMapping},
      {"MappingInput", TranslateMappingInput},
      {"MappingOutput", TranslateMappingOutput, Order::kShows, kRowByRow},
      {"ScriptValueMod", TranslateJavaScript},
      {"GetFileNames", TranslateGetFileNames},
      {"ExcelInput", TranslateExcelInput},
      {"TypeExitExcelWriterTransform", TranslateExcelWriter},
      {"JsonInput", TranslateJsonInput},
      {"getXMLData", TranslateGetXmlData},
  };
}

Result<Fields> ReadFields(const Step& step) {
  Fields fields;
  for (const Element* element : step.xml().All("fields/field")) {
    ARROW_ASSIGN_OR_RAISE(Field field, ReadField(*element));
    field.name = FreeName(fields, field.name);
    if (field.mask.empty()) field.mask = DefaultMask(step, field.type);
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

void RefuseTexts(Step& step, const std::vector<std::string>& paths) {
  for (const std::string& path : paths) {
    if (!step.Expanded(path).empty()) step.Unsupported("<" + path + ">");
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

Stream InlineRows(Step& step, const Fields& fields, const Lines& lines) {
  if (fields.empty()) return Generate(step, std::ssize(lines));
  Stream rows{.fields = fields};
  v1::Rows& grid = *step.Add(rows, "rows").mutable_rows();
  for (const Field& field : fields) {
    v1::ColumnType& column = *grid.add_columns();
    column.set_name(field.name);
    column.set_type(NativeType(field));
  }
  std::string& csv = *grid.mutable_csv();
  for (const Line& line : lines) {
    for (const std::optional<std::string>& cell : line) {
      const std::string text = cell.value_or("");
      const bool quoted = cell && (text.empty() || TrimBlanks(text) != text ||
                                   text.find_first_of(",\"\r\n") != std::string::npos);
      csv.append(quoted ? SqlName(text) : text) += &cell == &line.back() ? '\n' : ',';
    }
  }
  return rows;
}

std::vector<Computed> Constants(const Fields& fields, const Line& line) {
  std::vector<Computed> columns;
  columns.reserve(fields.size());
  for (size_t i = 0; i < fields.size(); ++i) {
    const std::optional<std::string>& cell = line[i];
    columns.push_back({fields[i], Cast(cell ? SqlText(*cell) : "null", fields[i])});
  }
  return columns;
}

Fields Beside(Fields first, const Fields& second) {
  for (Field field : second) {
    field.name = FreeName(first, field.name);
    first.push_back(std::move(field));
  }
  return first;
}

std::vector<Computed> Beside(std::vector<Computed> first, const std::vector<Computed>& second) {
  Fields taken;
  first.insert(first.end(), second.begin(), second.end());
  for (Computed& column : first) {
    column.field.name = FreeName(taken, column.field.name);
    taken.push_back(column.field);
  }
  return first;
}

Stream RejectedOf(const Stream& rows, const Fields& input) {
  return {.name = rows.name + ".rejected", .fields = Beside(input, Fields{{"error"}})};
}

void AppendRunning(Step& step, Stream& rows, Running what, const std::vector<std::string>& columns,
                   const std::vector<std::string>& keys) {
  using Runs = v1::GroupAdjacent;
  const std::string input = rows.name;
  Runs& runs = *step.Add(rows, "carried on").mutable_group_adjacent();
  runs.add_input(input);
  runs.mutable_by()->Assign(keys.begin(), keys.end());
  runs.set_all_rows(true);
  for (const std::string& column : columns) {
    Runs::Summary& summary = *runs.add_columns();
    summary.set_name(FreeName(rows.fields, column));
    summary.set_function(what == Running::kCount ? Runs::FUNCTION_RUNNING_COUNT
                                                 : Runs::FUNCTION_LATEST);
    summary.set_of(column);
    rows.fields.push_back({.name = summary.name()});
  }
}

void Repeat(Step& step, Stream& rows, const std::vector<std::string>& columns,
            const std::vector<std::string>& keys) {
  if (columns.empty()) return;
  std::vector<Computed> all = Unchanged(rows.fields);
  AppendRunning(step, rows, Running::kLatest, columns, keys);
  for (size_t i = 0; i < columns.size(); ++i) {
    std::ranges::find(all, SqlName(columns[i]), &Computed::expr)->expr =
        SqlName(rows.fields[all.size() + i].name);
  }
  Project(step, rows, all);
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

std::vector<std::string> KeyColumns(Step& step, Stream& rows, const Fields& keys) {
  std::vector<std::string> exprs;
  exprs.reserve(keys.size());
  for (const Field& key : keys) exprs.push_back(Comparable(step, key));
  return AsColumns(step, rows, exprs);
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

Status OutputWritten(Step& step, Stream rows) {
  const int64_t commit = ReadCount(step, "commit", -1).ValueOr(-1);
  const bool shared = std::ranges::any_of(step.others(), [&](const Element* other) {
    return step.Expand(other->Text("connection")) == step.Expanded("connection");
  });
  if (shared && (commit == 0 || commit == 1)) ARROW_RETURN_NOT_OK(step.Await(rows, {step.name()}));
  step.Output(std::move(rows));
  return Status::OK();
}

Result<Field> FindText(const Stream& rows, const std::string& name) {
  ARROW_ASSIGN_OR_RAISE(Field field, rows.Find(name));
  if (field.type == Type::kString) return field;
  return Status::Invalid("the field ", Quote(field.name),
                         " is no String; convert it with Select Values");
}

std::string NumberInRuns(Step& step, Stream& rows, const std::vector<std::string>& keys) {
  const std::string input = rows.name;
  v1::GroupAdjacent& runs = *step.Add(rows, "in runs").mutable_group_adjacent();
  runs.add_input(input);
  runs.mutable_by()->Assign(keys.begin(), keys.end());
  runs.set_all_rows(true);
  v1::GroupAdjacent::Summary& place = *runs.add_columns();
  place.set_name(FreeName(rows.fields, "place in run"));
  place.set_function(v1::GroupAdjacent::FUNCTION_ROW_NUMBER);
  rows.fields.push_back({.name = place.name(), .type = Type::kInteger});
  return place.name();
}

Stream Deduplicate(Step& step, Stream& rows, const std::vector<std::string>& keys, bool last) {
  const std::string input = rows.name;
  v1::Deduplicate& deduplicate = *step.Add(rows, "distinct").mutable_deduplicate();
  deduplicate.add_input(input);
  deduplicate.mutable_keys()->Assign(keys.begin(), keys.end());
  if (last) deduplicate.set_keep(v1::Deduplicate::KEEP_LAST);
  Stream others = rows;
  others.name += ".rejected";
  return others;
}

void LookUp(Step& step, Stream& rows, const Stream& lookup, const std::vector<std::string>& keys,
            const std::vector<Selected>& columns) {
  const std::string input = rows.name;
  v1::StreamLookup& native = *step.Add(rows, "looked up").mutable_stream_lookup();
  native.add_input(input);
  native.add_lookup(lookup.name);
  native.mutable_keys()->Assign(keys.begin(), keys.end());
  native.set_nulls_equal(true);
  for (const auto& [field, from] : columns) {
    v1::LookupField& appended = *native.add_fields();
    appended.set_name(from);
    appended.set_as(field.name);
    rows.fields.push_back(field);
  }
}

std::string Case(const Choices& choices, const std::string& otherwise) {
  if (choices.empty()) return otherwise;
  std::string text = "case";
  for (const auto& [condition, value] : choices) {
    text.append(" when ").append(condition).append(" then ").append(value);
  }
  return text + " else " + otherwise + " end";
}

}  // namespace tenon::hop
