#pragma once

#include <string_view>

#include "runtime/batch/batch.h"

namespace tenon {

enum class OnBadValue { kFail, kNull };

/// Whether Cast knows the way between two types.
bool CanCast(const arrow::DataType& from, const arrow::DataType& to);

/// Converts as PostgreSQL's cast does. An error shows the value.
Result<Column> Cast(const Column& column, const TypePtr& to, OnBadValue on_bad = OnBadValue::kFail);

/// As Cast, for a conversion that no pipeline asked for. It fails rather than round a long integer.
Result<Column> CastToStore(const Column& column, const TypePtr& to);

/// As Cast, for text that is ordered as what it reads as. A blank one gives NULL.
Result<Column> CastToOrder(const Column& column, const TypePtr& to);

/// Gives a one-row column of a type, from the value's text form.
Result<Column> ParseValue(std::string_view text, const TypePtr& type);

}  // namespace tenon
