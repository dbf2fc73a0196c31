#include "cli/client/hop_file.h"

#include <utility>

#include "cli/client/job_rows.h"
#include "cli/process/local_cluster.h"
#include "runtime/base/names.h"
#include "runtime/base/scratch_folder.h"
#include "runtime/hop/project.h"
#include "runtime/pipeline/load.h"
#include "runtime/plan/catalogue.h"

namespace tenon {
namespace {

Result<SchemaPtr> Describe(const v1::Pipeline& pipeline, const std::string& output,
                           const Limits& limits, const v1::Upload& upload) {
  Resources resources(limits);
  LocalJob job{.resources = resources, .id = "import", .labels_errors = false};
  *job.plan.mutable_pipeline() = pipeline;
  *job.plan.mutable_upload() = upload;
  ARROW_ASSIGN_OR_RAISE(const auto plan, job.DiscoverAndBind());
  for (const Node& node : plan->nodes) {
    const Traits& traits = node.traits();
    if (output == node.name && traits.output) return traits.output;
    if (output == node.name + ".rejected" && traits.rejected) return traits.rejected;
  }
  return Status::Invalid(Quote(output), " gives no rows");
}

/// A dry run still writes what is captured.
Result<std::vector<hop::Lines>> Rehearse(Limits limits, v1::Pipeline excerpt,
                                         const std::vector<std::string>& outputs) {
  limits.depot = nullptr;
  ARROW_ASSIGN_OR_RAISE(const auto folder, ScratchFolder::Make(limits.spill_dir));
  limits.allowed.AlsoAllow(folder->path());
  LocalCluster cluster;
  ARROW_RETURN_NOT_OK(cluster.Start(limits));
  return RunForRows(std::move(excerpt), outputs, folder->path(), [&](v1::Pipeline pipeline) {
    v1::SubmitRequest request = RequestFor(std::move(pipeline));
    request.set_dry_run(true);
    ARROW_ASSIGN_OR_RAISE(v1::JobStatus job, cluster.jobs().Submit(request));
    ARROW_ASSIGN_OR_RAISE(job, cluster.jobs().Watch(job.job_id(), [](auto&) { return true; }));
    return job.state() == v1::JOB_STATE_SUCCEEDED ? Status::OK() : Status::IOError(job.error());
  });
}

}  // namespace

void CompleteSettings(hop::Settings& settings, const Result<Limits>& limits,
                      const v1::Upload& upload) {
  if (settings.project.empty()) {
    settings.project = hop::Project::Around(settings.access, settings.folder);
  }
  settings.describe = [=](const v1::Pipeline& pipeline, const std::string& output) {
    return limits.ok() ? Describe(pipeline, output, *limits, upload) : limits.status();
  };
  settings.rehearse = [=](v1::Pipeline excerpt, const std::vector<std::string>& outputs) {
    return limits.ok() ? Rehearse(*limits, std::move(excerpt), outputs) : limits.status();
  };
}

Result<hop::Imported> ImportHopFile(std::string_view text, hop::Settings settings,
                                    const Result<Limits>& limits, const v1::Upload& upload) {
  CompleteSettings(settings, limits, upload);
  ARROW_ASSIGN_OR_RAISE(hop::Imported imported, hop::Import(text, settings));
  ARROW_RETURN_NOT_OK(CheckPipeline(imported.pipeline));
  return imported;
}

}  // namespace tenon
