#pragma once

#include <memory>
#include <string>

#include "runtime/base/status.h"

namespace tenon {

/// Marks an error of binding that may be the fault of a source's sample, not of the pipeline.
class ColumnError final : public arrow::StatusDetail {
 public:
  enum class About { kType, kName };

  explicit ColumnError(About about) : about_(about) {}

  static Status Mark(About about, const Status& status) {
    return status.ok() ? status : status.WithDetail(std::make_shared<ColumnError>(about));
  }

  static bool Is(About about, const Status& status) {
    const auto* mark = dynamic_cast<const ColumnError*>(status.detail().get());
    return mark != nullptr && mark->about_ == about;
  }

  const char* type_id() const override { return "tenon::ColumnError"; }
  std::string ToString() const override { return ""; }

 private:
  About about_;
};

/// A column of another type might have done.
inline Status AboutType(const Status& status) {
  return ColumnError::Mark(ColumnError::About::kType, status);
}

/// A column is missing.
inline Status AboutName(const Status& status) {
  return ColumnError::Mark(ColumnError::About::kName, status);
}

}  // namespace tenon
