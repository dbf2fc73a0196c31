#pragma once

#include <string>

#include "cli/options.h"
#include "runtime/base/status.h"
#include "runtime/hop/settings.h"
#include "runtime/memory/resources.h"
#include "runtime/operator/findings.h"
#include "tenon/v1/jobs.pb.h"

namespace tenon {

/// Whether the passwords of a Hop project are kept, or become secrets.
enum class Passwords { kKept, kHidden };

/// Gives the text of a file, or of standard input for "-".
Result<std::string> ReadPipelineFile(const std::string& path);

/// Gives what the flags say of a Hop file.
Result<hop::Settings> HopSettingsFrom(const Options::Pipeline& options);

/// Reads, resolves and checks a pipeline file, with the flags that adjust it. Errors are Invalid,
/// but for a database that a Hop pipeline needs and cannot reach. With `findings`, it fails only
/// if it cannot go on.
Result<v1::Pipeline> LoadPipeline(const Options& all, Passwords passwords = Passwords::kKept,
                                  Findings* findings = nullptr);

/// Give the resolved pipelines of `tenon head`, `join` and `diff`. The first only reads "input".
Result<v1::Pipeline> HeadPipeline(const Options& options);
Result<v1::Pipeline> JoinPipeline(const Options::OneLiner& options);
Result<v1::Pipeline> DiffPipeline(const Options::OneLiner& options);

/// Declares the types of --type-of in each of a pipeline's files that has the column.
Status DeclareTypes(const std::vector<std::string>& types, const Limits& limits,
                    v1::Pipeline& pipeline);

/// Gives the request for a resolved pipeline, with the flags that every command shares.
Result<v1::SubmitRequest> RequestFrom(v1::Pipeline pipeline, const Options& options);

Result<v1::Tuning> TuningFrom(const Options::Tuning& options);

}  // namespace tenon
