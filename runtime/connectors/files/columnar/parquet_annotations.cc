#include "runtime/connectors/files/columnar/parquet_annotations.h"

#include <arrow/extension_type.h>
#include <arrow/type.h>

#include <deque>
#include <functional>
#include <sstream>
#include <string>

#include "runtime/values/types.h"

namespace tenon {
namespace {

using parquet::LogicalType;
using parquet::schema::GroupNode;
using parquet::schema::NodePtr;
using parquet::schema::PrimitiveNode;
using LogicalPtr = std::shared_ptr<const LogicalType>;

/// Gives a type with each leaf changed, in the order of Parquet's columns.
TypePtr MapLeaves(const TypePtr& type, const std::function<TypePtr(const TypePtr&)>& change) {
  if (type->id() == arrow::Type::EXTENSION) {
    const TypePtr& storage = static_cast<const arrow::ExtensionType&>(*type).storage_type();
    if (storage->num_fields() == 0) return change(type);
    MapLeaves(storage, change);
    return type;
  }
  if (type->num_fields() == 0) return change(type);
  arrow::FieldVector fields;
  for (const auto& field : type->fields()) {
    fields.push_back(field->WithType(MapLeaves(field->type(), change)));
  }
  switch (type->id()) {
    case arrow::Type::STRUCT:
      return arrow::struct_(fields);
    case arrow::Type::LIST:
      return arrow::list(fields[0]);
    case arrow::Type::MAP:
      return std::make_shared<arrow::MapType>(
          fields[0], static_cast<const arrow::MapType&>(*type).keys_sorted());
    default:
      return type;
  }
}

/// A word, a number, and then any text. Empty for a type that Arrow keeps.
std::string Spell(const LogicalType& type) {
  if (type.is_interval()) return "interval 0 ";
  if (type.is_BSON()) return "bson 0 ";
  if (type.is_geometry()) {
    return "geometry 0 " + static_cast<const parquet::GeometryLogicalType&>(type).crs();
  }
  if (type.is_geography()) {
    const auto& geography = static_cast<const parquet::GeographyLogicalType&>(type);
    return "geography " + std::to_string(static_cast<int>(geography.algorithm())) + " " +
           geography.crs();
  }
  const bool zoned =
      type.is_time() && static_cast<const parquet::TimeLogicalType&>(type).is_adjusted_to_utc();
  return zoned ? "utc 0 " : "";
}

/// `plain` is what the library would write.
LogicalPtr Read(const std::string& annotation, const LogicalPtr& plain) {
  std::istringstream text(annotation);
  std::string word;
  int number = 0;
  std::string crs;
  std::getline((text >> word >> number).ignore(1), crs, '\0');
  if (word == "interval") return LogicalType::Interval();
  if (word == "bson") return LogicalType::BSON();
  if (word == "geometry") return LogicalType::Geometry(crs);
  if (word == "geography") {
    return LogicalType::Geography(crs,
                                  static_cast<LogicalType::EdgeInterpolationAlgorithm>(number));
  }
  if (word != "utc" || !plain->is_time()) return plain;
  return LogicalType::Time(true, static_cast<const parquet::TimeLogicalType&>(*plain).time_unit());
}

NodePtr Annotated(const parquet::schema::Node& node, std::deque<std::string>& annotations) {
  if (node.is_group()) {
    const auto& group = static_cast<const GroupNode&>(node);
    parquet::schema::NodeVector fields;
    for (int i = 0; i < group.field_count(); ++i) {
      fields.push_back(Annotated(*group.field(i), annotations));
    }
    const LogicalPtr type = node.logical_type()->is_none() ? nullptr : node.logical_type();
    return GroupNode::Make(node.name(), node.repetition(), fields, type, node.field_id());
  }
  const auto& leaf = static_cast<const PrimitiveNode&>(node);
  const LogicalPtr type = Read(annotations.at(0), leaf.logical_type());
  annotations.pop_front();
  return PrimitiveNode::Make(node.name(), node.repetition(), type, leaf.physical_type(),
                             leaf.type_length(), node.field_id());
}

}  // namespace

TypePtr WithAnnotations(const TypePtr& type, const parquet::SchemaDescriptor& file, int leaf) {
  return MapLeaves(type, [&](const TypePtr& own) {
    if (leaf >= file.num_columns()) return own;
    const LogicalType& logical = *file.Column(leaf++)->logical_type();
    if (logical.is_enum() && own->id() == arrow::Type::BINARY) return arrow::utf8();
    std::string annotation = Spell(logical);
    const bool kept = annotation.empty() || own->id() == arrow::Type::EXTENSION;
    return kept ? own : AnnotatedType(own, std::move(annotation));
  });
}

TypePtr WithoutAnnotations(const TypePtr& type) {
  return MapLeaves(
      type, [](const TypePtr& own) { return AnnotationOf(*own).empty() ? own : PlainType(own); });
}

std::shared_ptr<parquet::SchemaDescriptor> Annotate(const parquet::SchemaDescriptor& plain,
                                                    const arrow::Schema& columns) {
  std::deque<std::string> annotations;
  for (const auto& field : columns.fields()) {
    MapLeaves(field->type(), [&](const TypePtr& own) {
      annotations.push_back(AnnotationOf(*own));
      return own;
    });
  }
  auto annotated = std::make_shared<parquet::SchemaDescriptor>();
  annotated->Init(Annotated(*plain.group_node(), annotations));
  return annotated;
}

}  // namespace tenon
