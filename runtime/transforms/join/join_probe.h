#pragma once

#include <array>
#include <optional>
#include <vector>

#include "runtime/expression/expression.h"
#include "runtime/keys/group_table.h"
#include "runtime/keys/join_table.h"
#include "runtime/keys/marks.h"
#include "runtime/operator/operator.h"
#include "runtime/transforms/join/combinations.h"
#include "runtime/transforms/join/partner_search.h"
#include "runtime/values/inferred.h"

namespace tenon {

constexpr int kLeft = 0;
constexpr int kRight = 1;

/// A join of two sides, bound. Either may be the one that streams.
struct JoinSpec {
  /// Which of a side's rows are emitted without a partner.
  enum class Alone { kNone, kUnmatched, kMatched };

  struct Side {
    KeySide input;
    KeySpec key;
    Alone alone = Alone::kNone;
    bool unique = false;
  };

  std::array<Side, 2> sides;

  /// False for semi and anti joins, whose output is the left's columns.
  bool emits_pairs = true;

  JoinedColumns columns;
  ColumnSet wanted;

  /// A further condition, over an inner join's columns.
  std::optional<Expression> where;
  JoinedColumns inner_columns;
  ColumnSet where_columns;
  Inequalities inequalities;

  /// Whether each row is used at most once; and by what, over the same columns, matches are chosen.
  bool pairs = false;
  std::optional<Expression> prefer;
  Reading prefer_as = Reading::kText;
  ColumnSet prefer_columns;

  /// The most pairs that a task may emit, and the error for more.
  uint64_t most_rows = UINT64_MAX;
  std::string too_many_rows;

  bool has_indicator = false;
  bool indicator_wanted = false;

  /// The error for a row whose key breaches `expect`.
  Status Repeated(int side, const Batch& batch, int64_t row) const;

  /// Gives a HeldSide.
  Result<std::shared_ptr<const Cache>> Index(int side, std::vector<Batch> rows, int threads) const;

  /// The most memory that that takes for each row.
  int64_t index_bytes_per_row() const {
    return JoinTable::kBytesPerRow + (inequalities.empty() ? 0 : RangeIndex::kBytesPerRow);
  }
};

/// Streams one side of a join past the other's table.
class JoinProbe final : public Transform {
 public:
  /// Where the held side comes in chunks: which streamed rows earlier chunks have matched.
  struct History {
    std::vector<bool> matched;
    bool last_chunk = false;

    /// If the join pairs rows: each streamed row's partner, by its place among all held rows; and
    /// how many of those earlier chunks had.
    static constexpr int64_t kNone = -1;
    std::vector<int64_t> partners;
    int64_t held_before = 0;
  };

  JoinProbe(const JoinSpec& spec, Step step, Context& context, History* history = nullptr);

  Status PushMarks(const Batch& marks) override;
  Status Push(Batch batch, Output& out) override;
  Status Finish(Output& out) override;

  /// Whether earlier chunks have told all that matters of the next streamed rows.
  bool AreSettled(int64_t rows) const;

  /// Passes over streamed rows that need nothing of this chunk, which is not the last.
  void Skip(int64_t rows) { streamed_rows_ += rows; }

 private:
  Status CheckUnique(const Keys& keys, const Batch& batch);
  void FixPartners();
  Status Mark(Batch batch, Output& out);
  Status JoinAtMostOnce(int64_t hits, Output& out);
  Status JoinInGeneral(Output& out);
  Status FindPairs(Output& out);
  Status FindFirstMatches(Output& out);
  Status TakePairs(Output& out);
  void MarkHeld(std::span<const RowId> ids);
  Status EmitAlone(int side, std::vector<RowId> ids, Output& out);
  Status Emit(Output& out, bool alone_but_matched = false);

  const JoinSpec& spec_;
  const Step step_;
  Context& context_;
  History* const history_;
  const int streamed_;
  const int held_;
  const JoinTable& table_;

  /// Null if the candidates need no test.
  const Expression* const where_;

  /// Whether the report counts each side's unmatched rows.
  std::array<bool, 2> counted_{};

  /// False where only the held rows' marks come of it.
  const bool emits_pairs_;

  /// Empty unless this task decides on the held rows, or marks them for one that does.
  std::optional<Marks> held_matched_;
  GroupTable streamed_keys_;
  int64_t streamed_rows_ = 0;
  uint64_t emitted_ = 0;

  // For the batch in hand.
  PartnerSearch search_;
  std::vector<RowId>& found_ = search_.found();
  std::vector<uint8_t> matched_;
  Combinations rows_;
};

}  // namespace tenon
