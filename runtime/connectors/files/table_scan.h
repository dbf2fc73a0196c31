#pragma once

#include <memory>

#include "runtime/connectors/files/filesystem.h"
#include "runtime/connectors/files/source.h"
#include "runtime/connectors/files/table_format.h"

namespace tenon {

/// Null for a text format.
const TableFormat* TableFormatOf(v1::FileFormat format);

/// Gives a type that holds the values of both.
TypePtr Widen(const TypePtr& a, const TypePtr& b);

/// Whether a stored column can be read by a declared rule, perhaps but for some values.
bool CanDeclare(const arrow::DataType& stored, const ColumnRule& rule);

/// Reads a piece of a Parquet or Arrow file in the plan's columns and types. A rejected row's line
/// is its number, and its text the value that did not fit. It takes from a `sieve` the tests that
/// the format can apply sooner.
Result<std::unique_ptr<Reader>> ScanTable(const FileSystem& files, const v1::FilePiece& piece,
                                          const ScanPlan& plan, Context& context,
                                          Sieve* sieve = nullptr);

}  // namespace tenon
