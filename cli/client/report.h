#pragma once

#include <string>

#include "runtime/base/status.h"
#include "runtime/control/json.h"
#include "tenon/v1/jobs.pb.h"

namespace tenon {

/// Fails with Invalid if a report could not be written there. An empty path is for no report.
Status CheckReportPath(const std::string& path);
Status WriteReport(const std::string& path, const v1::JobStatus& job);

/// Such as "running".
std::string StateName(v1::JobState state);

/// A few lines on a job that succeeded: what it wrote, and what was left over or out.
std::string Summarize(const v1::JobStatus& job);

/// A table of where the time went, and of what was read and skipped.
std::string DescribeProfile(const v1::JobStatus& job);

/// Tables for people.
std::string DescribeJob(const v1::JobStatus& job);
std::string DescribeJobs(const v1::ListResponse& jobs);
std::string DescribeWorkers(const v1::ListWorkersResponse& workers);

}  // namespace tenon
