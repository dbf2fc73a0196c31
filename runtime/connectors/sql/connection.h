#pragma once

#include <atomic>
#include <memory>
#include <string>
#include <vector>

#include "runtime/connectors/sql/database.h"
#include "runtime/operator/context.h"
#include "tenon/v1/discovery.pb.h"

namespace tenon {

namespace sql {

/// Finds a connection by its name in the pipeline. Never show the URL.
Result<Target> FindTarget(const JobContext& job, const std::string& connection);

/// Opens a new connection.
Result<std::unique_ptr<Database>> Connect(JobContext& job, const std::string& connection,
                                          bool writable);

/// While it lasts, the waits of a connection that outlives its tasks end when this one is
/// cancelled.
class Watching {
 public:
  Watching(Database& database, const Context& context) : database_(database) {
    database.Watch([&context] { return context.cancelled.load(); });
  }
  Watching(const Watching&) = delete;
  Watching& operator=(const Watching&) = delete;
  ~Watching() { database_.Watch(nullptr); }

 private:
  Database& database_;
};

class Transaction;

/// A read-only connection from the job's pool on this worker, given back when the lease goes.
/// It sees what is committed; but a transform that `sees_writes` gets the job's transaction, and
/// must then read each result to its end.
class Lease {
 public:
  /// Waits end when the task is cancelled, or when `abandoned`, which may be null, is set.
  static Result<Lease> Take(Context& context, const std::string& connection,
                            const std::atomic<bool>* abandoned = nullptr);

  /// Never gives the transaction.
  static Result<Lease> TakeOutside(Context& context, const std::string& connection,
                                   const std::atomic<bool>* abandoned = nullptr);

  Lease(Lease&&) = default;
  ~Lease();

  Database& operator*() const { return *database_; }
  Database* operator->() const { return database_; }

 private:
  struct Pool;

  Lease() = default;

  std::shared_ptr<Pool> pool_;
  std::unique_ptr<Database> own_;
  std::shared_ptr<Transaction> transaction_;
  Database* database_ = nullptr;
};

/// Gives a table that was absent when it was bound as the job has since made it, but with the
/// columns and types that were foreseen. Gives any other as it is.
Result<Table> AsCreated(Context& context, const std::string& connection, Table table);

/// For a `discover`: describes a table that the job will use, and surveys the columns named in
/// `used` and the primary key, or all if `used` is empty. An absent table is Invalid unless
/// `may_be_absent`. `doubted` is as in Database::Survey.
Result<Table> DescribeTable(Context& context, const std::string& connection,
                            const std::string& table, const std::vector<std::string>& used,
                            bool doubted, bool may_be_absent = false);

/// Gives a Discovery with the table's schema and its use. Table::Decode reads its detail. Only a
/// writer may use an absent table, unless the job creates it first.
Result<v1::Discovery> DiscoveryOf(const Table& table, v1::TableUse::Kind kind, Context& context,
                                  const std::string& connection);

}  // namespace sql
}  // namespace tenon
