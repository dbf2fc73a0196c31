#pragma once

#include <memory>
#include <string>

#include "net/address.h"
#include "runtime/control/job_api.h"

namespace tenon {

/// Gives a gRPC client of the coordinator at `address`, or an IOError within a few seconds. No call
/// waits long on a coordinator that is down or frozen, and a later call reconnects.
Result<std::unique_ptr<JobApi>> ConnectToJobs(const std::string& address, const NetOptions& net);

}  // namespace tenon
