#pragma once

#include <string>
#include <vector>

#include "tenon/v1/matches.pb.h"

namespace tenon {

/// Such as "97.5% of left and 40% of right matched"; empty if no row was checked.
std::string DescribeMatchRates(const v1::MatchReport& match);

/// A line for each thing that may explain a surprising result.
std::vector<std::string> DescribeMatchDetails(const v1::MatchReport& match);

}  // namespace tenon
