#pragma once

#include <libpq-fe.h>

#include <memory>
#include <string>
#include <vector>

#include "runtime/connectors/sql/database.h"

namespace tenon::sql::pg {

struct ClearReply {
  void operator()(PGresult* reply) const { PQclear(reply); }
};
using Reply = std::unique_ptr<PGresult, ClearReply>;

/// The conversation with a server. It never blocks in libpq, so every wait can be cancelled.
class Session {
 public:
  /// `owner` words the errors and says when to stop.
  explicit Session(const Database& owner) : owner_(owner) {}
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session();

  Status Open(const std::string& url);
  bool idle() const;

  /// Prepares a statement and gives its description. `types` has 0 where the server may choose.
  Result<Reply> Describe(const std::string& sql, std::vector<Oid> types);

  /// Runs a statement in one pipeline. Its markers are $1, $2 and so on, of these types.
  Result<std::unique_ptr<Cursor>> Pipeline(const std::string& sql, const std::vector<Oid>& types,
                                           const Statement& statement, const SqlColumns& columns);

  /// These run a binary COPY.
  Result<std::unique_ptr<Cursor>> CopyOut(const std::string& sql, const SqlColumns& columns);
  Status CopyIn(const std::string& sql, const std::string& data);

 private:
  class PipelineCursor;
  class CopyCursor;

  Status Wait();
  Status Check(int outcome) const;
  Status Check(const PGresult* reply) const;

  /// Null at the end of a statement's replies.
  Result<Reply> NextReply();

  /// Takes all of a statement's replies, and gives the last.
  Result<Reply> LastReply();

  Status SendRuns(const Statement& statement);
  Status SendList(const Statement& statement);

  const Database& owner_;
  PGconn* connection_ = nullptr;
};

}  // namespace tenon::sql::pg
