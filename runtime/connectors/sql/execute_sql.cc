#include "runtime/connectors/sql/execute_sql.h"

#include <arrow/type.h>

#include <functional>
#include <utility>

#include "runtime/base/names.h"
#include "runtime/connectors/sql/connection.h"
#include "runtime/connectors/sql/deferred_rows.h"
#include "runtime/connectors/sql/statements.h"
#include "runtime/values/parse.h"
#include "tenon/v1/databases.pb.h"
#include "tenon/v1/discovery.pb.h"

namespace tenon {
namespace sql {
namespace {

/// A transaction is joined by way of a table, which need not exist.
constexpr const char* kAnyTable = "tenon_commits";

struct Command {
  std::string sql;

  /// The input's column for each ?.
  std::vector<int> parameters;
};

struct Script {
  std::string name;
  std::string connection;
  std::vector<Command> commands;

  Status Run(Database& database, const Batch& rows) const {
    // The runs of a lone statement can be sent together.
    const int64_t step = commands.size() == 1 && !commands[0].parameters.empty() ? rows.rows : 1;
    for (int64_t row = 0; row < rows.rows; row += step) {
      const Batch part = rows.Slice(row, step);
      for (const Command& command : commands) {
        Statement statement{.sql = command.sql, .parameters = {step}};
        for (const int column : command.parameters) {
          statement.parameters.columns.push_back(part.columns[column]);
        }
        ARROW_RETURN_NOT_OK(Prefix("running " + Quote(name), database.Execute(statement).status()));
      }
    }
    return Status::OK();
  }
};

Status RunScript(const Script& script, const SpilledRows& rows, Transaction& transaction,
                 Context& context) {
  ARROW_ASSIGN_OR_RAISE(Database* const database, transaction.Use(context));
  ARROW_RETURN_NOT_OK(transaction.ResolveNamesAs(script.connection));
  return rows.ForEach([&](const Batch& batch) { return script.Run(*database, batch); });
}

class ExecuteSql final : public Operator {
 public:
  ExecuteSql(Script script, ColumnSet needed)
      : Operator({.shape = Shape::kOneTask,
                  .uses_order = true,
                  .waits = true,
                  .pinned = true,
                  .writes = true}),
        script_(std::move(script)),
        needed_(std::move(needed)) {}

  std::vector<ColumnSet> Prune(const Demand& /*demand*/) override { return {needed_}; }

  Result<std::unique_ptr<Transform>> Start(const Step& /*step*/, Context& context) const override {
    ARROW_ASSIGN_OR_RAISE(Transaction::Joined joined,
                          Transaction::Join(context, script_.connection, kAnyTable));
    // At the commit, no statement races the job's readers.
    return std::make_unique<DeferredRows>(std::move(joined.transaction),
                                          Transaction::Turn::kStatements,
                                          std::bind_front(RunScript, script_), context);
  }

 private:
  const Script script_;
  const ColumnSet needed_;
};

}  // namespace
}  // namespace sql

Result<v1::Discovery> DiscoverExecuteSql(const v1::ExecuteSql& options, bool /*survey*/,
                                         Context& context) {
  ARROW_ASSIGN_OR_RAISE(const sql::Lease database, sql::Lease::Take(context, options.connection()));
  v1::Discovery discovery;
  discovery.set_detail(std::to_string(static_cast<int>(database->dialect())));
  return discovery;
}

Result<OperatorPtr> BindExecuteSql(const v1::ExecuteSql& options, Binding& binding) {
  ARROW_ASSIGN_OR_RAISE(const Input input, binding.AddInput("input", options.input()));
  ARROW_ASSIGN_OR_RAISE(const std::vector<int> parameters,
                        FindColumns(*input.schema, options.parameters()));
  const auto dialect =
      static_cast<sql::Dialect>(ParseInteger(binding.discovery().detail()).value_or(0));
  sql::Script script{binding.name(), options.connection()};
  size_t markers = 0;
  for (const std::string& text : options.sql()) {
    ARROW_ASSIGN_OR_RAISE(std::vector<std::string> statements, sql::Statements(dialect, text));
    for (std::string& statement : statements) {
      sql::Command& command = script.commands.emplace_back(std::move(statement));
      const std::vector<std::string> pieces = sql::CutAtMarkers(dialect, command.sql);
      // With no markers to fill, nothing else would turn ?? into ?.
      if (pieces.size() == 1) command.sql = pieces.front();
      for (size_t left = pieces.size(); left > 1 && !parameters.empty(); --left) {
        command.parameters.push_back(parameters[markers++ % parameters.size()]);
      }
    }
  }
  if (script.commands.empty()) return Status::Invalid("'sql' is empty; give a statement");
  if (markers != parameters.size()) {
    return Status::Invalid("'sql' has ", markers, " ? and 'parameters' lists ", parameters.size(),
                           " columns; list one for each ?");
  }
  ColumnSet needed(input.schema->num_fields());
  for (const int column : parameters) needed[column] = true;
  return std::make_unique<sql::ExecuteSql>(std::move(script), std::move(needed));
}

Status SettleExecuteSql(const v1::ExecuteSql& options, bool publish,
                        std::span<const std::string> staged, Context& context) {
  return sql::SettleTable(options.connection(), sql::kAnyTable, publish, staged, context);
}

}  // namespace tenon
