#include "net/metrics.h"

#include <prometheus/text_serializer.h>
#include <unistd.h>

#include <algorithm>
#include <ctime>
#include <fstream>
#include <utility>

namespace tenon {

Metrics::Metrics() {
  double pages = 0;
  double resident_pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> resident_pages;
  Gauge("resident_memory_bytes", "The memory that the process has now.",
        resident_pages * static_cast<double>(sysconf(_SC_PAGESIZE)));
  Counter("cpu_seconds_total", "The processor time that the process has used.",
          static_cast<double>(std::clock()) / CLOCKS_PER_SEC);
}

void Metrics::Gauge(const std::string& name, const char* help, double value, Labels labels) {
  Add(name, help, prometheus::MetricType::Gauge, {.label = std::move(labels), .gauge = {value}});
}

void Metrics::Counter(const std::string& name, const char* help, double value, Labels labels) {
  Add(name, help, prometheus::MetricType::Counter,
      {.label = std::move(labels), .counter = {value}});
}

void Metrics::Add(const std::string& name, const char* help, prometheus::MetricType type,
                  prometheus::ClientMetric metric) {
  const std::string full = "tenon_" + name;
  auto family = std::ranges::find(families_, full, &prometheus::MetricFamily::name);
  if (family == families_.end()) family = families_.insert(family, {full, help, type});
  family->metric.push_back(std::move(metric));
}

HttpResponse Metrics::Response() const {
  return {200, prometheus::TextSerializer().Serialize(families_),
          "text/plain; version=0.0.4; charset=utf-8"};
}

}  // namespace tenon
