#pragma once

#include <cstdint>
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

}  // namespace tenon::hop
