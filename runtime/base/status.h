#pragma once

#include <arrow/result.h>
#include <arrow/status.h>

#include <optional>
#include <string>

namespace tenon {

/// Errors travel as Arrow statuses. A message gives the place, the cause and the fix; the engine
/// puts the transform's name in front. `Invalid` blames the pipeline or its data, `IOError` the
/// world outside, and neither is retried. The kinds below ask the coordinator for something else.
using arrow::Result;
using arrow::Status;

/// A source's sample misled it: survey the source, bind again and start over.
Status NeedsSurvey(std::string message);
bool IsNeedsSurvey(const Status& status);

/// A worker did not deliver stored rows: compute them again.
Status InputLost(std::string worker_id, std::string message);
std::optional<std::string> LostWorker(const Status& status);

/// Something that cannot be redone in part was lost, and nothing is committed: start the job over.
Status StartOver(std::string message);
bool IsStartOver(const Status& status);

/// A server is down or the connection to it broke. A batch job fails. A streaming job that has got
/// past its first discoveries waits, and starts over from its checkpoint.
Status Unreachable(std::string message);
bool IsUnreachable(const Status& status);

/// Puts "context: " before an error's message, keeping its kind.
Status Prefix(const std::string& context, const Status& status);

}  // namespace tenon
