#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/hop/masks.h"
#include "runtime/hop/step.h"

namespace tenon::hop {

/// What each file of this folder translates.
std::vector<Translator> RowTranslators();
std::vector<Translator> ColumnTranslators();
std::vector<Translator> GroupTranslators();
std::vector<Translator> FileInputTranslators();
std::vector<Translator> FileOutputTranslators();
std::vector<Translator> TableTranslators();

/// What they share.

/// Reads the fields at `path`, with names made distinct and the default masks that variables set.
Result<Fields> ReadFields(const Step& step, std::string_view path = "fields/field");

/// Reads a whole number that may be written with variables.
Result<int64_t> ReadCount(const Step& step, std::string_view path, int64_t absent = 0);

/// Calls Unsupported for each of these tags that has text.
void RefuseTexts(Step& step, const std::vector<std::string>& paths, std::string_view instead = "");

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

/// Keeps the first so many rows; all for 0.
void Limit(Step& step, Stream& rows, int64_t limit);

/// Gives the rows of the streams, which have the same fields, one after another.
Stream Concatenate(Step& step, const std::vector<Stream>& parts);

/// Gives the values of a field of the one source, which must write them out itself. Else it calls
/// Unsupported for `option`.
Result<std::vector<std::string>> WrittenValues(Step& step, std::string_view option,
                                               const std::string& field);

}  // namespace tenon::hop
