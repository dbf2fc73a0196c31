#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "runtime/connectors/files/source.h"

namespace tenon {

/// Opens one of the parts of a source, to be read by a plan.
using OpenPart = std::function<Result<std::unique_ptr<Reader>>(size_t part, const ScanPlan& plan)>;

/// Notes, for each of the `rules` whose numbers are irregular, whether one is spelt in two ways. It
/// reads a surveyed source again if there is such a column. One with very many values is left open.
Status FindTwins(std::vector<ColumnRule>& rules, const v1::ScanDetail& detail, size_t parts,
                 const OpenPart& open);

}  // namespace tenon
