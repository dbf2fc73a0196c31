#include "runtime/epoch/compatibility.h"

#include <arrow/type.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>

#include "runtime/base/names.h"
#include "runtime/batch/frame.h"
#include "runtime/connectors/files/joint_typing.h"
#include "runtime/connectors/sql/stream_types.h"
#include "runtime/plan/catalogue.h"
#include "runtime/stream/checkpoint_folder.h"
#include "runtime/values/types.h"
#include "tenon/v1/tasks.pb.h"

namespace tenon {
namespace {

uint64_t DigestOf(std::string_view bytes) { return XXH3_64bits(bytes.data(), bytes.size()); }

uint64_t DigestOf(const v1::Transform& spec) {
  return DigestOf(Stripped(spec).SerializeAsString());
}

void Describe(const arrow::Field& field, std::string& columns) {
  // Checkpoints know these two by Arrow's names.
  const TypePtr kept = AnnotationOf(*field.type()).empty() ? field.type() : PlainType(field.type());
  const arrow::DataType& type = *kept;
  const bool own = !type.Equals(*TimeType()) && !type.Equals(*JsonType());
  columns.append(columns.empty() ? "" : ", ")
      .append(field.name() + " " + (own ? TypeName(type) : type.ToString()));
}

v1::Manifest::Shape ShapeOf(const v1::Pipeline& pipeline, const Node& node) {
  v1::Manifest::Shape shape;
  shape.set_options(
      DigestOf(*std::ranges::find(pipeline.transforms(), node.name, &v1::Transform::name)));
  const SchemaPtr& output = node.traits().output;
  std::string& text = *shape.mutable_columns();
  for (int column = 0; output && column + 1 < output->num_fields(); ++column) {
    Describe(*output->field(column), text);
  }
  return shape;
}

/// Takes out the columns that follow the saved ones.
Status DropAddedColumns(const v1::Manifest::Shape& saved, v1::Discovery& discovery) {
  ARROW_ASSIGN_OR_RAISE(const SchemaPtr now, DecodeSchema(discovery.schema()));
  arrow::FieldVector known;
  std::vector<std::string> added;
  std::string columns;
  for (const auto& field : now->fields()) {
    if (columns == saved.columns()) {
      added.push_back(field->name());
      continue;
    }
    known.push_back(field);
    Describe(*field, columns);
  }
  if (added.empty()) return Status::OK();
  discovery.add_warnings("columns that are newer than the checkpoint are left out: " +
                         QuoteAll(added) + "; to take them in, start afresh with 'tenon reset'");
  return EncodeSchema(arrow::Schema(std::move(known))).Value(discovery.mutable_schema());
}

/// Gives inferred columns the types that a checkpoint from before exact values has for them.
Status KeepInexactTypes(const v1::Manifest& manifest, v1::Discovery& discovery) {
  std::string columns;
  for (const auto& [name, shape] : manifest.shapes()) columns.append(", ").append(shape.columns());
  return TypeAsDoubles(discovery, [&](const std::string& name) {
    const auto has = [&](const char* type) {
      return columns.find(", " + name + type) != std::string::npos;
    };
    return has(" string") && !has(" double");
  });
}

}  // namespace

void NoteShapes(const v1::JobPlan& job, const Plan& plan, v1::Manifest& manifest) {
  manifest.set_exact_values(true);
  auto& shapes = *manifest.mutable_shapes();
  for (const Node& node : plan.nodes) {
    if (node.changes) shapes[node.name] = ShapeOf(job.pipeline(), node);
  }
  for (const v1::Transform& spec : job.pipeline().transforms()) {
    const std::optional<LogTraits> log = LogOf(spec);
    if (!log || !log->sampled || !shapes.contains(spec.name())) continue;
    v1::Discovery discovery = job.discoveries().at(spec.name());
    discovery.clear_warnings();
    shapes[spec.name()].set_discovery(discovery.SerializeAsString());
    shapes[spec.name()].set_declared(DigestOf(log->declared));
  }
}

Result<v1::Discovery> DiscoverToFit(const v1::Pipeline& pipeline, const v1::Transform& spec,
                                    bool survey, Context& context) {
  const std::optional<LogTraits> log = LogOf(spec);
  const bool infers = log ? log->finite || log->sampled
                          : spec.has_read_file() || spec.has_rows() || spec.has_read_http();
  if (!IsStreaming(pipeline)) return Discover(spec, survey, context);
  // What is wrong with a checkpoint is reported when the job opens it.
  const auto manifest =
      CheckpointFolder(pipeline, context.job).ReadManifest().ValueOr(std::nullopt);
  auto discover = [&]() -> Result<v1::Discovery> {
    ARROW_ASSIGN_OR_RAISE(v1::Discovery found, Discover(spec, survey, context));
    const bool follows_table = log && !infers;
    const bool inexact = manifest && !manifest->exact_values() && manifest->epoch() > 0;
    // A log's detail starts with its id.
    const std::string id = found.detail().substr(0, log ? found.detail().find('\0') + 1 : 0);
    found.mutable_detail()->erase(0, id.size());
    if (infers && inexact) ARROW_RETURN_NOT_OK(KeepInexactTypes(*manifest, found));
    if (found.has_table_use() || follows_table) {
      ARROW_RETURN_NOT_OK(sql::TypeForStream(inexact, *found.mutable_detail()));
    }
    found.mutable_detail()->insert(0, id);
    return found;
  };
  if (!log || log->finite || !manifest || !manifest->shapes().contains(spec.name()))
    return discover();
  const v1::Manifest::Shape& saved = manifest->shapes().at(spec.name());
  v1::Discovery discovery;
  if (log->sampled) {
    const bool same =
        saved.options() == DigestOf(spec) && saved.declared() == DigestOf(log->declared);
    return same && discovery.ParseFromString(saved.discovery()) ? discovery : discover();
  }
  ARROW_ASSIGN_OR_RAISE(discovery, discover());
  if (manifest->epoch() > 0) ARROW_RETURN_NOT_OK(DropAddedColumns(saved, discovery));
  return discovery;
}

Mismatch FindMismatch(const v1::Pipeline& pipeline, const Plan& plan,
                      const v1::Manifest& manifest) {
  Mismatch mismatch;
  for (const auto& [name, shape] : manifest.shapes()) {
    const auto node = std::ranges::find(plan.nodes, name, &Node::name);
    if (node == plan.nodes.end() || !node->changes) return {Quote(name) + " is gone"};
  }
  for (int i = 0; i < std::ssize(plan.nodes); ++i) {
    const Node& node = plan.nodes[i];
    if (!node.changes) continue;
    const auto saved = manifest.shapes().find(node.name);
    if (saved == manifest.shapes().end()) return {Quote(node.name) + " is new"};
    const v1::Manifest::Shape now = ShapeOf(pipeline, node);
    if (now.options() != saved->second.options()) {
      return {"the options of " + Quote(node.name) + " have changed"};
    }
    if (mismatch.what.empty() && now.columns() != saved->second.columns()) {
      mismatch = {"the columns of " + Quote(node.name) + " were (" + saved->second.columns() +
                      ") and are now (" + now.columns() + ")",
                  i};
    }
  }
  return mismatch;
}

}  // namespace tenon
