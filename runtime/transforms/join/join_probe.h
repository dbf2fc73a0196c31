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

  bool has_indicator = false;
  bool indicator_wanted = false;

  /// The error for a row whose key breaches `expect`.
  Status Repeated(int side, const Batch& batch, int64_t row) const;
};

/// Streams one side of a join past the other's table.
class JoinProbe final : public Transform {
 public:
  /// Where the held side comes in chunks: which streamed rows earlier chunks have matched.
  struct History {
    std::vector<bool> matched;
    bool last_chunk = false;
  };

  JoinProbe(const JoinSpec& spec, Step step, Context& context, History* history = nullptr);

  Status PushMarks(const Batch& marks) override;
  Status Push(Batch batch, Output& out) override;
  Status Finish(Output& out) override;

 private:
  Status CheckUnique(const Keys& keys, const Batch& batch);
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

  /// Whether the report counts each side's unmatched rows.
  std::array<bool, 2> counted_{};

  /// False where only the held rows' marks come of it.
  const bool emits_pairs_;

  /// Empty unless this task decides on the held rows, or marks them for one that does.
  std::optional<Marks> held_matched_;
  GroupTable streamed_keys_;
  int64_t streamed_rows_ = 0;

  // For the batch in hand.
  std::vector<RowId> found_;
  std::vector<uint8_t> matched_;
  Combinations rows_;
};

}  // namespace tenon
