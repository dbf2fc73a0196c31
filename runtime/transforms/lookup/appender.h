#pragma once

#include <span>
#include <string>
#include <vector>

#include "runtime/batch/gather.h"
#include "runtime/operator/operator.h"
#include "tenon/v1/columns.pb.h"

namespace tenon {

/// What all lookups share: appending `fields` from the rows found, with `default`, `on_miss` and
/// the rejected output. Immutable after Prune.
class Appender {
 public:
  /// With no `fields`, appends every column of `lookup` but `lookup_keys`. `input_key` is what a
  /// message about a miss shows.
  static Result<Appender> Bind(SchemaPtr input, KeySpec input_key, const arrow::Schema& lookup,
                               const std::vector<int>& lookup_keys,
                               const std::vector<v1::LookupField>& fields, v1::OnMiss on_miss);

  /// The main output's columns. The rejected output has the input's.
  const SchemaPtr& output() const { return output_; }

  Drops drops() const {
    return on_miss_ == v1::ON_MISS_DROP || on_miss_ == v1::ON_MISS_FAIL ? Drops::kAlways
                                                                        : Drops::kToRejected;
  }

  /// For a lookup whose port 0 is the input and port 1 the rows that it finds.
  Latitude latitude() const;

  /// Says that only `key` decides which rows can match, of the columns that were given to Bind.
  void set_matched_key(KeySpec key) { matched_key_ = std::move(key); }

  /// Notes what is wanted, and flags the columns that this takes of either side.
  void Prune(const Demand& demand, ColumnSet& input, ColumnSet& lookup);

  /// Emits `batch` with the fields of `found[i]` in `rows` after each row i; kNoRow is a miss.
  /// Counts the misses. A column past the input's own, such as an ordinal, stays last.
  Status Emit(const Batch& batch, const RowStore& rows, std::span<const RowId> found,
              Context& context, Output& out) const;

 private:
  struct Field {
    int column;
    TypePtr type;
    Column fallback;
    bool wanted = true;
  };

  Status EmitRows(const Batch& batch, const RowStore& rows, std::span<const RowId> found,
                  bool has_misses, Output& out) const;

  SchemaPtr input_;
  SchemaPtr output_;
  KeySpec input_key_;
  KeySpec matched_key_;
  std::vector<Field> fields_;
  v1::OnMiss on_miss_ = v1::ON_MISS_KEEP;
  Demand demand_;
};

}  // namespace tenon
