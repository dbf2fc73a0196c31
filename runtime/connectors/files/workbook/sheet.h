#pragma once

#include <memory>
#include <string>
#include <vector>

#include "runtime/connectors/files/workbook/workbook.h"
#include "tenon/v1/scans.pb.h"

namespace tenon {

namespace v1 {
class ReadFile;
}

/// A sheet is read as the CSV that spells it, so titles, names, types and bad rows are dealt with
/// alike. Each row of the sheet is a record, and exactly the cells of text are in quotes.

/// Goes through the sheet that the options choose, and finds where its values are.
Result<v1::SheetRange> MeasureSheet(const Workbook& book, const v1::ReadFile& options,
                                    const Context& context, std::vector<std::string>& warnings);

/// Gives the options by which to read the sheet's CSV.
v1::ReadFile SheetCsvOptions(const v1::ReadFile& options, const v1::SheetRange& range);

Result<ByteSource> SpellSheet(std::shared_ptr<const Workbook> book, const v1::SheetRange& range,
                              const Context& context);

}  // namespace tenon
