#include "runtime/matching/match_tally.h"

#include <algorithm>

#include "runtime/matching/near_misses.h"

namespace tenon {
namespace {

using HotKey = v1::MatchReport::HotKey;
using Side = v1::MatchSample::Side;

constexpr int kKeysShown = 5;
constexpr size_t kHotKeysKept = 64;
constexpr int kKeysKept = 4096;
constexpr int kStraysKept = 512;

/// A query is meant to give several rows for one, so only this many are an explosion.
constexpr double kRowsOfAQuery = 10;

void AddCounts(const v1::MatchSample& sample, v1::MatchSample& totals) {
  totals.set_matches(totals.matches() + sample.matches());
  while (totals.sides_size() < sample.sides_size()) totals.add_sides();
  for (int port = 0; port < sample.sides_size(); ++port) {
    const Side& given = sample.sides(port);
    Side& total = *totals.mutable_sides(port);
    if (total.name().empty()) total.set_name(given.name());
    total.set_checked_rows(total.checked_rows() + given.checked_rows());
    total.set_unmatched_rows(total.unmatched_rows() + given.unmatched_rows());
    total.set_partial(total.partial() || given.partial());
  }
}

std::vector<HotKey> Hottest(const std::map<std::string, HotKey>& keys, size_t count) {
  std::vector<HotKey> sorted;
  sorted.reserve(keys.size());
  for (const auto& [name, key] : keys) sorted.push_back(key);
  std::ranges::stable_sort(sorted, std::greater(), &HotKey::rows);
  sorted.resize(std::min(count, sorted.size()));
  return sorted;
}

bool IsComplete(const Side& side) { return side.checked_rows() > 0 && !side.partial(); }

void NoteExplosion(const v1::MatchSample& counts, std::span<const uint64_t> port_rows,
                   v1::MatchReport& report) {
  uint64_t most = 1;
  for (int port = 0; port < std::ssize(port_rows); ++port) {
    const bool known = port < counts.sides_size() && IsComplete(counts.sides(port));
    most = std::max(most,
                    known ? counts.sides(port).checked_rows() - counts.sides(port).unmatched_rows()
                          : port_rows[port]);
  }
  const double factor = static_cast<double>(counts.matches()) / static_cast<double>(most);
  const bool queries = port_rows.size() == 1;
  if (queries ? factor < kRowsOfAQuery : factor <= 1) return;
  v1::MatchReport::Explosion& explosion = *report.mutable_explosion();
  explosion.set_matches(counts.matches());
  explosion.set_factor(factor);
  explosion.set_fix(queries ? "if that is not meant, narrow the query or set 'limit'"
                            : "if that is not meant, add a key column or deduplicate an input");
}

}  // namespace

void MatchTally::Add(const v1::MatchSample& sample) {
  AddCounts(sample, counts_);
  hot_keys_.resize(counts_.sides_size());
  while (keys_.sides_size() < counts_.sides_size()) keys_.add_sides();
  for (int port = 0; port < sample.sides_size(); ++port) {
    const Side& given = sample.sides(port);
    AddKeys(given, port);
    HotKeys& hot = hot_keys_[port];
    const auto add = [&](const HotKey& key, bool repeated_by_others) {
      const auto [kept, is_new] = hot.try_emplace(key.key(), key);
      if (is_new) return;
      HotKey& total = kept->second;
      total.set_rows(repeated_by_others ? std::max(total.rows(), key.rows())
                                        : total.rows() + key.rows());
      // Tasks in which it was rare have left it out.
      total.set_estimated(total.estimated() || key.estimated() || !repeated_by_others);
    };
    for (const HotKey& key : given.streamed_keys()) add(key, false);
    for (const HotKey& key : given.held_keys()) add(key, true);
    if (hot.size() < 2 * kHotKeysKept) continue;
    const std::vector<HotKey> kept = Hottest(hot, kHotKeysKept);
    hot.clear();
    for (const HotKey& key : kept) hot.emplace(key.key(), key);
  }
}

void MatchTally::AddKeys(const Side& given, int port) {
  Side& kept = *keys_.mutable_sides(port);
  if (kept.name().empty()) {
    kept.set_name(given.name());
    *kept.mutable_columns() = given.columns();
  }
  for (const std::string& key : given.unmatched_keys()) {
    const bool is_new = std::ranges::count(kept.unmatched_keys(), key) == 0;
    if (is_new && kept.unmatched_keys_size() < kKeysShown) kept.add_unmatched_keys(key);
  }
  const int before = kept.keys_size() + kept.strays_size();
  for (const std::string& key : given.keys()) {
    if (!key.empty() && kept.keys_size() < kKeysKept) kept.add_keys(key);
  }
  for (const v1::MatchSample::Stray& stray : given.strays()) {
    const int most = stray.twin().empty() ? kStraysKept : 2 * kStraysKept;
    if (kept.strays_size() < most) *kept.add_strays() = stray;
  }
  if (kept.keys_size() + kept.strays_size() > before) near_misses_.reset();
}

v1::MatchReport MatchTally::Report(std::span<const v1::MatchSample* const> running,
                                   std::span<const uint64_t> port_rows) const {
  v1::MatchSample counts = counts_;
  for (const v1::MatchSample* sample : running) AddCounts(*sample, counts);

  v1::MatchReport report;
  const bool any_complete = std::ranges::any_of(counts.sides(), IsComplete);
  for (int port = 0; port < counts.sides_size(); ++port) {
    const Side& total = counts.sides(port);
    if (total.name().empty()) continue;
    v1::MatchReport::Side& side = *report.add_sides();
    side.set_name(total.name());
    const bool has_keys = port < keys_.sides_size();
    if (has_keys) {
      for (HotKey& key : Hottest(hot_keys_[port], kKeysShown))
        *side.add_hot_keys() = std::move(key);
    }
    if (any_complete ? !IsComplete(total) : total.checked_rows() == 0) continue;
    side.set_checked_rows(total.checked_rows());
    side.set_unmatched_rows(total.unmatched_rows());
    side.set_match_rate(static_cast<double>(total.checked_rows() - total.unmatched_rows()) /
                        static_cast<double>(total.checked_rows()));
    if (has_keys) *side.mutable_unmatched_keys() = keys_.sides(port).unmatched_keys();
    if (!report.has_match_rate()) report.set_match_rate(side.match_rate());
  }
  if (!near_misses_) near_misses_ = matching::FindNearMisses(keys_);
  report.mutable_near_misses()->Assign(near_misses_->begin(), near_misses_->end());
  NoteExplosion(counts, port_rows, report);
  return report;
}

}  // namespace tenon
