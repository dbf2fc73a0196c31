#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "runtime/hop/blocker.h"
#include "runtime/hop/scope.h"
#include "runtime/hop/step.h"
#include "tenon/v1/pipeline.pb.h"

namespace tenon::hop {

struct Imported {
  /// Resolved, as ResolvePipeline gives one.
  v1::Pipeline pipeline;
  std::vector<std::string> warnings;
};

/// Translates the text of an .hpl or .ktr file. An error lists every problem, each with its line;
/// it is Invalid unless only a database is to blame.
Result<Imported> Import(std::string_view xml, const Settings& settings);

/// Likewise, for a workflow's pipeline if there is a `handover`.
Result<Imported> Import(const Scope& scope, Handover* handover);

/// Requires Settings::surveys.
std::vector<Blocker> SurveyPipeline(const Scope& scope);

}  // namespace tenon::hop
