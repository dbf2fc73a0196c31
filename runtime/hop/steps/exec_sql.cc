// Execute SQL Script.

#include <re2/re2.h>

#include <algorithm>

#include "runtime/base/names.h"
#include "runtime/hop/steps/steps.h"
#include "tenon/v1/pipeline.pb.h"

namespace tenon::hop {
namespace {

/// Hop pastes a row's values into the text. They are bound instead, where that means the same.
std::string BindPasted(Step& step, std::string sql, const Fields& arguments) {
  const bool pasted = !step.xml().Flag("set_params");
  size_t at = 0;
  for (const Field& argument : pasted ? arguments : Fields()) {
    at = sql.find('?', at);
    if (at == std::string::npos) break;
    if (at > 0 && sql.substr(at - 1, 3) == "'?'") {
      sql.replace(--at, 3, "?");
    } else if (!IsNumeric(argument.type) && !step.xml().Flag("quoteString")) {
      step.Unsupported("pasting " + Quote(argument.name) + " into the SQL", "set <set_params>");
    }
    ++at;
  }
  return sql;
}

/// The other transforms are bound to the tables as they are before the run.
void RefuseChangedTables(Step& step, const std::string& sql) {
  static const RE2 defines(R"((?i)\b(create|alter|drop|rename)\s+(\w+\s+){0,3}(table|view)\b)");
  const bool shared = std::ranges::any_of(step.others(), [&](const Element* other) {
    return !SameName(other->Text("type"), "ExecSql") &&
           step.Expand(other->Text("connection")) == step.Expanded("connection");
  });
  if (!shared || !RE2::PartialMatch(sql, defines)) return;
  step.Unsupported("defining tables on a connection that another transform uses",
                   "move that SQL to an action of the workflow");
}

}  // namespace

Status TranslateExecSql(Step& step) {
  const Element& xml = step.xml();
  RefuseTexts(step, {"insert_field", "update_field", "delete_field", "read_field"});
  if (step.has_error_hop())
    step.Unsupported("an error hop", "a job writes all of its rows or none");
  v1::ExecuteSql execute;
  ARROW_ASSIGN_OR_RAISE(*execute.mutable_connection(), step.Connection());
  ARROW_ASSIGN_OR_RAISE(const std::string sql, step.Sql("replace_variables"));
  RefuseChangedTables(step, sql);
  const bool each_row = xml.Flag("execute_each_row");
  ARROW_ASSIGN_OR_RAISE(Stream input, each_row ? step.Input() : Generate(step, 1));
  Fields arguments;
  std::vector<std::string> values;
  for (const std::string& name :
       each_row ? xml.Texts("arguments/argument/name") : std::vector<std::string>()) {
    ARROW_ASSIGN_OR_RAISE(arguments.emplace_back(), input.Find(name));
    values.push_back(step.Bound(execute.connection(), arguments.back()).expr);
  }
  Stream rows = input;
  for (const std::string& column : AsColumns(step, rows, values)) execute.add_parameters(column);
  execute.add_sql(BindPasted(step, sql, input.unknown ? Fields() : arguments));
  execute.add_input(rows.name);
  *step.Add(rows, "executed").mutable_execute_sql() = std::move(execute);
  if (!each_row) step.RunFirst(rows.name);
  step.Output(std::move(input));
  return Status::OK();
}

}  // namespace tenon::hop
