#include "runtime/connectors/changes/read_changes.h"

#include <arrow/type.h>

#include <algorithm>
#include <set>
#include <vector>

#include "runtime/base/names.h"
#include "runtime/batch/frame.h"
#include "runtime/connectors/changes/log_source.h"
#include "runtime/connectors/sql/connection.h"

namespace tenon {
namespace {

/// One way to name a log. The first option that it needs tells it from the ways after it.
struct Form {
  std::vector<std::string> needs;
  std::vector<std::string> takes;
  const LogKind* kind;
};

Result<const LogKind*> KindOf(const v1::ReadChanges& options) {
  const Form forms[] = {
      {{"path", "table"}, {}, &kFileLog},
      {{"url"},
       {"poll_ms", "headers", "records", "next", "allow_partial", "allow_empty", "paging", "method",
        "body", "requests_per_second"},
       &kPollLog},
      {{"topic", "connection"}, {"table"}, &kKafkaLog},
      {{"connection", "table"}, {"slot", "publication"}, &kPostgresLog},
  };
  std::vector<const google::protobuf::FieldDescriptor*> fields;
  v1::ReadChanges::GetReflection()->ListFields(options, &fields);
  std::set<std::string> given;
  for (const auto* field : fields) given.emplace(field->name());
  given.erase("columns");
  if (given.erase("primary_key") == 0) {
    return Status::Invalid("it has no 'primary_key'; name the columns that tell rows apart");
  }
  for (const Form& form : forms) {
    const std::string& first = form.needs.front();
    if (!given.contains(first)) continue;
    for (const std::string& name : form.needs) {
      if (given.erase(name) == 0) return Status::Invalid("'", first, "' needs '", name, "' too");
    }
    for (const std::string& name : form.takes) given.erase(name);
    if (given.empty()) return form.kind;
    return Status::Invalid("'", *given.begin(), "' does not go with '", first, "'; drop one");
  }
  return Status::Invalid("it names no log; give 'connection' and 'table', 'connection' and ",
                         "'topic', 'url', or 'path' and 'table'");
}

/// Only its connection tells one kind of database from another.
Result<const LogKind*> KindOf(const v1::ReadChanges& options, const JobContext& job) {
  ARROW_ASSIGN_OR_RAISE(const LogKind* kind, KindOf(options));
  if (kind != &kPostgresLog) return kind;
  ARROW_ASSIGN_OR_RAISE(const sql::Target target, sql::FindTarget(job, options.connection()));
  return target.dialect == sql::Dialect::kMysql ? &kMysqlLog : kind;
}

}  // namespace

// The detail is the log's id, a zero, and the detail of its kind.
Result<v1::Discovery> DiscoverReadChanges(const v1::ReadChanges& options, bool survey,
                                          Context& context) {
  ARROW_ASSIGN_OR_RAISE(const LogKind* kind, KindOf(options, context.job));
  std::string log_id;
  ARROW_ASSIGN_OR_RAISE(v1::Discovery discovery, kind->discover(options, survey, context, log_id));
  std::erase(log_id, '\0');
  discovery.set_detail(log_id + '\0' + discovery.detail());
  return discovery;
}

Result<OperatorPtr> BindReadChanges(const v1::ReadChanges& options, Binding& binding) {
  ARROW_ASSIGN_OR_RAISE(const LogKind* kind, KindOf(options));
  v1::Discovery discovery = binding.discovery();
  if (kind == &kPostgresLog && discovery.detail().starts_with("mysql ")) kind = &kMysqlLog;
  ChangeSource::Table table{.log_id = discovery.detail().substr(0, discovery.detail().find('\0')),
                            .finite = DescribeLog(options).finite,
                            .strict = kind->strict,
                            .lists = kind->lists};
  discovery.mutable_detail()->erase(0, table.log_id.size() + 1);
  ARROW_ASSIGN_OR_RAISE(table.columns, DecodeSchema(discovery.schema()));
  ARROW_RETURN_NOT_OK(
      Prefix("'primary_key'",
             FindColumns(*table.columns, options.primary_key()).Value(&table.primary_key)));
  for (const int column : table.primary_key) {
    if (std::ranges::count(table.primary_key, column) == 1) continue;
    return Status::Invalid("'primary_key' has ", Quote(table.columns->field(column)->name()),
                           " twice; remove one");
  }
  return std::make_unique<LogSource>(std::move(table), *kind, options, std::move(discovery));
}

LogTraits DescribeLog(const v1::ReadChanges& options) {
  v1::ReadChanges declared;
  *declared.mutable_columns() = options.columns();
  return {.finite = !options.path().empty(),
          .sampled = !options.topic().empty() || !options.url().empty(),
          .declared = declared.SerializeAsString()};
}

void StripReadChanges(v1::ReadChanges& options) {
  options.clear_poll_ms();
  options.clear_headers();
  options.clear_requests_per_second();
  options.clear_allow_empty();
  options.clear_columns();
}

Status ResetLog(const v1::ReadChanges& options, const std::string& owner, Context& context,
                std::vector<std::string>& dropped) {
  ARROW_ASSIGN_OR_RAISE(const LogKind* kind, KindOf(options, context.job));
  return kind->reset == nullptr ? Status::OK() : kind->reset(options, owner, context, dropped);
}

}  // namespace tenon
