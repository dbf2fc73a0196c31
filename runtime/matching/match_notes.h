#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "runtime/base/shared_objects.h"
#include "runtime/keys/join_table.h"
#include "runtime/keys/marks.h"

namespace tenon {

namespace v1 {
class MatchSample;
}

/// An input of a join or lookup, as its notes know it.
struct MatchSide {
  int port;

  /// Such as "left".
  std::string_view name;
  const arrow::Schema& schema;
  const KeySpec& key;

  /// The columns that a miss shows, if more than the key decides it.
  const KeySpec* shown = nullptr;
};

/// What one task sees of how the rows of one join or lookup match; see docs/matching.md.
///
/// No call looks at every row or can fail: each takes what is left of a bounded sample. Only the
/// task's thread may call it, but for Counts.
class MatchNotes {
 public:
  /// With `hide_keys` it only counts.
  explicit MatchNotes(SharedObjects& shared, uint32_t node = 0, uint32_t task = 0,
                      bool hide_keys = true);
  ~MatchNotes();

  /// Saw, Checked and Missed in one.
  void Streamed(const MatchSide& side, const Batch& batch, std::span<const RowId> found,
                int64_t unmatched);

  /// Samples the keys of a streamed batch.
  void Saw(const MatchSide& side, const Batch& batch);

  /// Counts rows of which it is known whether they have a partner, or notes that it is not known.
  void Checked(const MatchSide& side, int64_t rows, int64_t unmatched);
  void Unchecked(const MatchSide& side);

  /// Counts combinations of rows, where one row can be in many.
  void Matched(int64_t combinations);

  /// Samples the rows that found kNoRow in the batch that it Saw, or held rows that nothing found.
  void Missed(const MatchSide& side, const Batch& batch, std::span<const RowId> found);
  void MissedHeld(const MatchSide& side, const RowStore& rows, std::span<const RowId> ids);

  /// Does Checked and MissedHeld for all the rows. Gives how many are not marked.
  int64_t CheckHeld(const MatchSide& side, const RowStore& rows, const Marks& matched);

  /// Call it last, for each held side. It samples the table's keys, and seeks other spellings of
  /// the misses. `spread` is as in Step.
  void Held(const MatchSide& side, const JoinTable& table, bool spread);

  /// Indexes the rows that a side has for the keys of a batch, which has the streamed columns.
  using Fetch = std::function<Result<JoinTable>(const Batch& keys)>;

  /// As Held, for a side that is elsewhere. It fetches at most once on each worker.
  void Remote(const MatchSide& side, const Fetch& fetch);

  /// Gives false if nothing was noted.
  bool Counts(v1::MatchSample& counts) const;

  /// Hands the keys over, to what Counts gave once the task had ended.
  void AddSamples(v1::MatchSample& counts);

 private:
  class Impl;
  const std::unique_ptr<Impl> impl_;
};

}  // namespace tenon
