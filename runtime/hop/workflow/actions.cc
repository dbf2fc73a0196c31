#include "runtime/hop/workflow/actions.h"

#include <re2/re2.h>

#include "runtime/base/names.h"
#include "runtime/base/text.h"
#include "runtime/connectors/sql/connection.h"
#include "runtime/connectors/sql/statements.h"
#include "runtime/values/parse.h"

namespace tenon::hop {
namespace {

/// Calls `use` with the action's database, as Hop describes it and connected.
template <class Use>
Status WithDatabase(const Scope& scope, const Element& xml, const Limits& limits, const Use& use) {
  ARROW_ASSIGN_OR_RAISE(const Database database, DatabaseOf(scope, xml));
  const std::string name = scope.variables.Expand(xml.Text("connection"));
  Resources resources(limits);
  JobContext job{.resources = resources,
                 .access = Access(scope.settings.folder, limits.secrets_dir, limits.allowed),
                 .id = "workflow",
                 .connections = {{name, database.url}}};
  ARROW_ASSIGN_OR_RAISE(const auto connected, sql::Connect(job, name, /*writable=*/true));
  return use(database, *connected);
}

/// The semicolons in the body of a routine or a trigger do not end it.
bool IsOneRoutine(sql::Dialect dialect, const std::string& script) {
  static const RE2 routine(
      R"((?is)[^;]*\bcreate\b[^;]*\b(trigger|procedure|function|event)\b.*\bend[\s;]*)");
  static const RE2 two(R"((?is)\bend\s*;\s*create\b)");
  return dialect != sql::Dialect::kPostgres && RE2::FullMatch(script, routine) &&
         !RE2::PartialMatch(script, two);
}

Element Tag(std::string tag, std::string text) {
  return {.tag = std::move(tag), .text = std::move(text)};
}

}  // namespace

Result<Database> DatabaseOf(const Scope& scope, const Element& xml) {
  const std::string name = scope.variables.Expand(xml.Text("connection"));
  if (name.empty()) return Status::Invalid("<connection> is empty; choose a connection");
  const auto given = scope.settings.connections.find(name);
  return Database::Read(name, given == scope.settings.connections.end() ? "" : given->second,
                        scope.project, scope.variables);
}

Status RunSql(const Scope& scope, const Element& xml, const Limits& limits) {
  std::string script = xml.Text("sql");
  if (xml.Flag("sqlfromfile")) {
    ARROW_ASSIGN_OR_RAISE(
        script, ReadSmallText(scope.settings.access, scope.Path(xml.Text("sqlfilename"))));
  }
  if (xml.Flag("useVariableSubstitution")) script = scope.variables.Expand(script);
  return WithDatabase(scope, xml, limits, [&](const Database&, sql::Database& database) -> Status {
    if (xml.Flag("sendOneStatement") && IsOneRoutine(database.dialect(), script)) {
      return database.Run(script);
    }
    ARROW_ASSIGN_OR_RAISE(const auto statements, sql::SplitScript(database.dialect(), script));
    for (const std::string& statement : statements) {
      ARROW_RETURN_NOT_OK(Prefix(Quote(statement), database.Run(statement)));
    }
    if (database.idle()) return Status::OK();
    return Status::Invalid("the SQL begins a transaction and does not end it; add a COMMIT");
  });
}

Status TruncateTables(const Scope& scope, const Element& xml, const ResultRows& rows,
                      const Limits& limits) {
  // Pairs of a table and its schema.
  Assignments tables;
  if (xml.Flag("arg_from_previous")) {
    for (const Line& line : rows.lines) {
      tables.emplace_back(line[0].value_or(""), rows.fields.size() > 1 ? line[1].value_or("") : "");
    }
  } else {
    for (const Element* field : xml.All("fields/field")) {
      tables.emplace_back(scope.variables.Expand(field->Text("name")),
                          scope.variables.Expand(field->Text("schemaname")));
    }
  }
  return WithDatabase(scope, xml, limits, [&](const Database& hop, sql::Database& database) {
    const char* verb =
        database.dialect() == sql::Dialect::kSqlite ? "DELETE FROM " : "TRUNCATE TABLE ";
    for (const auto& [table, schema] : tables) {
      if (table.empty()) continue;
      ARROW_RETURN_NOT_OK(database.Run(verb + hop.TableInSql(hop.Table(schema, table))));
    }
    return Status::OK();
  });
}

Result<Element> EvaluationOf(const Scope& scope, const Element& xml, bool adds) {
  ARROW_ASSIGN_OR_RAISE(const Database database, DatabaseOf(scope, xml));
  const auto expanded = [&](const char* tag) { return scope.variables.Expand(xml.Text(tag)); };
  std::string query = xml.Flag("is_usevars") ? expanded("custom_sql") : xml.Text("custom_sql");
  const bool custom = xml.Flag("is_custom_sql");
  if (!custom) {
    if (expanded("tablename").empty()) return Status::Invalid("it has no <tablename>; give one");
    query = "select count(*) as n from " +
            database.TableInSql(database.Table(expanded("schemaname"), expanded("tablename")));
  }
  Element pipeline{.tag = "pipeline"};
  Element order{.tag = "order"};
  const auto add = [&](const std::string& name, const char* type, std::vector<Element> tags) {
    if (!pipeline.children.empty()) {
      order.children.push_back({.tag = "hop",
                                .children = {Tag("from", pipeline.children.back().Text("name")),
                                             Tag("to", name), Tag("enabled", "Y")}});
    }
    tags.insert(tags.end(), {Tag("name", name), Tag("type", type)});
    pipeline.children.push_back(
        {.tag = "transform", .line = xml.line, .children = std::move(tags)});
  };
  add("query", "TableInput", {xml.At("connection"), Tag("sql", query)});
  if (custom && !adds) {
    const Element count{.tag = "field",
                        .children = {Tag("aggregate", "n"), Tag("type", "COUNT_ANY")}};
    add("count", "MemoryGroupBy",
        {Tag("give_back_row", "Y"), {.tag = "fields", .children = {count}}});
  }
  add("result", "RowsToResult", {});
  pipeline.children.push_back(std::move(order));
  return pipeline;
}

bool Satisfies(const Scope& scope, const Element& xml, int64_t rows) {
  const int64_t limit = ParseInteger(scope.variables.Expand(xml.Text("limit"))).value_or(0);
  const std::string condition = LowerAscii(xml.Text("success_condition"));
  if (condition == "rows_count_different") return rows != limit;
  if (rows == limit) return condition != "rows_count_smaller" && condition != "rows_count_greater";
  return condition.starts_with(rows < limit ? "rows_count_smaller" : "rows_count_greater");
}

Status SetVariables(const Scope& scope, const Element& xml,
                    const std::function<void(const std::string&, const std::string&, int)>& set) {
  const auto assign = [&](const std::string& name, const std::string& value,
                          const std::string& type) {
    const bool expands = xml.Flag("replacevars");
    set(expands ? scope.variables.Expand(name) : name,
        expands ? scope.variables.Expand(value) : value, LevelsOf(type, /*in_workflow=*/true));
  };
  if (const std::string path = scope.Path(xml.Text("filename")); !path.empty()) {
    ARROW_ASSIGN_OR_RAISE(const Assignments read, ReadProperties(scope.settings.access, path));
    for (const auto& [name, value] : read) assign(name, value, xml.Text("file_variable_type"));
  }
  for (const Element* field : xml.All("fields/field")) {
    assign(field->Text("variable_name"), field->Text("variable_value"),
           field->Text("variable_type"));
  }
  return Status::OK();
}

}  // namespace tenon::hop
