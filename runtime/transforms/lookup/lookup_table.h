#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "runtime/keys/join_table.h"
#include "runtime/operator/operator.h"
#include "runtime/transforms/lookup/moments.h"
#include "runtime/values/decimal.h"
#include "tenon/v1/columns.pb.h"

namespace tenon {

/// How a stream_lookup picks its row.
struct LookupRule {
  struct AsOf {
    int column = 0;
    int lookup_column = 0;
    TypePtr type;

    /// Which ways it looks; and how far, as Moments::DistanceFrom has it.
    bool backward = true;
    bool forward = false;
    std::optional<Int128> within;
  };

  KeySpec input_key;
  KeySpec lookup_key;
  SchemaPtr lookup;
  std::optional<AsOf> as_of;
  v1::OnDuplicate on_duplicate = v1::ON_DUPLICATE_LAST;

  /// Whether the lookup's rows come in a promised order.
  bool ordered = true;

  bool first_wins() const { return on_duplicate == v1::ON_DUPLICATE_FIRST; }

  /// Warns or fails, as `on_duplicate` says, about a lookup row that repeats another's key.
  Status NoteDuplicate(const Batch& batch, int64_t row, Context& context) const;
};

/// The lookup side of a stream_lookup, indexed.
class LookupTable final : public Cache {
 public:
  /// `rule` must outlive it.
  static Result<std::shared_ptr<const LookupTable>> Build(const LookupRule& rule,
                                                          std::vector<Batch> rows, int threads,
                                                          Context& context);

  LookupTable(const LookupRule& rule, JoinTable table) : rule_(rule), table_(std::move(table)) {}

  const RowStore& rows() const { return table_.rows(); }

  /// Call it once the input's rows have passed.
  void NoteMatches(bool spread, Context& context) const;

  /// Fills `found` with each input row's lookup row, or kNoRow.
  Status Find(const Batch& input, std::vector<RowId>& found) const;

  int64_t index_bytes() const override;

 private:
  Status SortByMoment(const LookupRule::AsOf& as_of, Context& context);
  void NumberSeries();

  /// These turn the first row of each key that was `found` into the one that `as_of` picks.
  /// `first` is the input's row that `found` starts at.
  void SearchTexts(const LookupRule::AsOf& as_of, const Moments& moments,
                   std::span<RowId> found) const;
  void SearchNumbers(const LookupRule::AsOf& as_of, const Moments& moments, int64_t first,
                     std::span<RowId> found) const;

  /// Picks for an input row from the series at `start`, whose rows up to `place` are not after it.
  RowId Choose(const LookupRule::AsOf& as_of, const Moments& moments, int64_t row, uint32_t start,
               uint32_t place) const;
  std::optional<OrderedValue> MomentOf(RowId id) const { return moments_[BatchOf(id)][RowOf(id)]; }

  const LookupRule& rule_;
  const JoinTable table_;

  // With as_of. For each key, `series_` has a count and then its rows, oldest first.
  std::vector<Moments> moments_;
  std::vector<RowId> series_;
  std::vector<Int128> numbers_;          // Beside `series_`, unless the moments are text.
  std::vector<uint32_t> series_starts_;  // By the position of a key's first row.
};

}  // namespace tenon
