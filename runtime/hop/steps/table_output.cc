// Table Output, PostgreSQL Bulk Loader and Synchronize After Merge.

#include <algorithm>
#include <format>

#include "runtime/base/names.h"
#include "runtime/connectors/sql/table.h"
#include "runtime/hop/steps/steps.h"
#include "tenon/v1/pipeline.pb.h"

namespace tenon::hop {
namespace {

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
    writing.rows_ = writing.input;
    return writing;
  }

  Status AddColumn(const std::string& column, const std::string& field) {
    ARROW_ASSIGN_OR_RAISE(const Field found, input.Find(field));
    Computed bound = step_.Bound(write.connection(), found);
    bound.field.name = column;
    Add(std::move(bound));
    return Status::OK();
  }

  void Add(Computed column) {
    fields.push_back(column.field);
    columns_.push_back(std::move(column));
  }

  /// Adds a column that is not written, and gives its name.
  std::string AddControl(const std::string& name, std::string expr) {
    Add({{.name = FreeName(fields, name)}, std::move(expr)});
    return fields.back().name;
  }

  /// Fills a column with the rows' numbers.
  void AddCounter(const std::string& column) {
    Add({{column, Type::kInteger}, SqlName(step_.Number(rows_, "row", /*gaps=*/false))});
  }

  /// Has each row go to the table that `name`, an expression, gives.
  void SetTableByRow(const std::string& schema, const std::string& name) {
    std::string start = step_.Table(write.connection(), schema, "t");
    start.pop_back();
    write.set_table_column(
        AddControl("table name", start.empty() ? name : SqlText(start) + " || " + name));
  }

  Status Finish() {
    const auto may_differ = [](const Computed& column) {
      return column.field.type != Type::kString && column.field.type != Type::kInteger;
    };
    // The keys and the flag of an upsert go by their names.
    if (write.keys().empty() && !write.table().empty() &&
        std::ranges::any_of(columns_, may_differ)) {
      step_.FitColumns(write.connection(), write.table(), columns_);
    }
    Project(step_, rows_, columns_);
    write.add_input(rows_.name);
    *step_.Add(rows_, "written").mutable_write_sql() = write;
    return OutputWritten(step_, input);
  }

  v1::WriteSql write;
  Stream input;
  Fields fields;

 private:
  explicit Writing(Step& step) : step_(step) {}

  Step& step_;
  Stream rows_;
  std::vector<Computed> columns_;
};

/// Gives the Table Output that truncates this one's table, which may be itself, or null.
const Element* TruncaterOf(const Step& step) {
  if (step.xml().Flag("truncate")) return &step.xml();
  for (const Element* other : step.others()) {
    const auto agrees = [&](const char* tag) {
      return step.Expand(other->Text(tag)) == step.Expanded(tag);
    };
    if (other->Text("type") == "TableOutput" && other->Flag("truncate") &&
        !other->Flag("tablename_in_field") && !other->Flag("partitioning_enabled") &&
        agrees("connection") && agrees("schema") && agrees("table")) {
      return other;
    }
  }
  return nullptr;
}

/// Hop's TRUNCATE would fail, where a DELETE changes the other table.
Status RefuseCascades(Step& step, const v1::WriteSql& write) {
  const sql::Dialect dialect = step.HabitsOf(write.connection()).dialect;
  // There Hop deletes too.
  if (dialect == sql::Dialect::kSqlite) return Status::OK();
  const sql::TableName name = sql::TableName::Parse(write.table()).ValueOr({});
  const auto in_hex = [](const std::string& text) {
    std::string hex;
    for (const unsigned char byte : text) hex += std::format("{:02x}", byte);
    return "x'" + hex + "'";
  };
  const std::string query =
      dialect == sql::Dialect::kMysql
          ? std::format(
                "select table_name from information_schema.referential_constraints where "
                "delete_rule in ('CASCADE', 'SET NULL') and table_name <> referenced_table_name "
                "and referenced_table_name = {} and unique_constraint_schema = {}",
                in_hex(name.name), name.schema.empty() ? "database()" : in_hex(name.schema))
          : "select conrelid::regclass::text from pg_constraint where confdeltype in ('c', 'n', "
            "'d') and conrelid <> confrelid and confrelid = to_regclass(" +
                SqlText(step.TableInSql(write.connection(), write.table())) + ")";
  const Lines found = step.Query(write.connection(), query).ValueOr({});
  if (found.empty()) return Status::OK();
  return Status::Invalid("truncating its table would also change ", Quote(found[0][0].value_or("")),
                         ", whose foreign key cascades; empty the tables with SQL instead");
}

/// In MySQL, Hop's TRUNCATE starts an AUTO_INCREMENT column afresh, which a DELETE does not.
void NumberAfresh(Step& step, Writing& writing) {
  const v1::WriteSql& write = writing.write;
  if (step.HabitsOf(write.connection()).dialect != sql::Dialect::kMysql) return;
  const std::string table = step.TableInSql(write.connection(), write.table());
  const Lines found = step.Query(write.connection(), "show columns from " + table +
                                                         " where extra like '%auto_increment%'")
                          .ValueOr({});
  const std::string column = found.empty() ? "" : found[0][0].value_or("");
  if (column.empty() || FindField(writing.fields, column) != nullptr) return;
  const auto is_rival = [&](const Element* other) {
    return SameName(step.Expand(other->Text("table")), step.Expanded("table"));
  };
  if (step.copies() > 1 || std::ranges::any_of(step.others(), is_rival)) {
    step.Warn("the table has several writers, so " + Quote(column) + " counts on from before");
  } else {
    writing.AddCounter(column);
  }
}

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
    // All the writers of a table must replace it, or none; it is then emptied once.
    if (const Element* truncater = TruncaterOf(step)) {
      ARROW_RETURN_NOT_OK(RefuseCascades(step, write));
      NumberAfresh(step, writing);
      write.set_mode(v1::WriteSql::MODE_REPLACE);
      write.set_keep_if_empty(truncater->Flag("only_when_have_rows"));
    }
  }
  return Status::OK();
}

}  // namespace

Status TranslateTableOutput(Step& step) {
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

Status TranslatePgBulkLoader(Step& step) {
  const Element& xml = step.xml();
  RefuseTexts(step, {"dbNameOverride", "db_override"});
  ARROW_ASSIGN_OR_RAISE(Writing writing, Writing::Start(step));
  if (!xml.Has("mapping")) return Status::Invalid("it has no <mapping>; list the fields to load");
  for (const Element* mapping : xml.All("mapping")) {
    // Hop's two tags are the wrong way round: this one names the column.
    ARROW_ASSIGN_OR_RAISE(Field field, writing.input.Find(mapping->Text("field_name")));
    std::string value = SqlName(field.name);
    if (IsTemporal(field.type) && SameName(mapping->Text("date_mask"), "DATE")) {
      value = Call("date_trunc", {"'day'", value});
    }
    field.name = mapping->Text("stream_name");
    writing.Add({field, value});
  }
  v1::WriteSql& write = writing.write;
  write.set_table(step.Table(write.connection(), xml.Text("schema"), xml.Text("table")));
  if (SameName(step.Expanded("load_action"), "TRUNCATE")) {
    ARROW_RETURN_NOT_OK(RefuseCascades(step, write));
    write.set_mode(v1::WriteSql::MODE_REPLACE);
    write.set_keep_if_empty(true);
  }
  return writing.Finish();
}

Status TranslateSynchronizeAfterMerge(Step& step) {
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

}  // namespace tenon::hop
