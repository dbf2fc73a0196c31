#pragma once

#include <prometheus/metric_family.h>

#include <string>
#include <vector>

#include "net/http.h"

namespace tenon {

/// One answer to Prometheus, filled in when it asks. Each name gets the prefix tenon_.
class Metrics {
 public:
  using Labels = std::vector<prometheus::ClientMetric::Label>;

  /// Starts with what every process has.
  Metrics();

  void Gauge(const std::string& name, const char* help, double value, Labels labels = {});
  void Counter(const std::string& name, const char* help, double value, Labels labels = {});
  void Add(const std::string& name, const char* help, prometheus::MetricType type,
           prometheus::ClientMetric metric);

  HttpResponse Response() const;

 private:
  std::vector<prometheus::MetricFamily> families_;
};

}  // namespace tenon
