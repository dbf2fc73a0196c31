#pragma once

#include <string>

#include "runtime/hop/step.h"

namespace tenon::hop {

Status TranslateMergeJoin(Step& step);
Status TranslateMultiwayMergeJoin(Step& step);
Status TranslateJoinRows(Step& step);
Status TranslateMergeRows(Step& step);
Status TranslateXmlJoin(Step& step);
Status TranslateStreamLookup(Step& step);
Status TranslateDatabaseJoin(Step& step);
Status TranslateDatabaseLookup(Step& step);
Status TranslateDimensionLookup(Step& step);
Status TranslateCombinationLookup(Step& step);

}  // namespace tenon::hop
