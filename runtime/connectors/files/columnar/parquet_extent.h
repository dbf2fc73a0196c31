#pragma once

#include "runtime/values/extent.h"

namespace parquet {
class ColumnChunkMetaData;
}

namespace tenon {

/// What a chunk's statistics say of its values, which are read as `type`. May throw.
Extent ExtentOf(const parquet::ColumnChunkMetaData& chunk, const TypePtr& type);

}  // namespace tenon
