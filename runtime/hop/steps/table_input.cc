// Table Input.

#include <algorithm>

#include "runtime/base/names.h"
#include "runtime/hop/steps/steps.h"
#include "runtime/hop/values.h"
#include "tenon/v1/pipeline.pb.h"

namespace tenon::hop {
namespace {

/// SQL with a ? for each parameter.
struct Query {
  std::string sql;

  /// For each ?, the field that it names; empty if it goes by position.
  std::vector<std::string> names;
};

/// Finds each ? outside quotes and comments, and with `named` turns each {field} into one.
Query FindParameters(std::string_view sql, bool named) {
  constexpr std::pair<std::string_view, std::string_view> kSkipped[] = {
      {"'", "'"}, {"\"", "\""}, {"--", "\n"}, {"/*", "*/"}, {"$$", "$$"}, {"${", "}"}, {"??", ""}};
  Query query;
  while (!sql.empty()) {
    size_t size = 1;
    for (const auto& [start, end] : kSkipped) {
      if (sql.starts_with(start))
        size = std::min(sql.find(end, start.size()), sql.size()) + end.size();
    }
    const size_t close =
        named && sql[0] == '{' ? sql.find_first_of("}{'\n", 1) : std::string_view::npos;
    if (close != std::string_view::npos && sql[close] == '}') {
      query.names.emplace_back(sql.substr(1, close - 1));
      query.sql += '?';
      size = close + 1;
    } else {
      if (size == 1 && sql[0] == '?') query.names.emplace_back();
      query.sql += sql.substr(0, size);
    }
    sql.remove_prefix(std::min(size, sql.size()));
  }
  return query;
}

/// Makes one row of the first ones. `places` has, for each column, the row that it is taken from.
void JoinIntoOneRow(Step& step, Stream& rows, std::vector<Computed> columns,
                    const std::vector<size_t>& places) {
  const std::string number = SqlName(step.Number(rows, "row", /*gaps=*/false));
  const size_t count = places.empty() ? 1 : std::ranges::max(places) + 1;
  step.Abort(rows, static_cast<int64_t>(count),
             "the query has parameters for only " + std::to_string(count) +
                 " of the rows; set <execute_each_row>");
  for (size_t i = 0; i < columns.size(); ++i) {
    columns[i].expr = "case when " + number + " = " + std::to_string(places[i] + 1) + " then " +
                      columns[i].expr + " end";
  }
  Project(step, rows, columns);
  const std::string input = rows.name;
  v1::GroupAdjacent& all = *step.Add(rows, "parameters").mutable_group_adjacent();
  all.add_input(input);
  for (const Field& field : rows.fields) {
    v1::GroupAdjacent::Summary& first = *all.add_columns();
    first.set_name(field.name);
    first.set_of(field.name);
    first.set_function(v1::GroupAdjacent::FUNCTION_FIRST);
  }
}

/// Leaves `rows` with a row for each run of the query, and a field for each of its parameters.
Status ToParameters(Step& step, Stream& rows, const std::string& connection, const Query& query) {
  const bool each_row = step.xml().Flag("execute_each_row");
  std::vector<Computed> columns;
  std::vector<size_t> places;
  size_t positional = 0;
  for (const std::string& name : query.names) {
    const size_t width = rows.fields.size();
    Field field;
    if (!name.empty() || rows.unknown) {
      ARROW_ASSIGN_OR_RAISE(field, rows.Find(name));
      places.push_back(0);
    } else if (width == 0 || (each_row && positional >= width)) {
      return Status::Invalid("the SQL has more ? than the input has fields; add a field for each");
    } else {
      field = rows.fields[positional % width];
      places.push_back(positional++ / width);
    }
    columns.push_back(step.Bound(connection, field));
    columns.back().field.name = "parameter " + std::to_string(columns.size());
  }
  if (each_row) {
    Project(step, rows, columns);
  } else {
    JoinIntoOneRow(step, rows, columns, places);
  }
  return Status::OK();
}

Status KeepSpecifiedFields(Step& step, Stream& rows) {
  ARROW_ASSIGN_OR_RAISE(const Fields fields, ReadFields(step));
  std::vector<Computed> columns;
  for (const Field& field : fields) {
    ARROW_ASSIGN_OR_RAISE(Field found, rows.Find(field.name));
    if (step.xml().Flag("validate_specified_fields") && found.type != field.type && !rows.unknown) {
      return Status::Invalid("the query gives ", Quote(found.name), " as ", TypeName(found.type),
                             ", not ", TypeName(field.type), "; change the field or the SQL");
    }
    found.mask = field.mask;
    ARROW_ASSIGN_OR_RAISE(std::string expr, Convert(SqlName(found.name), found, field));
    columns.push_back({field, std::move(expr)});
  }
  Project(step, rows, columns);
  return Status::OK();
}

}  // namespace

Status TranslateTableInput(Step& step) {
  const Element& xml = step.xml();
  if (step.copies() > 1 && !xml.Text("jdbc_partition_column").empty()) {
    step.Unsupported("<jdbc_partition_column>", "give the transform one copy");
  }
  ARROW_ASSIGN_OR_RAISE(const std::string connection, step.Connection());
  ARROW_ASSIGN_OR_RAISE(const int64_t limit, ReadCount(step, "limit"));
  ARROW_ASSIGN_OR_RAISE(const std::string sql, step.Sql("variables_active"));
  const Query query = FindParameters(sql, xml.Flag("use_named_parameters") && step.has_input());
  Stream rows;
  if (!step.has_input() || (query.names.empty() && !xml.Flag("execute_each_row"))) {
    v1::ReadSql& read = *step.Add(rows, "read").mutable_read_sql();
    read.set_connection(connection);
    read.set_sql(sql);
    ARROW_RETURN_NOT_OK(step.Describe(rows));
    Limit(step, rows, limit);
  } else {
    ARROW_ASSIGN_OR_RAISE(
        rows, xml.Text("lookup").empty() ? step.Input() : step.From(xml.Text("lookup")));
    ARROW_RETURN_NOT_OK(ToParameters(step, rows, connection, query));
    const std::string input = rows.name;
    v1::DatabaseJoin& join = *step.Add(rows, "asked").mutable_database_join();
    join.add_input(input);
    join.set_connection(connection);
    join.set_sql(query.sql);
    for (const Field& field : rows.fields) join.add_parameters(field.name);
    if (limit > 0) join.set_limit(limit);
    ARROW_RETURN_NOT_OK(step.Describe(rows));
    step.Keep(rows, {rows.fields.begin() + std::ssize(query.names), rows.fields.end()});
  }
  if (xml.Flag("specify_fields")) ARROW_RETURN_NOT_OK(KeepSpecifiedFields(step, rows));
  step.Output(std::move(rows));
  return Status::OK();
}

}  // namespace tenon::hop
