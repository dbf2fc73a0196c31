#include "runtime/matching/near_misses.h"

#include <algorithm>
#include <map>
#include <set>
#include <string>
#include <unordered_map>

#include "runtime/base/access.h"
#include "runtime/base/names.h"
#include "runtime/matching/spellings.h"

namespace tenon::matching {
namespace {

using Side = v1::MatchSample::Side;

/// Keys that found no partner, each with its other spelling on the other side.
using Twins = std::map<std::string, std::string>;

std::string FoldKey(const Side& side, const std::string& key) {
  std::vector<std::string> values = UnpackKey(key);
  for (int i = 0; i < side.columns_size(); ++i) {
    if (side.columns(i).as_text()) values[i] = Fold(values[i]);
  }
  return PackKey(values);
}

Twins FindTwins(const Side& side, const Side& other, uint32_t other_port) {
  Twins twins;
  std::unordered_multimap<std::string, const std::string*> unexplained;
  for (const v1::MatchSample::Stray& stray : side.strays()) {
    if (stray.other_port() != other_port) continue;
    if (stray.twin().empty()) {
      unexplained.emplace(FoldKey(side, stray.key()), &stray.key());
    } else if (FoldKey(side, stray.key()) == FoldKey(side, stray.twin())) {
      twins.emplace(stray.key(), stray.twin());
    }
  }
  if (unexplained.empty()) return twins;
  std::vector<const std::string*> present;
  const auto compare = [&](const std::string& key) {
    for (auto [stray, end] = unexplained.equal_range(FoldKey(side, key)); stray != end; ++stray) {
      twins.emplace(*stray->second, key);
      if (*stray->second == key) present.push_back(stray->second);
    }
  };
  for (const std::string& key : other.keys()) compare(key);
  for (const v1::MatchSample::Stray& stray : other.strays()) compare(stray.key());
  // A condition kept these from matching, not their spelling.
  for (const std::string* key : present) twins.erase(*key);
  return twins;
}

std::string Show(const Side& side, const std::string& key) {
  const std::vector<std::string> values = UnpackKey(key);
  std::string text;
  for (int i = 0; i < side.columns_size(); ++i) {
    const v1::MatchSample::Column& column = side.columns(i);
    text.append(i == 0 ? "" : ", ").append(column.name()).append(" = ");
    text += column.is_text() ? Quote(values[i]) : values[i];
  }
  return Access::Redact(text);
}

std::string Fix(const Side& side, unsigned differences) {
  bool has_option = false;
  for (const v1::MatchSample::Column& column : side.columns()) {
    has_option |= column.has_ignored();
    differences |= column.ignored();
  }
  return (has_option ? "set "
                     : "spell the input's keys as the table does; or use database_lookup with ") +
         IgnoreOption(differences);
}

}  // namespace

std::vector<v1::MatchReport::NearMiss> FindNearMisses(const v1::MatchSample& sample) {
  std::vector<v1::MatchReport::NearMiss> found;
  for (int a = 0; a < sample.sides_size(); ++a) {
    for (int b = a + 1; b < sample.sides_size(); ++b) {
      const Side& first = sample.sides(a);
      const Side& second = sample.sides(b);
      if (first.columns_size() != second.columns_size()) continue;
      const Twins forward = FindTwins(first, second, b);
      const Twins backward = FindTwins(second, first, a);
      std::set<std::pair<std::string, std::string>> pairs(forward.begin(), forward.end());
      for (const auto& [key, twin] : backward) pairs.emplace(twin, key);
      if (pairs.empty()) continue;

      unsigned in_all = 0;
      for (const auto& [key, twin] : pairs) {
        const std::vector<std::string> own = UnpackKey(key);
        const std::vector<std::string> other = UnpackKey(twin);
        for (size_t i = 0; i < own.size(); ++i) in_all |= Differences(own[i], other[i]);
      }
      const bool backwards = forward.empty();
      const auto& [key, twin] = *(backwards ? backward : forward).begin();
      const Side& side = backwards ? second : first;
      const Side& other = backwards ? first : second;
      v1::MatchReport::NearMiss& miss = found.emplace_back();
      for (std::string& name : NameDifferences(in_all)) miss.add_differences(std::move(name));
      miss.set_side(side.name());
      miss.set_key(Show(side, key));
      miss.set_other_side(other.name());
      miss.set_other_key(Show(other, twin));
      miss.set_sampled_keys(pairs.size());
      miss.set_fix(Fix(first, in_all));
    }
  }
  std::ranges::stable_sort(found, std::greater(), &v1::MatchReport::NearMiss::sampled_keys);
  return found;
}

}  // namespace tenon::matching
