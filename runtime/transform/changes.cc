#include "runtime/transform/changes.h"

#include <arrow/type.h>

#include <utility>

namespace tenon {
namespace {

Traits TraitsOf(const ChangeSource::Table& table) {
  arrow::FieldVector fields = table.columns->fields();
  fields.push_back(arrow::field(kOpColumn, arrow::utf8()));
  return {.shape = Shape::kSource, .output = arrow::schema(std::move(fields))};
}

}  // namespace

ChangeSource::ChangeSource(Table table) : Operator(TraitsOf(table)), table_(std::move(table)) {}

}  // namespace tenon
