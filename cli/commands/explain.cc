#include <algorithm>
#include <csignal>
#include <utility>

#include "cli/client/request.h"
#include "cli/commands/commands.h"
#include "cli/commands/explanation.h"
#include "cli/process/console.h"
#include "cli/process/limits.h"
#include "cli/process/streams.h"
#include "runtime/base/parallel.h"
#include "runtime/control/surveys.h"
#include "runtime/plan/catalogue.h"

namespace tenon {
namespace {

/// Discovery mostly waits, on disks and servers, so it may use more threads than there are cores.
constexpr int kDiscoveryThreads = 8;

Status DiscoverAll(Resources& resources, const std::vector<std::string>& surveyed, bool alone,
                   Explanation& explanation) {
  explanation.warnings.clear();
  const v1::Pipeline& pipeline = explanation.job.pipeline();
  const v1::Tuning& tuning = explanation.job.tuning();
  JobContext job{.resources = resources,
                 .access = Access(pipeline.origin().folder(), resources.limits.secrets_dir,
                                  resources.limits.allowed),
                 .id = "explain",
                 .started_at = std::chrono::system_clock::now(),
                 .split_bytes = static_cast<int64_t>(tuning.split_bytes()),
                 .runs_alone = alone,
                 .connections = {pipeline.connections().begin(), pipeline.connections().end()}};
  if (tuning.batch_rows() > 0) job.batch_rows = tuning.batch_rows();
  explanation.job.mutable_started_at()->set_seconds(
      std::chrono::system_clock::to_time_t(job.started_at));

  const std::atomic<bool> cancelled = false;
  std::vector<Result<v1::Discovery>> found(pipeline.transforms_size());
  ARROW_RETURN_NOT_OK(ParallelFor(pipeline.transforms_size(), kDiscoveryThreads, [&](int i) {
    const v1::Transform& transform = pipeline.transforms(i);
    Context context{.job = job, .cancelled = cancelled, .attempt = std::to_string(i)};
    const bool survey = std::ranges::count(surveyed, transform.name()) > 0;
    if (NeedsDiscovery(transform)) found[i] = Discover(pipeline, transform, survey, context);
    return Status::OK();
  }));
  for (int i = 0; i < pipeline.transforms_size(); ++i) {
    const v1::Transform& transform = pipeline.transforms(i);
    if (!NeedsDiscovery(transform)) continue;
    const std::string label = Label(pipeline, transform);
    ARROW_RETURN_NOT_OK(Prefix(label, found[i].status()));
    for (const std::string& warning : found[i]->warnings()) {
      explanation.warnings.emplace_back(label).append(": ").append(warning);
    }
    (*explanation.job.mutable_discoveries())[transform.name()] = *std::move(found[i]);
  }
  return Status::OK();
}

Result<Explanation> Explain(v1::Pipeline pipeline, const Options& options, const Limits& limits,
                            Streams& streams) {
  Explanation explanation;
  ARROW_ASSIGN_OR_RAISE(*explanation.job.mutable_tuning(), TuningFrom(options.tuning));
  explanation.job.set_until_caught_up(options.pipeline.until_caught_up);
  ARROW_RETURN_NOT_OK(streams.Attach(pipeline));
  *explanation.job.mutable_pipeline() = std::move(pipeline);
  Resources resources(limits);
  Result<std::shared_ptr<const Plan>> plan;
  for (std::vector<std::string> surveyed; !plan.ok();) {
    ARROW_RETURN_NOT_OK(DiscoverAll(resources, surveyed, options.workers == 0, explanation));
    plan = Plan::Bind(explanation.job);
    const size_t before = surveyed.size();
    for (std::string& name : SourcesInDoubt(explanation.job, plan.status())) {
      if (std::ranges::count(surveyed, name) == 0) surveyed.push_back(std::move(name));
    }
    if (!plan.ok() && surveyed.size() == before) return Status::Invalid(plan.status().message());
  }
  explanation.plan = *plan;
  for (const std::string& warning : (*plan)->warnings) explanation.warnings.push_back(warning);

  const int workers = std::max(options.workers, 1);
  Planner planner(*plan, explanation.job);
  explanation.stages =
      planner.Forecast({.workers = workers,
                        .threads = workers * limits.threads,
                        .worker_budget = resources.memory.limit(),
                        .thread_budget = resources.memory.limit() / limits.threads});
  for (size_t node = 0; node < (*plan)->nodes.size(); ++node) {
    explanation.strategies.push_back(planner.strategy(static_cast<int>(node)));
  }
  return explanation;
}

/// With no `format`, it says only that all is well.
Exit Inspect(const Options& options, const std::string& format) {
  Result<Limits> limits = LimitsFrom(options.process, std::max(options.workers, 1));
  if (!limits.ok()) return Fail(limits.status());
  Result<v1::Pipeline> pipeline = LoadPipeline(options);
  if (!pipeline.ok()) return Fail(pipeline.status());
  TuneProcess(*limits);
  CatchSignals({SIGINT, SIGTERM, SIGHUP});
  Streams streams(*limits);
  const Result<Explanation> explanation = Explain(*std::move(pipeline), options, *limits, streams);
  streams.Remove();
  if (!explanation.ok()) {
    const Status& error = explanation.status();
    return Leave(Fail(error.WithMessage(streams.Rename(error.message()))));
  }
  for (const std::string& warning : explanation->warnings)
    Say("warning: " + streams.Rename(warning));
  if (format.empty()) {
    Say(options.pipeline.file +
        " is valid: " + Count(explanation->plan->nodes.size(), "transform") + " in " +
        Count(explanation->stages.size(), "stage"));
    return Leave(Exit::kDone);
  }
  const auto spell = format == "json"  ? ExplainAsJson
                     : format == "dot" ? ExplainAsDot
                                       : ExplainAsText;
  return Leave(Print(streams.Rename(spell(*explanation))));
}

}  // namespace

Exit CheckCommand(const Options& options) { return Inspect(options, options.format); }

Exit ExplainCommand(const Options& options) {
  return Inspect(options, options.format.empty() ? "text" : options.format);
}

}  // namespace tenon
