#include "coordinator/page.h"

#include <string>
#include <string_view>

#include "net/metrics.h"
#include "runtime/control/json.h"

namespace tenon {

// The files of coordinator/page/, which the build puts in the binary.
std::string_view PageHtml();
std::string_view PageStyle();
std::string_view PageIcon();
std::string_view PageScript();
std::string_view PageGraphScript();
std::string_view PageViewScript();

namespace {

constexpr uint32_t kNewestJobs = 100;

HttpResponse Refusal(const Status& error) {
  return {error.IsKeyError() ? 404 : 503, error.message() + "\n"};
}

template <class Message>
HttpResponse Json(const Result<Message>& message) {
  if (!message.ok()) return Refusal(message.status());
  return {200, ToJson(*message), "application/json"};
}

/// A job's id needs no decoding.
std::string JobIn(std::string_view query) {
  constexpr std::string_view kName = "id=";
  if (!query.starts_with(kName)) return "";
  query.remove_prefix(kName.size());
  return std::string(query.substr(0, query.find('&')));
}

/// The newest jobs, and any older ones that have not ended, without their details.
Result<v1::ListResponse> ListBriefly(Coordinator& coordinator) {
  ARROW_ASSIGN_OR_RAISE(v1::ListResponse list, coordinator.ListCurrent(kNewestJobs));
  for (v1::JobStatus& job : *list.mutable_jobs()) {
    job.clear_transforms();
    job.clear_workers();
  }
  return list;
}

}  // namespace

HttpRoutes CoordinatorRoutes(Coordinator& coordinator) {
  using Query = std::string_view;
  HttpRoutes routes = HealthRoutes([&] { return coordinator.ListWorkers().ok(); });
  routes["/metrics"].answer = [&](Query) {
    Metrics metrics;
    const Status filled = coordinator.FillMetrics(metrics);
    return filled.ok() ? metrics.Response() : Refusal(filled);
  };

  const auto serve = [&](const char* path, std::string_view text, const std::string& type) {
    routes[path].answer = [=](Query) {
      return HttpResponse{200, std::string(text), type + "; charset=utf-8"};
    };
  };
  serve("/", PageHtml(), "text/html");
  serve("/page.css", PageStyle(), "text/css");
  serve("/icon.svg", PageIcon(), "image/svg+xml");
  serve("/page.js", PageScript(), "text/javascript");
  serve("/graph.js", PageGraphScript(), "text/javascript");
  serve("/view.js", PageViewScript(), "text/javascript");

  routes["/api/jobs"].answer = [&](Query) { return Json(ListBriefly(coordinator)); };
  routes["/api/workers"].answer = [&](Query) { return Json(coordinator.ListWorkers()); };
  routes["/api/job"].answer = [&](Query query) { return Json(coordinator.Get(JobIn(query))); };
  routes["/api/cancel"] = {
      .answer = [&](Query query) { return Json(coordinator.Cancel(JobIn(query))); }, .acts = true};
  return routes;
}

}  // namespace tenon
