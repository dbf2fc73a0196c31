#include "runtime/transforms/database/cached_lookup.h"

#include <algorithm>
#include <atomic>
#include <future>
#include <ranges>
#include <utility>

#include "runtime/connectors/sql/read_sql.h"
#include "runtime/connectors/sql/stored_form.h"
#include "tenon/v1/databases.pb.h"
#include "tenon/v1/discovery.pb.h"

namespace tenon {
namespace {

using Load = CachePolicy::Load;

constexpr int kTablePort = 1;

/// No cache has as many rows, or a job as many milliseconds.
constexpr uint64_t kBoundless = uint64_t{1} << 40;

struct Preloaded final : Cache {
  explicit Preloaded(JoinTable built) : table(std::move(built)) {}

  int64_t index_bytes() const override { return table.index_bytes(); }

  JoinTable table;
  KeyCache::Clock::time_point born = KeyCache::Clock::now();
};

Traits TraitsOf(const CachedLookup::Spec& spec) {
  Traits traits{
      .output = spec.output, .rejected = spec.rejected, .waits = true, .drops = spec.drops};
  if (spec.cache.load == Load::kNothing) return traits;
  traits.shape = Shape::kByKey;
  traits.ports = {{spec.input_key, /*can_stream=*/true, Spread::kFreely}, {spec.rows_key}};
  traits.reads_own_input = true;
  traits.repeatable = false;
  return traits;
}

CachePolicy PolicyOf(const v1::LookupCache& cache, const sql::KeyQuery& query,
                     const Binding& binding) {
  CachePolicy policy = CachePolicy::Of(cache, !query.table_key.empty(), binding);
  // Rows could not be partitioned by keys that only the server can spell.
  if (!query.respelt.empty()) policy.load = Load::kNothing;
  return policy;
}

}  // namespace

CachePolicy CachePolicy::Of(const v1::LookupCache& options, bool has_key, const Binding& binding) {
  CachePolicy policy{.enabled = !options.has_enabled() || options.enabled()};
  if (options.size() > 0) policy.bounds.rows = std::min(options.size(), kBoundless);
  if (options.has_ttl_ms()) {
    policy.bounds.age = std::chrono::milliseconds(std::min(options.ttl_ms(), kBoundless));
  } else if (binding.streaming()) {
    policy.bounds.age = std::chrono::minutes(1);
  }
  if (policy.enabled && options.preload()) {
    policy.load = policy.bounds.rows || policy.bounds.age ? Load::kSome : Load::kAll;
  }
  if (!has_key || (policy.enabled && options.load_all())) policy.load = Load::kAll;
  return policy;
}

/// Matches with a table that was loaded whole.
class CachedLookup::Loaded final : public Transform {
 public:
  Loaded(const CachedLookup& lookup, std::shared_ptr<const Cache> index, bool spread,
         Context& context)
      : lookup_(lookup), index_(std::move(index)), spread_(spread), context_(context) {}

  Status Push(Batch batch, Output& out) override {
    context_.counters.cache_hits += batch.rows;
    return lookup_.Match(batch, *index_, context_, out);
  }

  Status Finish(Output& /*out*/) override {
    lookup_.NoteMatches(index_.get(), spread_, context_);
    return Status::OK();
  }

 private:
  const CachedLookup& lookup_;
  const std::shared_ptr<const Cache> index_;
  const bool spread_;
  Context& context_;
};

/// Finds one batch's rows on another thread, while it matches and emits the batch before.
class CachedLookup::Asking final : public Transform {
 public:
  Asking(const CachedLookup& lookup, std::shared_ptr<const Preloaded> preloaded, Context& context)
      : lookup_(lookup), spec_(lookup.spec_), context_(context), preloaded_(std::move(preloaded)) {
    if (!spec_.cache.enabled) return;
    static constexpr SharedKey<KeyCache> kCaches{Lifetime::kRun};
    cache_ = context.job.shared.Get(kCaches, spec_.name, [&] {
      return std::make_shared<KeyCache>(spec_.input_key, spec_.rows_key, spec_.cache.bounds,
                                        context.memory());
    });
  }

  // The future then waits for its thread.
  ~Asking() override { abandoned_ = true; }

  Status Push(Batch batch, Output& out) override {
    for (int64_t start = 0; start < batch.rows;) {
      ARROW_ASSIGN_OR_RAISE(const AnswerPtr answer, Collect(out));
      const Batch answered =
          std::exchange(asked_, batch.Slice(start, std::min(rows_at_once_, batch.rows - start)));
      start += asked_.rows;
      pending_ = std::async(std::launch::async, [this] { return Resolve(asked_, false); });
      if (answer) ARROW_RETURN_NOT_OK(lookup_.Match(answered, *answer->index, context_, out));
    }
    // The job's transaction serves one thread at a time.
    if (context_.turn.sees_writes) pending_.wait();
    return Status::OK();
  }

  Status Finish(Output& out) override {
    ARROW_ASSIGN_OR_RAISE(const AnswerPtr answer, Collect(out));
    if (answer) ARROW_RETURN_NOT_OK(lookup_.Match(asked_, *answer->index, context_, out));
    lookup_.NoteMatches(nullptr, /*spread=*/true, context_);
    return Status::OK();
  }

 private:
  /// The rows of some keys.
  struct Answer {
    explicit Answer(MemoryBudget& budget) : memory(budget) {}

    GroupTable keys;
    std::shared_ptr<const Cache> index;
    Reservation memory;
  };
  using AnswerPtr = std::shared_ptr<const Answer>;

  /// Waits for the answer to `asked_`. Null if there is none, or it came in parts and is emitted.
  Result<AnswerPtr> Collect(Output& out) {
    if (!pending_.valid()) return AnswerPtr();
    Result<AnswerPtr> answer = pending_.get();
    if (answer.status().IsCapacityError()) {
      ARROW_RETURN_NOT_OK(MatchInParts(asked_, out));
      return AnswerPtr();
    }
    if (answer.ok() && (*answer)->memory.bytes() < context_.memory().task_share() / 4) {
      rows_at_once_ = std::min(2 * rows_at_once_, kMaxBatchRows);
    }
    return answer;
  }

  /// For a batch whose answer was too large.
  Status MatchInParts(const Batch& batch, Output& out) {
    if (batch.rows == 1) {
      ARROW_ASSIGN_OR_RAISE(const bool streamed, lookup_.Stream(batch, context_, out));
      if (streamed) return Status::OK();
      ARROW_ASSIGN_OR_RAISE(const AnswerPtr answer, Resolve(batch, true));
      return lookup_.Match(batch, *answer->index, context_, out);
    }
    rows_at_once_ = batch.rows / 2;
    for (int64_t start = 0; start < batch.rows;) {
      const Batch part = batch.Slice(start, std::min(rows_at_once_, batch.rows - start));
      start += part.rows;
      const Result<AnswerPtr> answer = Resolve(part, false);
      if (answer.status().IsCapacityError()) {
        ARROW_RETURN_NOT_OK(MatchInParts(part, out));
        continue;
      }
      ARROW_RETURN_NOT_OK(answer);
      ARROW_RETURN_NOT_OK(lookup_.Match(part, *(*answer)->index, context_, out));
      if ((*answer)->memory.bytes() < context_.memory().task_share() / 4) rows_at_once_ *= 2;
    }
    return Status::OK();
  }

  /// Fails with CapacityError if memory is refused, unless it is to hold the rows `regardless`.
  Result<AnswerPtr> Resolve(const Batch& batch, bool regardless) {
    ARROW_ASSIGN_OR_RAISE(const bool answered, AnsweredByLatest(batch));
    if (answered) {
      context_.counters.cache_hits += batch.rows;
      return latest_;
    }
    latest_.reset();
    auto answer = std::make_shared<Answer>(context_.memory());
    Coalescer rows;
    const sql::RowSink hold = [&](Batch more) {
      ARROW_RETURN_NOT_OK(rows.Add(std::move(more)));
      const int64_t bytes = rows.bytes() + 2 * JoinTable::kBytesPerRow * rows.rows();
      if (regardless) answer->memory.Resize(bytes);
      return regardless || answer->memory.TryResize(bytes) ? Status::OK()
                                                           : Status::CapacityError("");
    };
    ARROW_ASSIGN_OR_RAISE(sql::DistinctKeys keys, sql::DistinctKeys::Of(spec_.input_key, batch));
    ARROW_ASSIGN_OR_RAISE(const int64_t asked, FindRows(keys, hold));
    context_.counters.cache_misses += cache_ ? asked : batch.rows;
    context_.counters.cache_hits += cache_ ? batch.rows - asked : 0;
    ARROW_ASSIGN_OR_RAISE(std::vector<Batch> held, rows.Take());
    ARROW_ASSIGN_OR_RAISE(answer->index, lookup_.IndexRows(std::move(held), 1));
    answer->keys = std::move(keys.numbers);
    if (cache_ && !spec_.cache.bounds.rows && !spec_.cache.bounds.age) latest_ = answer;
    return answer;
  }

  /// With few different keys, one answer serves batch after batch.
  Result<bool> AnsweredByLatest(const Batch& batch) const {
    if (!latest_) return false;
    ARROW_ASSIGN_OR_RAISE(const Keys keys, Keys::Encode(spec_.input_key, batch));
    std::vector<uint32_t> numbers;
    latest_->keys.Find(keys, numbers);
    for (int64_t row = 0; row < batch.rows; ++row) {
      if (numbers[row] == GroupTable::kNoGroup && keys[row].tag != Key::kNoMatch) return false;
    }
    return true;
  }

  /// Gives how many keys the database was asked for.
  Result<int64_t> FindRows(const sql::DistinctKeys& keys, const sql::RowSink& hold) {
    Batch unknown = keys.rows;
    const auto& age = spec_.cache.bounds.age;
    if (preloaded_ && (!age || KeyCache::Clock::now() - preloaded_->born < *age)) {
      ARROW_ASSIGN_OR_RAISE(unknown, FindKnown(preloaded_->table, spec_.input_key, unknown, hold));
    }
    if (cache_ && unknown.rows > 0) {
      ARROW_ASSIGN_OR_RAISE(unknown, cache_->Find(unknown, hold));
    }
    if (unknown.rows == 0) return 0;
    if (unknown.rows == keys.rows.rows) return Ask(keys, hold);
    ARROW_ASSIGN_OR_RAISE(const sql::DistinctKeys rest,
                          sql::DistinctKeys::Of(spec_.input_key, unknown));
    return Ask(rest, hold);
  }

  Result<int64_t> Ask(const sql::DistinctKeys& keys, const sql::RowSink& hold) {
    ARROW_ASSIGN_OR_RAISE(const sql::Lease database,
                          sql::Lease::Take(context_, spec_.connection, &abandoned_));
    Coalescer fetched;
    Status held;
    ARROW_RETURN_NOT_OK(lookup_.Fetch(*database, keys, context_, [&](Batch rows) {
      if (cache_ && held.ok()) ARROW_RETURN_NOT_OK(fetched.Add(rows));
      if (held.ok()) held = hold(std::move(rows));
      // The job's transaction cannot be dropped in mid-result.
      return context_.turn.sees_writes ? Status::OK() : held;
    }));
    ARROW_RETURN_NOT_OK(held);
    if (cache_) {
      ARROW_ASSIGN_OR_RAISE(std::vector<Batch> rows, fetched.Take());
      ARROW_RETURN_NOT_OK(cache_->Admit(keys.rows, std::move(rows)));
    }
    return keys.rows.rows;
  }

  const CachedLookup& lookup_;
  const Spec& spec_;
  Context& context_;
  const std::shared_ptr<const Preloaded> preloaded_;
  std::shared_ptr<KeyCache> cache_;
  AnswerPtr latest_;
  int64_t rows_at_once_ = kMaxBatchRows;
  std::atomic<bool> abandoned_ = false;
  Batch asked_;
  std::future<Result<AnswerPtr>> pending_;  // Last, since its thread uses the others.
};

CachedLookup::CachedLookup(Spec spec) : Operator(TraitsOf(spec)), spec_(std::move(spec)) {}

Result<std::shared_ptr<const Cache>> CachedLookup::Index(int /*port*/, std::vector<Batch> rows,
                                                         int threads, Context& /*context*/) const {
  if (spec_.cache.load == Load::kAll) return IndexRows(std::move(rows), threads);
  ARROW_ASSIGN_OR_RAISE(JoinTable table, JoinTable::Build(std::move(rows), spec_.rows_key,
                                                          JoinTable::Order::kFirstToLast, threads));
  return std::make_shared<Preloaded>(std::move(table));
}

Result<std::unique_ptr<Transform>> CachedLookup::Start(const Step& step, Context& context) const {
  const auto loaded = spec_.cache.load == Load::kNothing ? nullptr : step.caches[kTablePort];
  if (spec_.cache.load == Load::kAll)
    return std::make_unique<Loaded>(*this, loaded, step.spread, context);
  return std::make_unique<Asking>(*this, std::static_pointer_cast<const Preloaded>(loaded),
                                  context);
}

Result<bool> CachedLookup::Stream(const Batch& /*row*/, Context& /*context*/,
                                  Output& /*out*/) const {
  return false;
}

Result<v1::Discovery> TableLookup::Discover(const std::string& connection, const std::string& table,
                                            const std::vector<std::string>& used, bool survey,
                                            Context& context) {
  ARROW_ASSIGN_OR_RAISE(
      const sql::Table described,
      sql::DescribeTable(context, connection, table, used, survey, /*may_be_absent=*/true));
  ARROW_ASSIGN_OR_RAISE(
      v1::Discovery discovery,
      sql::DiscoveryOf(described, v1::TableUse::KIND_LOOKUP, context, connection));
  discovery.add_splits();
  return discovery;
}

TableLookup::TableLookup(const Binding& binding, std::string connection,
                         const v1::LookupCache& cache, sql::KeyQuery query, SchemaPtr output,
                         SchemaPtr rejected, Drops drops)
    : CachedLookup({binding.name(), std::move(connection), PolicyOf(cache, query, binding),
                    query.input_key, query.table_key, std::move(output), std::move(rejected),
                    drops}),
      query_(std::move(query)) {
  query_.columns.resize(query_.table.columns.size());
  MarkKeys(query_.table_key, query_.columns);
}

/// Has the server spell the keys as the table would. Their own spellings travel last, and are put
/// back in the output.
class TableLookup::Respelling final : public Transform {
 public:
  Respelling(const TableLookup& lookup, std::unique_ptr<Transform> inner, Context& context)
      : lookup_(lookup), inner_(std::move(inner)), context_(context) {}

  Status Push(Batch batch, Output& out) override {
    const sql::KeyQuery& query = lookup_.query_;
    {
      ARROW_ASSIGN_OR_RAISE(const sql::Lease database,
                            sql::Lease::Take(context_, lookup_.spec().connection));
      for (const size_t place : query.respelt) {
        const int column = query.input_key[place].column;
        const Column own = batch.columns[column];
        batch.columns.push_back(own);
        ARROW_ASSIGN_OR_RAISE(
            batch.columns[column],
            sql::Respelt(*database, query.table, query.table.columns[query.table_key[place].column],
                         own));
      }
    }
    return inner_->Push(std::move(batch), Restoring(out));
  }

  Status Finish(Output& out) override { return inner_->Finish(Restoring(out)); }

 private:
  struct Restorer final : Output {
    Status Emit(int port, Batch batch) override {
      for (const size_t place : lookup->query_.respelt | std::views::reverse) {
        const int column = lookup->PlaceInOutput(lookup->query_.input_key[place].column, port);
        if (column >= 0) batch.columns[column] = batch.columns.back();
        batch.columns.pop_back();
      }
      return next->Emit(port, std::move(batch));
    }

    const TableLookup* lookup = nullptr;
    Output* next = nullptr;
  };

  Output& Restoring(Output& out) {
    restorer_.lookup = &lookup_;
    restorer_.next = &out;
    return restorer_;
  }

  const TableLookup& lookup_;
  const std::unique_ptr<Transform> inner_;
  Context& context_;
  Restorer restorer_;
};

Result<std::unique_ptr<Transform>> TableLookup::Start(const Step& step, Context& context) const {
  ARROW_ASSIGN_OR_RAISE(std::unique_ptr<Transform> inner, CachedLookup::Start(step, context));
  if (query_.respelt.empty()) return inner;
  return std::make_unique<Respelling>(*this, std::move(inner), context);
}

Result<sql::KeyQuery> TableLookup::QueryNow(Context& context) const {
  sql::KeyQuery query = query_;
  ARROW_ASSIGN_OR_RAISE(query.table, sql::AsCreated(context, spec().connection, query_.table));
  return query;
}

Result<std::unique_ptr<Reader>> TableLookup::Scan(std::string_view /*split*/,
                                                  Context& context) const {
  const CachePolicy& cache = spec().cache;
  ARROW_ASSIGN_OR_RAISE(const sql::KeyQuery query, QueryNow(context));
  return sql::ReadCursor(context, spec().connection, query_.columns, [&](sql::Database& database) {
    return sql::FetchTable(database, query,
                           cache.load == Load::kSome ? cache.bounds.rows : std::nullopt);
  });
}

void TableLookup::NoteMatches(const Cache* loaded, bool spread, Context& context) const {
  const SchemaPtr schema = query_.table.schema();
  const MatchSide table{kTablePort, "table", *schema, query_.table_key};
  if (loaded != nullptr) return context.matches.Held(table, TableOf(*loaded), spread);
  context.matches.Remote(table, [&](const Batch& spellings) -> Result<JoinTable> {
    // Enough to tell that a spelling is there, however many rows it has.
    constexpr int64_t kMostBytes = 4 * kBatchBytes;
    ARROW_ASSIGN_OR_RAISE(const auto keys, sql::DistinctKeys::Of(query_.input_key, spellings));
    ARROW_ASSIGN_OR_RAISE(const sql::Lease database, sql::Lease::Take(context, spec().connection));
    ColumnSet key_columns(query_.columns.size());
    MarkKeys(query_.table_key, key_columns);
    Coalescer rows;
    ARROW_RETURN_NOT_OK(Fetch(*database, keys, context, [&](const Batch& fetched) {
      return rows.bytes() < kMostBytes ? rows.Add(fetched.Keep(key_columns)) : Status::OK();
    }));
    ARROW_ASSIGN_OR_RAISE(std::vector<Batch> batches, rows.Take());
    return JoinTable::Build(std::move(batches), query_.table_key, JoinTable::Order::kFirstToLast,
                            1);
  });
}

Status TableLookup::Fetch(sql::Database& database, const sql::DistinctKeys& keys, Context& context,
                          const sql::RowSink& take) const {
  if (query_.table.exists) return sql::FetchCandidates(database, query_, keys, context, take);
  ARROW_ASSIGN_OR_RAISE(const sql::KeyQuery query, QueryNow(context));
  return sql::FetchCandidates(database, query, keys, context, take);
}

}  // namespace tenon
