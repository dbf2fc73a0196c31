#pragma once

#include <functional>
#include <span>
#include <vector>

#include "runtime/stream/flow.h"

namespace tenon {

/// Applies a function to each batch.
ChangeStream Mapped(Flow& flow, const ChangeStream& changes,
                    std::function<Result<Batch>(Batch)> map);

/// Leaves only inserts and updates, so that a row stays until its id has another.
ChangeStream WithoutDeletes(Flow& flow, const ChangeStream& changes);

/// Gives the union of streams, whose rows stay apart. Each has the union's columns, of `types`,
/// where its layout says, or as they are if that is empty.
ChangeStream United(Flow& flow, std::vector<ChangeStream> members,
                    std::span<const std::vector<int>> layouts, const RowTypes& types);

/// What the ids of a member's rows start with in a union.
std::string MemberPrefix(size_t member);

/// Ends a stream in a sink, whose input it is. Rows that were `united` may share a primary key.
/// If the sink `rejects`, it is given their positions.
void Deliver(Flow& flow, const ChangeSink& sink, const SchemaPtr& schema,
             const std::vector<int>& primary_key, bool united, bool rejects);

/// Adds the sink's rejected output, and makes changes for that of what it has refused.
void AddRefusals(Flow& flow, RowTypes types);
Result<Batch> RefusedChanges(const ChangeSink& sink, Batch refused, int64_t first_number);

}  // namespace tenon
