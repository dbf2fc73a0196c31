#include "runtime/hop/step.h"

#include <arrow/type.h>

#include <algorithm>
#include <format>
#include <sstream>

#include "runtime/base/names.h"
#include "runtime/base/text.h"
#include "runtime/hop/masks.h"
#include "runtime/hop/project.h"
#include "runtime/values/inferred.h"
#include "tenon/v1/pipeline.pb.h"

namespace tenon::hop {
namespace {

std::string Enclose(std::string_view text, char quote) {
  std::string enclosed(1, quote);
  for (const char c : text) enclosed.append(c == quote ? 2 : 1, c);
  return enclosed + quote;
}

}  // namespace

std::string SqlName(std::string_view name) { return Enclose(name, '"'); }
std::string SqlText(std::string_view text) { return Enclose(text, '\''); }

bool IsShown(std::string_view log_level) {
  const std::string level = LowerAscii(log_level);
  const char* const hidden[] = {"nothing", "detailed", "debug", "rowlevel"};
  return std::ranges::none_of(hidden, [&](const char* name) { return level.ends_with(name); });
}

Result<Field> Stream::Find(std::string_view field) const {
  if (const Field* found = FindField(fields, field)) return *found;
  if (unknown) return Field{.name = std::string(field)};
  std::vector<std::string> names;
  names.reserve(fields.size());
  for (const Field& own : fields) names.push_back(own.name);
  return Status::Invalid("no field ", Quote(field), "; ", Suggest(field, names));
}

void Step::Compute(Stream& rows, const std::vector<Computed>& columns) {
  if (columns.empty()) return;
  const std::string input = rows.name;
  v1::Compute& compute = *Add(rows, "computed").mutable_compute();
  compute.add_input(input);
  for (const auto& [field, expr] : columns) {
    v1::NamedExpression& column = *compute.add_columns();
    column.set_name(field.name);
    column.set_expr(expr);
    const auto taken = std::ranges::find(rows.fields, field.name, &Field::name);
    (taken == rows.fields.end() ? rows.fields.emplace_back() : *taken) = field;
  }
}

Stream Step::Filter(Stream& rows, const std::string& where) {
  const std::string input = rows.name;
  v1::Filter& filter = *Add(rows, "filtered").mutable_filter();
  filter.add_input(input);
  filter.set_where(where);
  Stream others = rows;
  others.name += ".rejected";
  return others;
}

void Step::Select(Stream& rows, const std::vector<Selected>& columns) {
  const auto stays = [](const Selected& column, const Field& field) {
    return column.from == field.name && column.field.name == field.name;
  };
  Fields fields;
  fields.reserve(columns.size());
  for (const Selected& column : columns) fields.push_back(column.field);
  if (!std::ranges::equal(columns, rows.fields, stays)) {
    const std::string input = rows.name;
    v1::Select& select = *Add(rows, "selected").mutable_select();
    select.add_input(input);
    for (const Field& field : columns.empty() ? rows.fields : Fields()) select.add_drop(field.name);
    for (const auto& [field, from] : columns) {
      v1::Select::Column& column = *select.add_columns();
      column.set_name(from);
      if (field.name != from) column.set_as(field.name);
    }
  }
  rows.fields = std::move(fields);
}

void Step::Keep(Stream& rows, const Fields& fields) {
  std::vector<Selected> columns;
  columns.reserve(fields.size());
  for (const Field& field : fields) columns.push_back({field, field.name});
  Select(rows, columns);
}

std::string Step::Number(Stream& rows, const std::string& name, bool gaps) {
  const std::string input = rows.name;
  v1::NumberRows& number = *Add(rows, "numbered").mutable_number_rows();
  number.add_input(input);
  number.set_as(FreeName(rows.fields, name));
  number.set_gaps(gaps);
  rows.fields.push_back({.name = number.as(), .type = Type::kInteger});
  return number.as();
}

void Step::Sort(Stream& rows, const std::vector<Ranking>& by, std::string_view purpose) {
  if (by.empty()) return;
  const std::string input = rows.name;
  v1::Sort& sort = *Add(rows, purpose).mutable_sort();
  sort.add_input(input);
  for (const auto& [column, descending] : by) {
    v1::SortKey& key = *sort.add_by();
    key.set_name(column);
    key.set_descending(descending);
    key.set_nulls_first(!descending);
  }
}

void Step::Abort(Stream& rows, int64_t most, const std::string& message) {
  const std::string input = rows.name;
  v1::Abort& abort = *Add(rows, "checked").mutable_abort();
  abort.add_input(input);
  abort.set_max_rows(most);
  abort.set_message(message);
}

Stream Step::Count(const Stream& rows, const std::string& name) {
  Stream count{.fields = {{.name = name, .type = Type::kInteger}}};
  v1::Aggregate& aggregate = *Add(count, "counted").mutable_aggregate();
  aggregate.add_input(rows.name);
  v1::NamedExpression& column = *aggregate.add_columns();
  column.set_name(name);
  column.set_expr("count(*)");
  return count;
}

Stream Step::Concatenate(const std::vector<Stream>& parts) {
  Stream all = parts.front();
  if (parts.size() == 1) return all;
  v1::Filter& filter = *Add(all, "together").mutable_filter();
  for (const Stream& part : parts) filter.add_input(part.name);
  filter.set_where("true");
  return all;
}

Result<std::string> Step::Sql(std::string_view expands) const {
  std::string sql = xml().Text("sql");
  if (const std::string& name = xml().Text("sql_from_file"); !name.empty()) {
    const Status read = ReadSmallText(access(), Path(name)).Value(&sql);
    if (!read.ok()) {
      return Status::Invalid("cannot read the SQL in ", Quote(Path(name)),
                             "; check <sql_from_file>");
    }
  }
  return xml().Flag(expands) ? Expand(sql) : sql;
}

Computed Step::Bound(const std::string& connection, const Field& field) const {
  Computed bound{field, SqlName(field.name)};
  if (field.type == Type::kString && !field.never_empty && empty_is_null()) {
    bound.expr = "nullif(" + bound.expr + ", '')";
  } else if (field.type == Type::kBoolean && !HabitsOf(connection).has_booleans) {
    bound = {{.name = field.name},
             "case " + bound.expr + " when true then 'Y' when false then 'N' end"};
  }
  bound.field.never_empty = true;
  return bound;
}

bool Step::FitColumns(const std::string& connection, const std::string& table,
                      std::span<Computed> values) {
  std::vector<std::string> names;
  for (const Computed& value : values) {
    if (FindName(names, value.field.name) < 0) names.push_back(value.field.name);
  }
  const Result<arrow::FieldVector> stored = Columns(connection, table, names);
  if (!stored.ok()) return false;
  const sql::Dialect dialect = HabitsOf(connection).dialect;
  for (auto& [field, expr] : values) {
    const arrow::Field& column = *stored->at(FindName(names, field.name));
    const Field own = FieldOf(column);
    // SQLite keeps a fraction in any column.
    const bool whole =
        (own.type == Type::kInteger || own.scale == 0) && dialect != sql::Dialect::kSqlite;
    field.name = column.name();
    if (IsTemporal(field.type) && own.type == Type::kDate) {
      expr = std::format("cast({} as date)", expr);
    } else if (IsNumeric(field.type) && field.type != Type::kInteger && whole) {
      expr = Cast(expr, own);
      field = own;
    } else if (field.type == Type::kBigNumber && field.scale < 0 &&
               IsDeclaredNumeric(column.type())) {
      // Such a column would keep all 18 places.
      expr = JavaText(expr, field);
      field = {column.name()};
    } else if (field.type == Type::kBoolean && own.type == Type::kString &&
               dialect == sql::Dialect::kMysql) {
      expr = std::format("case {} when true then '1' when false then '0' end", expr);
      field = {column.name()};
    }
  }
  return true;
}

void Step::RefuseFlag(std::string_view path, std::string_view instead) {
  if (xml().Flag(path)) Unsupported("<" + std::string(path) + ">", instead);
}

}  // namespace tenon::hop
