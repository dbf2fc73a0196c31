#pragma once

#include <memory>
#include <string>
#include <vector>

#include "runtime/operator/binding.h"
#include "runtime/transforms/database/key_cache.h"

namespace tenon {

namespace v1 {
class LookupCache;
}

/// A transform's `cache` option.
struct CachePolicy {
  enum class Load {
    kNothing,
    /// The keys of the first `bounds.rows` rows. Other keys are asked for.
    kSome,
    /// The whole table. Nothing is asked for.
    kAll,
  };

  /// With no key to ask by, the table is always loaded whole.
  static CachePolicy Of(const v1::LookupCache& options, bool has_key, const Binding& binding);

  bool enabled = true;
  Load load = Load::kNothing;
  KeyCache::Bounds bounds;
};

/// An operator that matches its one input with rows that a database has for the input's keys.
///
/// It gets those rows in whichever way the cache policy says: loaded once for the job, from the
/// worker's KeyCache, or by one query for each batch, which runs while the batch before it moves
/// on. Then IndexRows and Match, which never learn which way it was, decide. It keeps the order,
/// counts hits and misses, and takes fewer rows at a time where their answers would not fit.
class CachedLookup : public Operator {
 public:
  struct Spec {
    std::string name;
    std::string connection;
    CachePolicy cache;

    /// Bound together: over the input, and over the rows that are fetched.
    KeySpec input_key;
    KeySpec rows_key;

    SchemaPtr output;

    /// Null if there is no rejected output.
    SchemaPtr rejected;
    Drops drops = Drops::kToRejected;
  };

  explicit CachedLookup(Spec spec);

  Result<std::shared_ptr<const Cache>> Index(int port, std::vector<Batch> rows, int threads,
                                             Context& context) const final;
  Result<std::unique_ptr<Transform>> Start(const Step& step, Context& context) const override;

 protected:
  const Spec& spec() const { return spec_; }

  /// Hands `take` all the rows of `keys`, and no others.
  virtual Status Fetch(sql::Database& database, const sql::DistinctKeys& keys, Context& context,
                       const sql::RowSink& take) const = 0;

  /// Indexes rows for Match. They come from a Coalescer, may be none, and hold all the rows of
  /// each of their keys. Any thread may call it.
  virtual Result<std::shared_ptr<const Cache>> IndexRows(std::vector<Batch> rows,
                                                         int threads) const = 0;

  /// Emits the output for a batch; `index` has the rows of all its keys. The batch may end in an
  /// ordinal, which must stay last: see Step::carries_ordinal.
  virtual Status Match(const Batch& batch, const Cache& index, Context& context,
                       Output& out) const = 0;

  /// Emits the output for one row whose answer does not fit in memory, and gives true. By default
  /// it gives false, and the answer is held regardless.
  virtual Result<bool> Stream(const Batch& row, Context& context, Output& out) const;

  /// Called once a task's rows have passed, with the index if all was loaded. See MatchNotes.
  virtual void NoteMatches(const Cache* /*loaded*/, bool /*spread*/, Context& /*context*/) const {}

 private:
  class Asking;
  class Loaded;

  const Spec spec_;
};

/// A CachedLookup in a table. A subclass gives IndexRows, TableOf, Match and Prune; its type's
/// `discover` gives TableLookup::Discover. Rows have an entry for each of the table's columns.
class TableLookup : public CachedLookup {
 public:
  /// `used` is as in sql::DescribeTable.
  static Result<v1::Discovery> Discover(const std::string& connection, const std::string& table,
                                        const std::vector<std::string>& used, bool survey,
                                        Context& context);

  TableLookup(const Binding& binding, std::string connection, const v1::LookupCache& cache,
              sql::KeyQuery query, SchemaPtr output, SchemaPtr rejected, Drops drops);

  Result<std::unique_ptr<Reader>> Scan(std::string_view split, Context& context) const final;
  Result<std::unique_ptr<Transform>> Start(const Step& step, Context& context) const final;

 protected:
  /// Prune flags the columns to fetch in `query_.columns`; the key's are flagged already.
  sql::KeyQuery query_;

  /// Gives the rows by key of what IndexRows gave.
  virtual const JoinTable& TableOf(const Cache& index) const = 0;

  /// Where an output has one of the input's key columns, or -1.
  virtual int PlaceInOutput(int key_column, int /*port*/) const { return key_column; }

 private:
  class Respelling;

  Result<sql::KeyQuery> QueryNow(Context& context) const;
  void NoteMatches(const Cache* loaded, bool spread, Context& context) const final;
  Status Fetch(sql::Database& database, const sql::DistinctKeys& keys, Context& context,
               const sql::RowSink& take) const final;
};

}  // namespace tenon
