#include "runtime/base/status.h"

#include <memory>
#include <string_view>
#include <utility>

namespace tenon {
namespace {

constexpr const char* kNeedsSurvey = "tenon::NeedsSurvey";
constexpr const char* kInputLost = "tenon::InputLost";
constexpr const char* kStartOver = "tenon::StartOver";
constexpr const char* kUnreachable = "tenon::Unreachable";

class Kind final : public arrow::StatusDetail {
 public:
  Kind(const char* id, std::string subject) : id_(id), subject_(std::move(subject)) {}
  const char* type_id() const override { return id_; }
  std::string ToString() const override { return subject_; }

 private:
  const char* id_;
  std::string subject_;
};

Status Make(const char* id, std::string subject, std::string message) {
  return {arrow::StatusCode::IOError, std::move(message),
          std::make_shared<Kind>(id, std::move(subject))};
}

bool Is(std::string_view id, const Status& status) {
  return status.detail() && status.detail()->type_id() == id;
}

}  // namespace

Status NeedsSurvey(std::string message) { return Make(kNeedsSurvey, "", std::move(message)); }
bool IsNeedsSurvey(const Status& status) { return Is(kNeedsSurvey, status); }

Status InputLost(std::string worker_id, std::string message) {
  return Make(kInputLost, std::move(worker_id), std::move(message));
}

std::optional<std::string> LostWorker(const Status& status) {
  if (!Is(kInputLost, status)) return std::nullopt;
  return status.detail()->ToString();
}

Status StartOver(std::string message) { return Make(kStartOver, "", std::move(message)); }
bool IsStartOver(const Status& status) { return Is(kStartOver, status); }

Status Unreachable(std::string message) { return Make(kUnreachable, "", std::move(message)); }
bool IsUnreachable(const Status& status) { return Is(kUnreachable, status); }

Status Prefix(const std::string& context, const Status& status) {
  return status.ok() ? status : status.WithMessage(context, ": ", status.message());
}

}  // namespace tenon
