#pragma once

#include <string>

#include "cli/options.h"
#include "runtime/base/status.h"
#include "tenon/v1/jobs.pb.h"

namespace tenon {

/// Reads, resolves and checks a pipeline file, with the flags that adjust it. Errors are Invalid.
Result<v1::Pipeline> LoadPipeline(const Options::Pipeline& options);

/// Give the resolved pipelines of `tenon join` and `tenon diff`.
Result<v1::Pipeline> JoinPipeline(const Options::OneLiner& options);
Result<v1::Pipeline> DiffPipeline(const Options::OneLiner& options);

Result<v1::Tuning> TuningFrom(const Options::Tuning& options);

}  // namespace tenon
