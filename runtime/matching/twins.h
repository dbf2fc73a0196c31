#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "runtime/matching/match_notes.h"
#include "runtime/matching/spellings.h"

namespace tenon::matching {

/// Whether a column of a key compares as text, and so could be spelt otherwise.
bool ComparesAsText(const KeyColumn& column, const arrow::Schema& schema);

/// Gives each row's key as PackKey does; empty where it has a NULL, is long or is not plain text.
Result<std::vector<std::string>> PackKeys(const KeySpec& key, const Batch& batch);

/// A key that a table lacks, and another spelling of it that the table has, if any.
struct Stray {
  std::string key;
  std::string twin;
};

/// Other spellings of some keys, to be sought in a table.
class Respelt {
 public:
  /// `rows` have the columns of `side`. There is a Padding for each column of its key.
  static Result<Respelt> Of(const MatchSide& side, const Batch& rows,
                            std::span<const Padding> paddings);

  /// The keys and their spellings, in the columns that they came in.
  const Batch& rows() const { return rows_; }

  /// Leaves out the keys that the table has as they are: something else kept those from matching.
  Result<std::vector<Stray>> Seek(const JoinTable& table) const;

  /// The same among rows that have no index. Gives only the keys that have a twin there.
  Result<std::vector<Stray>> Seek(const KeySpec& key, std::span<const Batch> batches) const;

 private:
  /// `present` says which of the rows were found.
  std::vector<Stray> Strays(const std::vector<RowId>& present) const;

  KeySpec key_;
  Batch rows_;

  /// By row: its values, and which key it is a spelling of. A key's own spelling comes first.
  std::vector<std::vector<std::string>> values_;
  std::vector<uint32_t> origins_;
};

}  // namespace tenon::matching
