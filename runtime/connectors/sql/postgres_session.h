#pragma once

#include <libpq-fe.h>

#include <memory>
#include <string>
#include <vector>

#include "runtime/connectors/sql/session.h"

namespace tenon::sql::pg {

struct ClearReply {
  void operator()(PGresult* reply) const { PQclear(reply); }
};
using Reply = std::unique_ptr<PGresult, ClearReply>;

/// Makes a session print values alike on any server. And no scan starts in mid-table, as one that
/// joins another would.
constexpr const char* kSettings =
    "SELECT set_config('TimeZone', 'UTC', false), set_config('DateStyle', 'ISO', false), "
    "set_config('extra_float_digits', '1', false), set_config('bytea_output', 'hex', false), "
    "set_config('standard_conforming_strings', 'on', false), "
    "set_config('synchronize_seqscans', 'off', false)";

/// The conversation with a server. It never blocks in libpq, so every wait can be cancelled.
class Session : ServerSession {
 public:
  explicit Session(const Database& owner) : ServerSession(owner) {}
  ~Session();

  /// With a `replicator`, which becomes its application_name, it is for logical replication.
  Status Open(const std::string& url, const std::string& replicator = "");
  bool idle() const;
  int socket() const { return PQsocket(connection_); }

  /// Prepares a statement and gives its description. `types` has 0 where the server may choose.
  Result<Reply> Describe(const std::string& sql, std::vector<Oid> types);

  /// Runs a statement in one pipeline. Its markers are $1, $2 and so on, of these types.
  Result<std::unique_ptr<Cursor>> Pipeline(const std::string& sql, const std::vector<Oid>& types,
                                           const Statement& statement, const SqlColumns& columns);

  /// These run a binary COPY.
  Result<std::unique_ptr<Cursor>> CopyOut(const std::string& sql, const SqlColumns& columns);
  Status CopyIn(const std::string& sql, const std::string& data);

  /// Runs SQL with no parameters, or a replication command.
  Result<Reply> Command(const std::string& sql);

  /// These exchange the messages of a replication stream, and never wait. Receive gives false if
  /// none has come.
  Result<bool> Receive(std::string& message);
  Status Send(const std::string& message);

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

  PGconn* connection_ = nullptr;
};

}  // namespace tenon::sql::pg
