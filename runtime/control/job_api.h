#pragma once

#include <functional>
#include <string>

#include "runtime/base/status.h"
#include "tenon/v1/jobs.pb.h"

namespace tenon {

/// tenon.v1.Jobs as calls: the coordinator itself, or a gRPC client of one. Thread-safe.
///
/// Invalid means a bad request, KeyError an unknown job, IOError a coordinator out of reach.
class JobApi {
 public:
  virtual ~JobApi() = default;

  virtual Result<v1::JobStatus> Submit(const v1::SubmitRequest& request) = 0;
  virtual Result<v1::JobStatus> Get(const std::string& job_id) = 0;
  virtual Result<v1::JobStatus> Cancel(const std::string& job_id) = 0;
  virtual Result<v1::ListResponse> List(const v1::ListRequest& request) = 0;
  virtual Result<v1::ListWorkersResponse> ListWorkers() = 0;

  /// Calls `seen` now, then about ten times a second and at once when the job ends, until it has
  /// ended or `seen` gives false. Gives the last status.
  virtual Result<v1::JobStatus> Watch(const std::string& job_id,
                                      const std::function<bool(const v1::JobStatus&)>& seen) = 0;
};

inline bool HasEnded(v1::JobState state) {
  return state == v1::JOB_STATE_SUCCEEDED || state == v1::JOB_STATE_FAILED ||
         state == v1::JOB_STATE_CANCELLED;
}

}  // namespace tenon
