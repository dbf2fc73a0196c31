#pragma once

#include <string>
#include <string_view>

#include "runtime/batch/batch.h"

namespace tenon {

/// Gives the type that a pipeline names. `timestamp` is in microseconds; `timestamptz` is that in
/// UTC; `date` is date32; `decimal(p,s)` is decimal128; `string` and `binary` have 32-bit offsets.
Result<TypePtr> ParseType(std::string_view name);

/// Gives a type's name as a pipeline would write it, or else Arrow's.
std::string TypeName(const arrow::DataType& type);

/// Gives the type that the engine carries for one that a file has: dictionaries decoded, large and
/// view strings and binaries made plain, decimal32 and decimal64 widened. Arrow's null type stands
/// for a column with no values at all.
TypePtr CarriedType(const TypePtr& type);

}  // namespace tenon
