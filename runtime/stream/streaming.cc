#include "runtime/stream/streaming.h"

#include <arrow/type.h>

#include <algorithm>
#include <utility>

#include "runtime/connectors/changes/read_changes.h"
#include "runtime/plan/catalogue.h"
#include "runtime/stream/change_operator.h"
#include "runtime/stream/checkpoint_folder.h"
#include "runtime/stream/row_by_row.h"
#include "runtime/stream/topology.h"
#include "tenon/v1/tasks.pb.h"

namespace tenon {
namespace {

using Spec = v1::Transform;

constexpr uint64_t kCacheLifeMs = 60'000;

v1::LookupCache* CacheOf(Spec& spec) {
  if (spec.has_database_lookup()) return spec.mutable_database_lookup()->mutable_cache();
  if (spec.has_dimension_lookup()) return spec.mutable_dimension_lookup()->mutable_cache();
  if (spec.has_combination_lookup()) return spec.mutable_combination_lookup()->mutable_cache();
  return nullptr;
}

Status CheckSink(const v1::JobPlan& job, const Node& node) {
  const ChangeSink* sink = AsSink(node);
  if (sink == nullptr) {
    return Status::Invalid("a pipeline with read_changes writes only changes, since it may start ",
                           "many times; move this transform to a pipeline of its own");
  }
  const bool ends = std::ranges::none_of(job.pipeline().transforms(), [](const Spec& spec) {
    return spec.has_read_changes() && spec.read_changes().path().empty();
  });
  if (!sink->at_end() || ends || job.until_caught_up()) return Status::OK();
  return Status::Invalid("one file is written when the job ends, and this job does not; end the ",
                         "path with / for a folder of parts, or run it with --until-caught-up");
}

}  // namespace

bool IsStreaming(const v1::Pipeline& pipeline) {
  return std::ranges::any_of(pipeline.transforms(), &Spec::has_read_changes);
}

Spec WithStreamingDefaults(Spec spec) {
  v1::LookupCache* cache = CacheOf(spec);
  if (cache != nullptr && !cache->has_ttl_ms()) cache->set_ttl_ms(kCacheLifeMs);
  return spec;
}

Status CheckTakesChanges(const Spec& spec, size_t port, const std::string& option) {
  switch (spec.type_case()) {
    case Spec::kDimensionLookup:
    case Spec::kCombinationLookup:
      if (!spec.dimension_lookup().update() && !spec.combination_lookup().update()) break;
      return Status::Invalid("a lookup on a change stream cannot write its table; drop 'update'");
    case Spec::kStreamLookup:
      if (port == 0) break;
      return Status::Invalid("'", option,
                             "' is a change stream, which never ends; use change_join");
    case Spec::kChangeJoin:
    case Spec::kSelect:
    case Spec::kCompute:
    case Spec::kFilter:
    case Spec::kDatabaseLookup:
    case Spec::kWriteFile:
    case Spec::kWriteSql:
    case Spec::kWriteKafka:
      break;
    default:
      return Status::Invalid("'", option, "' is a change stream, which ", TypeName(spec),
                             " cannot take; change_join, select, compute, filter, the read-only ",
                             "lookups and the sinks can");
  }
  return Status::OK();
}

Status JoinStream(const v1::JobPlan& job, const Spec& spec, Node& node) {
  if (const ChangeSource* source = AsSource(node)) {
    if (!source->table().columns->GetAllFieldIndices(kOpColumn).empty()) {
      return Status::Invalid("the table has a column called __op, which changes add; rename it");
    }
    node.changes = true;
    node.primary_key = source->table().primary_key;
    return Status::OK();
  }
  node.changes = !node.inputs.empty() && node.inputs.front().changes;
  if (node.op->traits().writes || !node.op->traits().output) return CheckSink(job, node);
  if (!node.changes) return Status::OK();
  if (!spec.has_change_join()) {
    const Node::Port& port = node.inputs.front();
    const Input input{port.schema, port.ordered, port.changes, port.primary_key};
    ARROW_ASSIGN_OR_RAISE(node.op, RunOnChanges(spec, std::move(node.op), input));
  }
  node.primary_key = static_cast<const ChangeOperator&>(*node.op).primary_key();
  return Status::OK();
}

Status EndStream(const v1::Pipeline& pipeline, Context& context) {
  const CheckpointFolder folder(pipeline, context.job);
  return folder.temporary() ? folder.Remove() : Status::OK();
}

// The checkpoint goes first, which stops any job that still uses it.
Result<std::string> ResetStream(const v1::Pipeline& pipeline, Context& context) {
  if (!IsStreaming(pipeline)) {
    return Status::Invalid("the pipeline has no read_changes, and so nothing to reset");
  }
  const CheckpointFolder folder(pipeline, context.job);
  if (folder.temporary()) return "";
  ARROW_RETURN_NOT_OK(folder.Remove());
  for (const Spec& spec : pipeline.transforms()) {
    if (!spec.has_read_changes()) continue;
    ARROW_RETURN_NOT_OK(
        Prefix(Label(pipeline, spec), ResetLog(spec.read_changes(), folder.Digest(), context)));
  }
  return folder.path();
}

}  // namespace tenon
