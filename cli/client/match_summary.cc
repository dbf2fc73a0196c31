#include "cli/client/match_summary.h"

#include <algorithm>
#include <cmath>

#include "cli/process/console.h"

namespace tenon {
namespace {

using Side = v1::MatchReport::Side;

constexpr int kKeysShown = 3;

/// A key is worth a line if it has this many rows and this share of its input's.
constexpr uint64_t kHotRows = 1000;
constexpr double kHotShare = 0.2;

std::string Tenths(uint64_t tenths) {
  return Count(tenths / 10, "") + (tenths % 10 == 0 ? "" : "." + std::to_string(tenths % 10));
}

/// Only all rows make 100%, and only none make 0%.
std::string Percent(const Side& side) {
  const uint64_t matched = side.checked_rows() - side.unmatched_rows();
  const uint64_t tenths = matched * 1000 / side.checked_rows();
  return tenths == 0 && matched > 0 ? "under 0.1%" : Tenths(tenths) + "%";
}

template <class Texts>
std::string List(const Texts& texts, int most, const char* separator, const char* last) {
  const int count = std::min<int>(texts.size(), most);
  std::string list;
  for (int i = 0; i < count; ++i)
    list += (i == 0 ? "" : i + 1 < count ? separator : last) + texts[i];
  return list;
}

}  // namespace

std::string DescribeMatchRates(const v1::MatchReport& match) {
  std::vector<std::string> rates;
  for (const Side& side : match.sides()) {
    if (side.checked_rows() > 0) rates.push_back(Percent(side) + " of " + side.name());
  }
  if (rates.empty()) return "";
  return List(rates, match.sides_size(), ", ", " and ") +
         (match.partial() ? " matched (of the rows that were not skipped early)" : " matched");
}

std::vector<std::string> DescribeMatchDetails(const v1::MatchReport& match) {
  std::vector<std::string> lines;
  for (const Side& side : match.sides()) {
    if (side.unmatched_keys().empty()) continue;
    lines.push_back("unmatched in " + side.name() + ", such as " +
                    List(side.unmatched_keys(), kKeysShown, "; ", "; "));
  }
  for (const v1::MatchReport::NearMiss& miss : match.near_misses()) {
    lines.push_back(Count(miss.sampled_keys(), "sampled key") + " would match but for " +
                    List(miss.differences(), miss.differences_size(), ", ", " or ") + ", such as " +
                    miss.key() + " in " + miss.side() + " and " + miss.other_key() + " in " +
                    miss.other_side());
    lines.push_back("to match them, " + miss.fix());
  }
  if (match.has_explosion()) {
    const v1::MatchReport::Explosion& explosion = match.explosion();
    lines.push_back("rows multiplied " + Tenths(std::ceil(explosion.factor() * 10)) +
                    " times, to " + Count(explosion.matches(), "") + " matches; " +
                    explosion.fix());
  }
  for (const Side& side : match.sides()) {
    if (side.hot_keys().empty()) continue;
    const v1::MatchReport::HotKey& key = side.hot_keys(0);
    const bool skews = key.rows() >= kHotRows && key.rows() >= kHotShare * side.checked_rows();
    if (!skews && !match.has_explosion()) continue;
    lines.push_back("the hottest key in " + side.name() + " is " + key.key() + ", with " +
                    (key.estimated() ? "about " : "") + Count(key.rows(), "row"));
  }
  return lines;
}

}  // namespace tenon
