#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/hop/masks.h"
#include "runtime/hop/step.h"

namespace tenon::hop {

Status TranslateDataGrid(Step& step);
Status TranslateRowGenerator(Step& step);
Status TranslateConstant(Step& step);
Status TranslateDummy(Step& step);
Status TranslateSequence(Step& step);
Status TranslateFilterRows(Step& step);
Status TranslateAbort(Step& step);
Status TranslateWriteToLog(Step& step);
Status TranslateDetectEmptyStream(Step& step);
Status TranslateTransformMetaStructure(Step& step);
Status TranslateSelectValues(Step& step);
Status TranslateStringOperations(Step& step);
Status TranslateCheckSum(Step& step);
Status TranslateAddXml(Step& step);
Status TranslateSortRows(Step& step);
Status TranslateUnique(Step& step);
Status TranslateGroupBy(Step& step);
Status TranslateMemoryGroupBy(Step& step);
Status TranslateCsvInput(Step& step);
Status TranslateTextFileInput(Step& step);
Status TranslateParquetFileInput(Step& step);
Status TranslateTextFileOutput(Step& step);
Status TranslateParquetFileOutput(Step& step);
Status TranslateTableInput(Step& step);
Status TranslateTableOutput(Step& step);
Status TranslateSynchronizeAfterMerge(Step& step);
Status TranslateExecSql(Step& step);
Status TranslateInsertUpdate(Step& step);
Status TranslateUpdate(Step& step);
Status TranslateDelete(Step& step);
Status TranslatePgBulkLoader(Step& step);
Status TranslateSystemInfo(Step& step);
Status TranslateGetVariables(Step& step);
Status TranslateCalculator(Step& step);
Status TranslateValueMapper(Step& step);
Status TranslateIfNull(Step& step);
Status TranslateNullIf(Step& step);
Status TranslateCoalesce(Step& step);
Status TranslateNumberRange(Step& step);
Status TranslateSetFieldValue(Step& step);
Status TranslateSetFieldToConstant(Step& step);
Status TranslateReplaceInString(Step& step);
Status TranslateStringsCut(Step& step);
Status TranslateConcatFields(Step& step);
Status TranslateSplitFields(Step& step);
Status TranslateRegexEvaluation(Step& step);
Status TranslateSwitchCase(Step& step);
Status TranslateAppend(Step& step);
Status TranslateSortedMerge(Step& step);
Status TranslateUniqueByHashSet(Step& step);
Status TranslateBlocking(Step& step);
Status TranslateBlockUntil(Step& step);
Status TranslateCloneRow(Step& step);
Status TranslateSplitFieldToRows(Step& step);
Status TranslateNormaliser(Step& step);
Status TranslateDenormaliser(Step& step);
Status TranslateAnalyticQuery(Step& step);
Status TranslateFuzzyMatch(Step& step);
Status TranslateSimpleMapping(Step& step);
Status TranslateMappingInput(Step& step);
Status TranslateMappingOutput(Step& step);
Status TranslateRowsToResult(Step& step);
Status TranslateRowsFromResult(Step& step);
Status TranslateSetVariables(Step& step);
Status TranslateJavaScript(Step& step);
Status TranslateGetFileNames(Step& step);
Status TranslateExcelInput(Step& step);
Status TranslateExcelWriter(Step& step);
Status TranslateJsonInput(Step& step);
Status TranslateGetXmlData(Step& step);

// What they share.

/// Reads the <fields>, with names made distinct and the default masks that variables set.
Result<Fields> ReadFields(const Step& step);

/// Reads a whole number that may be written with variables.
Result<int64_t> ReadCount(const Step& step, std::string_view path, int64_t absent = 0);

/// Calls Unsupported for each of these tags that has text.
void RefuseTexts(Step& step, const std::vector<std::string>& paths);

/// Calls Unsupported if a time's mask has names, and the locale is not English.
void RefuseLocale(Step& step, const std::string& locale, const std::string& mask);

/// Gives rows with no fields.
Stream Generate(Step& step, int64_t count);

Stream NoRows(Step& step, const Fields& fields);

Stream InlineRows(Step& step, const Fields& fields, const Lines& lines);

/// Gives a line's values as expressions.
std::vector<Computed> Constants(const Fields& fields, const Line& line);

/// Gives the fields of both, renaming those of the second whose names are taken.
Fields Beside(Fields first, const Fields& second);
std::vector<Computed> Beside(std::vector<Computed> first, const std::vector<Computed>& second);

/// Gives the rows that the last transform of `rows` fails on: its `input` fields, and the cause.
Stream RejectedOf(const Stream& rows, const Fields& input);

/// Appends, for each column, the count or the latest of its values so far in its run of keys.
enum class Running { kCount, kLatest };
void AppendRunning(Step& step, Stream& rows, Running what, const std::vector<std::string>& columns,
                   const std::vector<std::string>& keys);

/// Fills the NULLs of these columns from the row above, within each run of keys.
void Repeat(Step& step, Stream& rows, const std::vector<std::string>& columns,
            const std::vector<std::string>& keys);

/// Appends fields, renaming those whose names are taken.
void Append(Step& step, Stream& rows, std::vector<Computed> columns);

/// Makes these the only fields. Every expression reads the fields as they were.
void Project(Step& step, Stream& rows, const std::vector<Computed>& columns);

/// Gives each field as it is, for Project.
std::vector<Computed> Unchanged(const Fields& fields);

/// Gives a column's name for each expression, adding to `rows` those that are not yet columns.
std::vector<std::string> AsColumns(Step& step, Stream& rows, const std::vector<std::string>& exprs);

/// Gives the columns that stand for these fields when Hop compares them.
std::vector<std::string> KeyColumns(Step& step, Stream& rows, const Fields& keys);

/// Keeps the first so many rows; all for 0.
void Limit(Step& step, Stream& rows, int64_t limit);

/// Gives a writer's rows. If Hop would have committed each by then, what follows sees the writes.
Status OutputWritten(Step& step, Stream rows);

/// Finds a field, which must be a String.
Result<Field> FindText(const Stream& rows, const std::string& name);

/// Gives each listed String field's new text, in its place or under its <out_stream_name>.
Status RewriteTexts(Step& step,
                    const std::function<std::string(const Element&, const Field&)>& rewrite);

/// Appends an Integer that counts, from 1, the rows of each run of equal keys. Gives its name.
std::string NumberInRuns(Step& step, Stream& rows, const std::vector<std::string>& keys);

/// Keeps the first or the last row of each key, and gives the others.
Stream Deduplicate(Step& step, Stream& rows, const std::vector<std::string>& keys, bool last);

/// Appends columns of the row of `lookup` that has the same keys. NULL equals NULL.
void LookUp(Step& step, Stream& rows, const Stream& lookup, const std::vector<std::string>& keys,
            const std::vector<Selected>& columns);

/// Gives a searched `case` from pairs of a condition and a value.
using Choices = std::vector<std::pair<std::string, std::string>>;
std::string Case(const Choices& choices, const std::string& otherwise);

std::string InitCap(const std::string& value);

/// Applies one option of String Operations.
std::string StringOperation(Step& step, const std::string& tag, const std::string& choice,
                            const std::string& value);

}  // namespace tenon::hop
