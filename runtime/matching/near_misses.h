#pragma once

#include <vector>

#include "tenon/v1/matches.pb.h"

namespace tenon::matching {

/// Compares each side's strays with their twins, or else with the other side's keys. Gives an entry
/// for each two sides that spell keys differently, whose fix mends all that was seen.
std::vector<v1::MatchReport::NearMiss> FindNearMisses(const v1::MatchSample& sample);

}  // namespace tenon::matching
