#pragma once

#include <aws/s3/S3Client.h>

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "runtime/base/status.h"

namespace tenon::s3 {

/// The version of an object that a write expects to replace: any, an ETag, or empty for none.
using Expected = std::optional<std::string>;

/// An s3:// URL, and the client for its bucket.
struct Object {
  /// Starts the client when it is first used, and stops it when the process exits. A `patient` one
  /// waits long for an answer, as a copy needs.
  static Result<Object> At(const std::string& url, bool patient = false);

  template <class Request>
  Request Make() const {
    Request request;
    request.SetBucket(bucket);
    request.SetKey(key);
    return request;
  }

  template <class Request>
  Request Make(const Expected& expected) const {
    Request request = Make<Request>();
    if (expected) expected->empty() ? request.SetIfNoneMatch("*") : request.SetIfMatch(*expected);
    return request;
  }

  /// Says what failed, and what to check. A condition that did not hold is a conflict.
  Status Explain(const char* action, const Aws::S3::S3Error& error) const;

  template <class Outcome>
  Status Check(const char* action, const Outcome& outcome) const {
    return outcome.IsSuccess() ? Status::OK() : Explain(action, outcome.GetError());
  }

  std::string url;
  std::string bucket;
  std::string key;
  std::shared_ptr<Aws::S3::S3Client> client;
};

template <class Outcome>
bool IsAbsent(const Outcome& outcome) {
  return !outcome.IsSuccess() &&
         outcome.GetError().GetResponseCode() == Aws::Http::HttpResponseCode::NOT_FOUND;
}

}  // namespace tenon::s3
