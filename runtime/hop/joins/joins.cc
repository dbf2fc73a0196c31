#include "runtime/hop/joins/joins.h"

namespace tenon::hop {

std::vector<Translator> JoinTranslators() {
  constexpr bool kRowByRow = true;
  return {
      {"MergeJoin", TranslateMergeJoin, Order::kPasses},
      {"MultiwayMergeJoin", TranslateMultiwayMergeJoin, Order::kPasses},
      {"JoinRows", TranslateJoinRows, Order::kPasses},
      {"MergeRows", TranslateMergeRows, Order::kShows},
      {"XMLJoin", TranslateXmlJoin, Order::kShows},
      {"StreamLookup", TranslateStreamLookup, Order::kPasses, kRowByRow, "from"},
      {"DBJoin", TranslateDatabaseJoin, Order::kPasses, kRowByRow},
      {"DBLookup", TranslateDatabaseLookup, Order::kPasses, kRowByRow},
      {"DimensionLookup", TranslateDimensionLookup, Order::kShows, kRowByRow},
      {"CombinationLookup", TranslateCombinationLookup, Order::kShows, kRowByRow},
  };
}

}  // namespace tenon::hop
