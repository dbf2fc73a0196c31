#include <algorithm>
#include <fstream>
#include <sstream>

#include "runtime/base/names.h"
#include "runtime/hop/steps/steps.h"
#include "runtime/hop/values.h"
#include "tenon/v1/pipeline.pb.h"

// The transforms that read and write tables.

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

Result<std::string> ReadSql(const Step& step, const char* expands) {
  std::string sql = step.xml().Text("sql");
  if (const std::string& name = step.xml().Text("sql_from_file"); !name.empty()) {
    const std::ifstream file(step.Path(name));
    if (!file)
      return Status::Invalid("cannot read the SQL in ", Quote(step.Path(name)),
                             "; check <sql_from_file>");
    sql = (std::ostringstream() << file.rdbuf()).str();
  }
  return step.xml().Flag(expands) ? step.Expand(sql) : sql;
}

/// Makes one row of the first ones. `places` has, for each column, the row that it is taken from.
void JoinIntoOneRow(Step& step, Stream& rows, std::vector<Computed> columns,
                    const std::vector<size_t>& places) {
  const std::string number = SqlName(step.Number(rows, "row", /*gaps=*/false));
  const size_t count = places.empty() ? 1 : std::ranges::max(places) + 1;
  const std::string numbered = rows.name;
  v1::Abort& surplus = *step.Add(rows, "checked").mutable_abort();
  surplus.add_input(numbered);
  surplus.set_max_rows(count);
  surplus.set_message("the query has parameters for only " + std::to_string(count) +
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

Status TableInput(Step& step) {
  const Element& xml = step.xml();
  ARROW_ASSIGN_OR_RAISE(const std::string connection, step.Connection());
  ARROW_ASSIGN_OR_RAISE(const int64_t limit, ReadCount(step, "limit"));
  ARROW_ASSIGN_OR_RAISE(const std::string sql, ReadSql(step, "variables_active"));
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

/// Collects what a write_sql takes.
class Writing {
 public:
  static Result<Writing> Start(Step& step) {
    Writing writing(step);
    ARROW_ASSIGN_OR_RAISE(*writing.write.mutable_connection(), step.Connection());
    writing.write.set_create(false);
    if (step.has_error_hop())
      step.Unsupported("an error hop", "a job writes all of its rows or none");
    ARROW_ASSIGN_OR_RAISE(writing.input, step.Input());
    return writing;
  }

  Status AddColumn(const std::string& column, const std::string& field) {
    ARROW_ASSIGN_OR_RAISE(const Field found, input.Find(field));
    Computed bound = step_.Bound(write.connection(), found);
    bound.field.name = column;
    Add(std::move(bound));
    return Status::OK();
  }

  /// Adds a column that is not written, and gives its name.
  std::string AddControl(const std::string& name, std::string expr) {
    Add({{.name = FreeName(fields, name)}, std::move(expr)});
    return fields.back().name;
  }

  /// Has each row go to the table that `name`, an expression, gives.
  void SetTableByRow(const std::string& schema, const std::string& name) {
    std::string start = step_.Table(write.connection(), schema, "t");
    start.pop_back();
    write.set_table_column(
        AddControl("table name", start.empty() ? name : SqlText(start) + " || " + name));
  }

  Status Finish() {
    Stream rows = input;
    Project(step_, rows, columns_);
    write.add_input(rows.name);
    *step_.Add(rows, "written").mutable_write_sql() = write;
    step_.Output(input);
    return Status::OK();
  }

  v1::WriteSql write;
  Stream input;
  Fields fields;

 private:
  explicit Writing(Step& step) : step_(step) {}

  void Add(Computed column) {
    fields.push_back(column.field);
    columns_.push_back(std::move(column));
  }

  Step& step_;
  std::vector<Computed> columns_;
};

Status SetOutputTable(Step& step, Writing& writing) {
  const Element& xml = step.xml();
  v1::WriteSql& write = writing.write;
  if (xml.Flag("tablename_in_field")) {
    ARROW_ASSIGN_OR_RAISE(const Field name, writing.input.Find(step.Expanded("tablename_field")));
    writing.SetTableByRow(xml.Text("schema"), Formatted(SqlName(name.name), name));
  } else if (xml.Flag("partitioning_enabled")) {
    ARROW_ASSIGN_OR_RAISE(const Field day, writing.input.Find(step.Expanded("partitioning_field")));
    const char* mask = xml.Flag("partitioning_daily") ? "'_yyyyMMdd'" : "'_yyyyMM'";
    writing.SetTableByRow(xml.Text("schema"), SqlText(step.Expanded("table")) + " || " +
                                                  Call("format_time", {SqlName(day.name), mask}));
  } else {
    write.set_table(step.Table(write.connection(), xml.Text("schema"), xml.Text("table")));
    write.set_create(xml.Flag("auto_update_table_structure"));
    if (xml.Flag("truncate")) write.set_mode(v1::WriteSql::MODE_REPLACE);
    write.set_keep_if_empty(xml.Flag("truncate") && xml.Flag("only_when_have_rows"));
  }
  return Status::OK();
}

Status TableOutput(Step& step) {
  const Element& xml = step.xml();
  step.RefuseFlag("ignore_errors", "a job writes all of its rows or none");
  step.RefuseFlag("return_keys", "look the keys up in a later pipeline");
  for (const char* flag :
       {"always_drop_and_recreate", "add_columns", "drop_columns", "change_column_types"}) {
    if (xml.Flag("auto_update_table_structure"))
      step.RefuseFlag(flag, "change the table beforehand");
  }
  ARROW_ASSIGN_OR_RAISE(Writing writing, Writing::Start(step));
  if (xml.Flag("specify_fields")) {
    for (const Element* options : xml.All("fields/field")) {
      ARROW_RETURN_NOT_OK(
          writing.AddColumn(options->Text("column_name"), options->Text("stream_name")));
    }
  } else {
    const bool hides_name = xml.Flag("tablename_in_field") && !xml.Flag("tablename_in_table");
    for (const Field& field : writing.input.fields) {
      if (hides_name && SameName(field.name, step.Expanded("tablename_field"))) continue;
      ARROW_RETURN_NOT_OK(writing.AddColumn(field.name, field.name));
    }
  }
  ARROW_RETURN_NOT_OK(SetOutputTable(step, writing));
  return writing.Finish();
}

Status SynchronizeAfterMerge(Step& step) {
  const Element& xml = step.xml();
  const Element& lookup = xml.At("lookup");
  ARROW_ASSIGN_OR_RAISE(Writing writing, Writing::Start(step));
  v1::WriteSql& write = writing.write;
  write.set_mode(v1::WriteSql::MODE_UPSERT);
  const std::vector<const Element*> keys = lookup.All("key");
  for (const Element* key : keys) {
    const std::string& condition = key->Text("condition");
    if (condition != "=" && condition != "= ~NULL")
      step.Unsupported("the key <condition> " + Quote(condition), "use =");
    ARROW_RETURN_NOT_OK(writing.AddColumn(key->Text("field"), key->Text("name")));
    write.add_keys(key->Text("field"));
  }
  for (const Element* value : lookup.All("value")) {
    const std::string& column = value->Text("name");
    const std::string& field = value->Text("rename").empty() ? column : value->Text("rename");
    const auto key = std::ranges::find_if(
        keys, [&](const Element* own) { return SameName(own->Text("field"), column); });
    if (key == keys.end()) {
      ARROW_RETURN_NOT_OK(writing.AddColumn(column, field));
      if (!value->Flag("update", true)) write.add_insert_only(column);
    } else if (!SameName((*key)->Text("name"), field)) {
      step.Unsupported("setting the key " + Quote(column) + " from another field");
    }
  }
  ARROW_ASSIGN_OR_RAISE(const Field order,
                        writing.input.Find(step.Expanded("operation_order_field")));
  std::string flag = "case " + Formatted(SqlName(order.name), order);
  for (const auto& [tag, name] : {std::pair{"order_insert", "new"},
                                  {"order_update", "changed"},
                                  {"order_delete", "deleted"}}) {
    flag += " when " + SqlText(step.Expanded(tag)) + " then " + SqlText(name);
  }
  write.set_flag(writing.AddControl("flag", flag + " else 'identical' end"));
  if (xml.Flag("tablename_in_field")) {
    ARROW_ASSIGN_OR_RAISE(const Field name, writing.input.Find(step.Expanded("tablename_field")));
    writing.SetTableByRow(lookup.Text("schema"), Formatted(SqlName(name.name), name));
  } else {
    write.set_table(step.Table(write.connection(), lookup.Text("schema"), lookup.Text("table")));
  }
  return writing.Finish();
}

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

Status ExecSql(Step& step) {
  const Element& xml = step.xml();
  RefuseTexts(step, {"insert_field", "update_field", "delete_field", "read_field"});
  if (step.has_error_hop())
    step.Unsupported("an error hop", "a job writes all of its rows or none");
  for (const Element* other : step.others()) {
    if (step.Expand(other->Text("connection")) != step.Expanded("connection")) continue;
    step.Unsupported("running SQL on the connection that " + Quote(other->Text("name")) + " uses",
                     "move it to a pipeline of its own");
  }
  v1::ExecuteSql execute;
  ARROW_ASSIGN_OR_RAISE(*execute.mutable_connection(), step.Connection());
  ARROW_ASSIGN_OR_RAISE(const std::string sql, ReadSql(step, "replace_variables"));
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
  execute.add_sql(BindPasted(step, sql, arguments));
  execute.add_input(rows.name);
  *step.Add(rows, "executed").mutable_execute_sql() = std::move(execute);
  step.Output(std::move(input));
  return Status::OK();
}

}  // namespace

std::vector<Translator> TableTranslators() {
  return {{"TableInput", TableInput},
          {"TableOutput", TableOutput, Order::kShows, true},
          {"SynchronizeAfterMerge", SynchronizeAfterMerge, Order::kPasses, true},
          {"ExecSql", ExecSql, Order::kShows, true}};
}

}  // namespace tenon::hop
