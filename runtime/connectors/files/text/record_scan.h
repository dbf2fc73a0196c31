#pragma once

#include <memory>
#include <string>

#include "runtime/connectors/files/source.h"
#include "runtime/connectors/files/text/records.h"

namespace tenon {

/// Turns records into the plan's batches. `place` names their file in errors and rejected rows.
/// `of_empty_rows` is the warning, if any, for rows of nothing but delimiters. With a
/// `footer_delimiter`, the last row is still to be told from a total.
///
/// Unless the plan comes of a survey, whatever does not fit it is NeedsSurvey: only a survey can
/// tell a bad row from a bad guess, and knows the row's line.
std::unique_ptr<Reader> ScanRecords(std::unique_ptr<RecordReader> records, std::string place,
                                    const ScanPlan& plan, Context& context,
                                    std::string of_empty_rows = "",
                                    std::string footer_delimiter = "");

}  // namespace tenon
