#include "runtime/connectors/files/source.h"

#include <arrow/type.h>

#include <set>
#include <utility>

#include "runtime/base/names.h"
#include "runtime/batch/frame.h"
#include "runtime/batch/gather.h"
#include "runtime/connectors/files/filesystem.h"
#include "runtime/values/columns.h"
#include "runtime/values/parse.h"
#include "runtime/values/types.h"

namespace tenon {
namespace {

static_assert(static_cast<int>(DateParts::kDayFirst) == v1::DATE_ORDER_DAY_FIRST &&
              static_cast<int>(DateParts::kMonthFirst) == v1::DATE_ORDER_MONTH_FIRST);

Result<ColumnRule> DeclaredColumn(const v1::ColumnType& column) {
  ColumnRule rule{.name = column.name(), .format = column.format()};
  if (!column.type().empty()) {
    ARROW_ASSIGN_OR_RAISE(rule.type, ParseType(column.type()));
    rule.declared = true;
  }
  if (column.has_pattern()) {
    if (!rule.declared || !rule.format.empty()) {
      return Status::Invalid("it has a 'pattern', so it needs a 'type' and no 'format'");
    }
    rule.pattern = std::make_shared<v1::Pattern>(column.pattern());
    std::vector<Fault> none;
    ARROW_RETURN_NOT_OK(ConvertCells({}, rule, {}, none));
  }
  if (rule.format.empty()) return rule;
  if (!rule.declared || !(IsTime(KindOf(*rule.type)) || rule.type->Equals(*TimeType()))) {
    return Status::Invalid(
        "it has a 'format', so its 'type' must be date, time, timestamp or timestamptz");
  }
  if (!IsDateFormat(rule.format)) {
    return Status::Invalid("its 'format' ", Quote(rule.format),
                           " is not in strptime's form; write it like %d/%m/%Y %H:%M:%S");
  }
  return rule;
}

Traits SourceTraits(const ScanPlan& plan, Traits traits) {
  traits.shape = Shape::kSource;
  arrow::FieldVector fields;
  for (const ColumnRule& rule : plan.rules) {
    std::shared_ptr<InferredColumn> column;
    if (!rule.declared && !rule.guess.empty()) {
      column = std::make_shared<InferredColumn>();
      static_cast<Inference&>(*column) = rule.guess.Infer();
      column->name = rule.name;
    }
    fields.push_back(arrow::field(rule.name, WithInference(rule.type, std::move(column))));
  }
  traits.output = arrow::schema(std::move(fields));
  if (plan.can_reject) {
    traits.rejected =
        arrow::schema({arrow::field("file", arrow::utf8()), arrow::field("line", arrow::int64()),
                       arrow::field("text", arrow::utf8()), arrow::field("error", arrow::utf8())});
  }
  return traits;
}

Result<Batch> RejectedRows(const std::string& file, std::span<const Rejection> rejections) {
  const int64_t rows = std::ssize(rejections);
  auto texts = [&](const std::string Rejection::* member) {
    return MakeTextColumn(arrow::utf8(), Validity(rows), [&](int64_t row, std::string& text) {
      text += member != nullptr ? rejections[row].*member : file;
    });
  };
  Batch batch{rows, std::vector<Column>(4)};
  ARROW_ASSIGN_OR_RAISE(batch.columns[0], texts(nullptr));
  ARROW_ASSIGN_OR_RAISE(batch.columns[1],
                        MakeColumn<int64_t>(arrow::int64(), Validity(rows),
                                            [&](int64_t row) { return rejections[row].line; }));
  ARROW_ASSIGN_OR_RAISE(batch.columns[2], texts(&Rejection::text));
  ARROW_ASSIGN_OR_RAISE(batch.columns[3], texts(&Rejection::error));
  return batch;
}

}  // namespace

Result<std::vector<ColumnRule>> DeclaredColumns(
    const google::protobuf::RepeatedPtrField<v1::ColumnType>& columns) {
  std::vector<ColumnRule> rules;
  std::set<std::string> names;
  for (const v1::ColumnType& column : columns) {
    if (column.name().empty()) return Status::Invalid("one of 'columns' has no name; add 'name'");
    if (!names.insert(column.name()).second) {
      return Status::Invalid("'columns' has ", Quote(column.name()), " twice; remove one");
    }
    Result<ColumnRule> rule = DeclaredColumn(column);
    ARROW_RETURN_NOT_OK(Prefix("column " + Quote(column.name()), rule.status()));
    rules.push_back(*std::move(rule));
  }
  return rules;
}

Status StoreRules(const std::vector<ColumnRule>& rules, v1::ScanDetail detail,
                  v1::Discovery& discovery) {
  while (detail.columns_size() < std::ssize(rules)) detail.add_columns();
  for (int i = 0; i < std::ssize(rules); ++i) {
    const ColumnRule& rule = rules[i];
    v1::ColumnForm& form = *detail.mutable_columns(i);
    if (!detail.surveyed() && !rule.declared && !form.from_folders() &&
        (rule.type->id() != arrow::Type::STRING || rule.guess.Infer() != Inference())) {
      discovery.set_types_sampled(true);
    }
    form.set_declared(rule.declared);
    form.set_format(rule.format);
    if (rule.pattern) *form.mutable_pattern() = *rule.pattern;
    rule.style.Store(*form.mutable_style());
    *form.mutable_facts() = rule.guess.facts();
    form.set_date_order(static_cast<v1::DateOrder>(rule.date_order));
  }
  discovery.set_detail(detail.SerializeAsString());
  return EncodeSchema(*ScanPlan{rules}.schema()).Value(discovery.mutable_schema());
}

Result<ScanPlan> ScanPlan::Load(const v1::Discovery& discovery) {
  ScanPlan plan;
  ARROW_ASSIGN_OR_RAISE(const SchemaPtr schema, DecodeSchema(discovery.schema()));
  if (!plan.detail.ParseFromString(discovery.detail()) ||
      plan.detail.columns_size() != schema->num_fields()) {
    return Status::IOError("what was discovered of the source is damaged; run the job again");
  }
  for (int i = 0; i < schema->num_fields(); ++i) {
    const v1::ColumnForm& form = plan.detail.columns(i);
    plan.rules.push_back({schema->field(i)->name(), schema->field(i)->type(), form.declared(),
                          form.format(), static_cast<DateParts>(form.date_order())});
    plan.rules.back().style = NumberStyle::Of(form.style());
    plan.rules.back().guess = TypeGuess(form.facts());
    if (form.has_pattern())
      plan.rules.back().pattern = std::make_shared<v1::Pattern>(form.pattern());
  }
  plan.demand.columns.assign(plan.rules.size(), true);
  return plan;
}

std::vector<std::string> ScanPlan::names() const {
  std::vector<std::string> names;
  names.reserve(rules.size());
  for (const ColumnRule& rule : rules) names.push_back(rule.name);
  return names;
}

SchemaPtr ScanPlan::schema() const {
  arrow::FieldVector fields;
  for (const ColumnRule& rule : rules) fields.push_back(arrow::field(rule.name, rule.type));
  return arrow::schema(std::move(fields));
}

bool ScanPlan::Reads(size_t column) const {
  const ColumnRule& rule = rules[column];
  return demand.columns[column] || (rule.declared && rule.type->id() != arrow::Type::STRING);
}

Source::Source(ScanPlan plan, Traits traits)
    : Operator(SourceTraits(plan, std::move(traits))), plan_(std::move(plan)) {}

std::vector<ColumnSet> Source::Prune(const Demand& demand) {
  plan_.demand = demand;
  for (int i = 0; i < std::ssize(plan_.rules) && !plan_.detail.surveyed(); ++i) {
    ColumnRule& rule = plan_.rules[i];
    const v1::ColumnFacts& facts = rule.guess.facts();
    const auto column = InferenceOf(traits().output->field(i)->type());
    // A JSON string may be followed by a number, and a declared number by one such as 1.234.
    const bool json_text =
        KindOf(*rule.type) == Kind::kText && !rule.guess.Has(Cell::Kind::kUntyped);
    const bool unproved = rule.has_style() && facts.style().points() + facts.style().commas() == 0;
    rule.watched = column ? column->relied_on || json_text : unproved;
  }
  return {};
}

Status RowFailure(const ScanPlan& plan, const std::string& what) {
  return Status::Invalid(what, plan.can_reject ? "; mend it, or read this transform's .rejected "
                                                 "output to set such rows aside"
                                               : "");
}

Status EmitSifted(Batch batch, const std::string& file, std::span<const Rejection> rejections,
                  Output& out) {
  if (rejections.empty()) return out.Emit(std::move(batch));
  ARROW_ASSIGN_OR_RAISE(Batch rejected, RejectedRows(file, rejections));
  ARROW_RETURN_NOT_OK(out.Emit(kRejectedPort, std::move(rejected)));
  std::vector<uint32_t> kept;
  for (uint32_t row = 0; row < batch.rows; ++row) {
    if (!rejections.empty() && rejections[0].row == row) {
      rejections = rejections.subspan(1);
    } else {
      kept.push_back(row);
    }
  }
  if (kept.empty()) return Status::OK();
  ARROW_ASSIGN_OR_RAISE(batch, Take(batch, kept));
  return out.Emit(std::move(batch));
}

Status InFile(const std::string& path, const Status& status) {
  if (status.ok() || status.IsCancelled()) return status;
  return status.message().find(path + "'") != std::string::npos ? status
                                                                : Prefix(QuotePath(path), status);
}

}  // namespace tenon
