#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "tenon/v1/matches.pb.h"

namespace tenon {

/// Puts the samples of a join's or lookup's tasks together, in bounded memory.
class MatchTally {
 public:
  /// Takes in a task that has ended.
  void Add(const v1::MatchSample& sample);

  /// `running` has the counts of tasks that have not, and `port_rows` the rows of each named input.
  v1::MatchReport Report(std::span<const v1::MatchSample* const> running,
                         std::span<const uint64_t> port_rows) const;

 private:
  /// By key.
  using HotKeys = std::map<std::string, v1::MatchReport::HotKey>;

  void AddKeys(const v1::MatchSample::Side& given, int port);

  /// The counts, and the samples but for hot keys.
  v1::MatchSample counts_;
  v1::MatchSample keys_;
  std::vector<HotKeys> hot_keys_;

  /// What follows from `keys_`, once asked for.
  mutable std::optional<std::vector<v1::MatchReport::NearMiss>> near_misses_;
};

}  // namespace tenon
