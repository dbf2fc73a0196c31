// Database Join.

#include "runtime/base/names.h"
#include "runtime/hop/joins/joins.h"
#include "runtime/hop/joins/scratch.h"
#include "tenon/v1/pipeline.pb.h"

namespace tenon::hop {

Status TranslateDatabaseJoin(Step& step) {
  const Element& xml = step.xml();
  v1::DatabaseJoin join;
  ARROW_ASSIGN_OR_RAISE(*join.mutable_connection(), step.Connection());
  ARROW_ASSIGN_OR_RAISE(*join.mutable_sql(), step.Sql("replace_vars"));
  if (xml.Flag("outer_join")) join.set_type(v1::JOIN_TYPE_LEFT);
  ARROW_ASSIGN_OR_RAISE(const int64_t limit, xml.Integer("rowlimit"));
  if (limit > 0) join.set_limit(limit);
  ARROW_RETURN_NOT_OK(ReadCache(xml, xml.Flag("cache"), *join.mutable_cache()));

  ARROW_ASSIGN_OR_RAISE(Stream rows, step.Input());
  Fields output = rows.fields;
  Scratch scratch(step, output);
  for (const std::string& name : xml.Texts("parameter/field/name")) {
    const Result<Field> field = rows.Find(name);
    ARROW_RETURN_NOT_OK(Prefix("its parameters", field.status()));
    join.add_parameters(scratch.Column(step.Bound(join.connection(), *field), "as bound").name);
  }
  scratch.Flush(rows);
  if (step.has_error_hop()) join.set_error_column(scratch.Name("error of the query"));
  join.add_input(rows.name);
  *step.Add(rows, "joined").mutable_database_join() = join;
  const auto given = std::ssize(rows.fields);
  ARROW_RETURN_NOT_OK(step.Describe(rows));
  output.insert(output.end(), rows.fields.begin() + given, rows.fields.end());
  if (step.has_error_hop()) {
    const std::string error = SqlName(output.back().name);
    output.pop_back();
    step.Reject({.rows = step.Filter(rows, error + " is null"),
                 .description = error,
                 .code = SqlText("DBJOIN001")});
  }
  step.Keep(rows, output);
  step.Output(rows);
  return Status::OK();
}

}  // namespace tenon::hop
