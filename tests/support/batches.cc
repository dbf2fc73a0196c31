#include "tests/support/batches.h"

#include <arrow/array.h>
#include <arrow/json/from_string.h>

namespace tenon::test {

Column ColumnOf(const TypePtr& type, std::string_view json) {
  return arrow::json::ArrayFromJSONString(type, json).ValueOrDie();
}

Batch BatchOf(std::vector<Column> columns) {
  const int64_t rows = columns.front()->length();
  return {rows, std::move(columns)};
}

Status Collector::Emit(int port, Batch batch) {
  if (batch.rows > 0) ports[port].push_back(std::move(batch));
  return Status::OK();
}

Sandbox::Sandbox(Limits limits)
    : resources(std::move(limits)),
      job{.resources = resources, .access = Access(testing::TempDir(), ""), .id = "test"},
      context{.job = job, .cancelled = cancelled, .attempt = "0"} {}

}  // namespace tenon::test
