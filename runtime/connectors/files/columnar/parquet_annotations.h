#pragma once

#include <parquet/schema.h>

#include <memory>

#include "runtime/batch/batch.h"

namespace tenon {

/// Arrow drops some of Parquet's logical types. An ENUM is read as text, and the others, such as
/// GEOMETRY, INTERVAL and a TIME in UTC, as an AnnotatedType, which is written back as it was.

/// Gives the type of a field whose leaves start at `leaf`. Its layout is that of `type`.
TypePtr WithAnnotations(const TypePtr& type, const parquet::SchemaDescriptor& file, int leaf);

/// Gives the type that the library is to write.
TypePtr WithoutAnnotations(const TypePtr& type);

/// Puts the annotations of `columns` into the library's description of them. It may throw.
std::shared_ptr<parquet::SchemaDescriptor> Annotate(const parquet::SchemaDescriptor& plain,
                                                    const arrow::Schema& columns);

}  // namespace tenon
