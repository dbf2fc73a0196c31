#pragma once

#include <string>
#include <vector>

#include "runtime/base/column_errors.h"
#include "tenon/v1/tasks.pb.h"

namespace tenon {

/// Names the sources whose surveys might find the columns that a failed binding wanted.
inline std::vector<std::string> SourcesInDoubt(const v1::JobPlan& job, const Status& failure) {
  std::vector<std::string> names;
  for (const auto& [name, source] : job.discoveries()) {
    if ((source.types_sampled() && ColumnError::Is(ColumnError::About::kType, failure)) ||
        (source.columns_sampled() && ColumnError::Is(ColumnError::About::kName, failure))) {
      names.push_back(name);
    }
  }
  return names;
}

}  // namespace tenon
