#pragma once

#include <functional>

#include "runtime/connectors/sql/database.h"

namespace tenon::sql {

using OnRows = std::function<Status(int64_t first, int64_t count)>;
using OnRefusal = std::function<Status(int64_t row, const Status& why)>;

/// Does `work` for some rows, and where the database refuses a row, for each half in turn. So all
/// are done once, in order, but for those that `refuse` is told of.
inline Status Sift(Database& database, int64_t first, int64_t count, const OnRows& work,
                   const OnRefusal& refuse) {
  Status outcome = database.Try([&] { return work(first, count); });
  if (!IsRefused(Refusal::kRow, outcome)) return outcome;
  if (count == 1) return refuse(first, outcome);
  ARROW_RETURN_NOT_OK(Sift(database, first, count / 2, work, refuse));
  return Sift(database, first + count / 2, count - count / 2, work, refuse);
}

}  // namespace tenon::sql
