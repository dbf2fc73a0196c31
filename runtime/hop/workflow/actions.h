#pragma once

#include <string>
#include <vector>

#include "runtime/hop/connections.h"
#include "runtime/hop/environment.h"
#include "runtime/hop/scope.h"
#include "runtime/memory/resources.h"

/// What the actions that call no file do. `xml` is the action's.
namespace tenon::hop {

/// Reads the database that <connection> names.
Result<Database> DatabaseOf(const Scope& scope, const Element& xml);

/// These run their statements from this process, and commit each by itself.
Status RunSql(const Scope& scope, const Element& xml, const Limits& limits);
Status TruncateTables(const Scope& scope, const Element& xml, const ResultRows& rows,
                      const Limits& limits);

/// Gives a pipeline whose result is the rows that an Evaluate Table Content adds, if `adds`, or
/// else one row with their count.
Result<Element> EvaluationOf(const Scope& scope, const Element& xml, bool adds);

/// Whether so many rows meet its condition.
bool Satisfies(const Scope& scope, const Element& xml, int64_t rows);

/// `set` takes a name, a value and a number of levels, and must change what `scope` sees.
Status SetVariables(const Scope& scope, const Element& xml,
                    const std::function<void(const std::string&, const std::string&, int)>& set);

}  // namespace tenon::hop
