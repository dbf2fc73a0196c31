#pragma once

#include <arrow/type_fwd.h>

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/base/status.h"

namespace tenon {

/// Gives `name` in single quotes, safe to print: control characters escaped, long text cut.
std::string Quote(std::string_view name);

/// Gives the quoted names, comma-separated and cut after a dozen.
std::string QuoteAll(std::span<const std::string> names);

/// Ends a message about an unknown name: "did you mean 'x'?" if one is near, else the choices.
std::string Suggest(std::string_view name, std::span<const std::string> known);

/// Finds a name exactly; failing that, ignoring case and outer blanks if that is unique. Else -1.
int FindName(std::span<const std::string> names, std::string_view name);

/// Finds a column as FindName does. The error suggests the nearest one.
Result<int> FindColumn(const arrow::Schema& schema, std::string_view name);

template <class Names>
Result<std::vector<int>> FindColumns(const arrow::Schema& schema, const Names& names) {
  std::vector<int> columns;
  for (const auto& name : names) {
    ARROW_ASSIGN_OR_RAISE(int column, FindColumn(schema, name));
    columns.push_back(column);
  }
  return columns;
}

/// Appends a nullable column, as NAME_1, NAME_2 and so on if its name is taken.
void AppendField(arrow::FieldVector& fields, const std::string& name,
                 std::shared_ptr<arrow::DataType> type);

/// Gives a size for people, such as "1.5 GiB".
std::string FormatBytes(int64_t bytes);

}  // namespace tenon
