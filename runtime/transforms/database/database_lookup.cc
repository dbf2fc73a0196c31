#include "runtime/transforms/database/database_lookup.h"

#include <arrow/type.h>

#include <algorithm>
#include <map>
#include <utility>

#include "runtime/base/names.h"
#include "runtime/base/text.h"
#include "runtime/connectors/sql/connection.h"
#include "runtime/connectors/sql/stored_form.h"
#include "runtime/transforms/database/cached_lookup.h"
#include "runtime/transforms/database/candidate_index.h"
#include "runtime/transforms/lookup/appender.h"
#include "runtime/values/columns.h"
#include "runtime/values/types.h"
#include "tenon/v1/databases.pb.h"
#include "tenon/v1/discovery.pb.h"

namespace tenon {
namespace {

using Op = RowCondition::Op;
using Options = v1::DatabaseLookup;

const auto& LookupKeys(const Options& options) {
  return options.lookup_keys().empty() ? options.keys() : options.lookup_keys();
}

SchemaPtr WithIndicator(const SchemaPtr& schema, const Options& options) {
  arrow::FieldVector fields = schema->fields();
  if (!options.indicator().empty()) AppendField(fields, options.indicator(), arrow::utf8());
  return arrow::schema(std::move(fields));
}

/// A database cannot be asked for keys by tenon's loose spelling of them.
v1::LookupCache CacheOf(const Options& options) {
  v1::LookupCache cache = options.cache();
  if (options.ignore().empty()) return cache;
  cache.set_enabled(true);
  cache.set_load_all(true);
  return cache;
}

/// `several` lists rows in order.
Result<Column> Indicator(const std::vector<RowId>& found, const std::vector<int64_t>& several) {
  return MakeTextColumn(arrow::utf8(), Validity(std::ssize(found)),
                        [&](int64_t row, std::string& text) {
                          text += found[row] == kNoRow                       ? "none"
                                  : std::ranges::binary_search(several, row) ? "many"
                                                                             : "one";
                        });
}

class DatabaseLookup final : public TableLookup {
 public:
  struct Parts {
    SchemaPtr input;
    sql::KeyQuery query;
    CandidateIndex::Rules rules;

    /// The input's columns that a message about a row shows.
    KeySpec shown;
  };

  DatabaseLookup(const Options& options, const Binding& binding, Parts parts, Appender appender)
      : TableLookup(binding, options.connection(), CacheOf(options), std::move(parts.query),
                    WithIndicator(appender.output(), options), WithIndicator(parts.input, options),
                    appender.drops()),
        input_(std::move(parts.input)),
        shown_(std::move(parts.shown)),
        rules_(std::move(parts.rules)),
        appender_(std::move(appender)),
        indicates_(!options.indicator().empty()),
        fails_(options.on_duplicate() == v1::ON_DUPLICATE_FAIL),
        warns_(options.order_by().empty() &&
               options.on_duplicate() == v1::ON_DUPLICATE_UNSPECIFIED &&
               rules_.conditions.empty()) {}

  std::vector<ColumnSet> Prune(const Demand& demand) override {
    ColumnSet needed(input_->num_fields());
    appender_.Prune(demand, needed, query_.columns);
    MarkKeys(shown_, needed);
    for (const RowCondition& condition : rules_.conditions)
      query_.columns[condition.table_column] = true;
    for (const SortColumn& by : rules_.order) query_.columns[by.column] = true;
    return {needed};
  }

 private:
  Result<std::shared_ptr<const Cache>> IndexRows(std::vector<Batch> rows,
                                                 int threads) const override {
    return CandidateIndex::Build(rules_, std::move(rows), threads);
  }

  const JoinTable& TableOf(const Cache& index) const override {
    return static_cast<const CandidateIndex&>(index).table();
  }

  Status Match(const Batch& batch, const Cache& cache, Context& context,
               Output& out) const override {
    const auto& index = static_cast<const CandidateIndex&>(cache);
    std::vector<RowId> found;
    std::vector<int64_t> all_ambiguous;
    ARROW_ASSIGN_OR_RAISE(const int64_t ambiguous,
                          index.Find(batch, found, indicates_ ? &all_ambiguous : nullptr));
    if (ambiguous >= 0 && (fails_ || warns_)) {
      const std::string several = "table " + query_.table.name.Shown() + " has several rows for " +
                                  DescribeKey(shown_, *input_, batch, ambiguous);
      if (fails_) {
        return Status::Invalid(several,
                               ", and on_duplicate is fail; add keys or conditions, or choose one "
                               "with order_by and on_duplicate: first");
      }
      context.warnings.emplace("duplicate",
                               several + ", and the first is taken; choose one with order_by");
    }
    Batch rows = batch;
    if (indicates_) {
      // The appender keeps what follows the input's own columns last.
      ARROW_ASSIGN_OR_RAISE(Column indicator, Indicator(found, all_ambiguous));
      rows.columns.insert(rows.columns.begin() + input_->num_fields(), std::move(indicator));
    }
    return appender_.Emit(rows, index.rows(), found, context, out);
  }

  const SchemaPtr input_;
  const KeySpec shown_;
  const CandidateIndex::Rules rules_;
  Appender appender_;
  const bool indicates_;
  const bool fails_;
  const bool warns_;
};

/// Sorts keys and conditions into what the database is asked and what is tested here.
class Binder {
 public:
  Binder(const Options& options, Binding& binding, SchemaPtr input, sql::Table table)
      : options_(options),
        binding_(binding),
        input_{"input", std::move(input)},
        table_{"lookup", table.schema()} {
    parts_.input = input_.schema;
    parts_.query.table = std::move(table);
  }

  Result<OperatorPtr> Bind() {
    ARROW_ASSIGN_OR_RAISE(input_.columns, FindColumns(*input_.schema, options_.keys()));
    for (const std::string& name : LookupKeys(options_)) {
      ARROW_ASSIGN_OR_RAISE(table_.columns.emplace_back(), table().Find(name));
    }
    const std::vector<int> lookup_keys = table_.columns;
    for (const Options::Condition& condition : options_.conditions()) {
      ARROW_RETURN_NOT_OK(
          Prefix("the condition on " + Quote(condition.lookup_column()), AddCondition(condition)));
    }
    ARROW_ASSIGN_OR_RAISE(BoundKeys keys, BindKeys({input_, table_}, options_.nulls_equal(),
                                                   IgnoredOf(options_.ignore())));
    parts_.query.respelt =
        sql::MatchAsStored(*input_.schema, keys.sides[0], table(), keys.sides[1], /*rounds=*/false);
    for (const std::string& warning : keys.warnings) binding_.Warn(warning);
    parts_.query.input_key = parts_.rules.input_key = parts_.shown = keys.sides[0];
    parts_.query.table_key = parts_.rules.table_key = keys.sides[1];
    for (const RowCondition& condition : parts_.rules.conditions) {
      if (std::ranges::count(parts_.shown, condition.input_column, &KeyColumn::column) == 0) {
        parts_.shown.push_back({condition.input_column});
      }
    }
    parts_.rules.seek_second =
        options_.on_duplicate() == v1::ON_DUPLICATE_FAIL || !options_.indicator().empty();
    ARROW_ASSIGN_OR_RAISE(
        Appender appender,
        Appender::Bind(input_.schema, parts_.shown, *table_.schema, lookup_keys,
                       {options_.fields().begin(), options_.fields().end()}, options_.on_miss()));
    appender.set_matched_key(keys.sides[0]);
    ARROW_RETURN_NOT_OK(AddOrder());
    return std::make_unique<DatabaseLookup>(options_, binding_, std::move(parts_),
                                            std::move(appender));
  }

 private:
  sql::Table& table() { return parts_.query.table; }

  Status AddCondition(const Options::Condition& condition) {
    static const std::map<std::string, Op> kComparisons = {
        {"<>", Op::kNotEqual},    {"!=", Op::kNotEqual}, {"<", Op::kLess},
        {"<=", Op::kLessOrEqual}, {">", Op::kGreater},   {">=", Op::kGreaterOrEqual},
        {"like", Op::kLike}};
    ARROW_ASSIGN_OR_RAISE(const int column, table().Find(condition.lookup_column()));
    std::string op = condition.op().empty() ? "=" : LowerAscii(condition.op());
    std::ranges::replace(op, ' ', '_');
    const bool tests_null = op == "is_null" || op == "is_not_null";
    if (!tests_null && op != "=" && op != "between" && !kComparisons.contains(op)) {
      return Status::Invalid("unknown op ", Quote(condition.op()),
                             "; use = <> < <= > >= like between is_null or is_not_null");
    }
    if (condition.column().empty() != tests_null ||
        condition.column2().empty() == (op == "between")) {
      return Status::Invalid(op, " takes ",
                             tests_null        ? "no 'column'"
                             : op == "between" ? "'column' and 'column2'"
                                               : "'column' and no 'column2'",
                             "; give just that");
    }
    if (tests_null) {
      (op == "is_null" ? parts_.query.null_columns : parts_.query.filled_columns).push_back(column);
      return Status::OK();
    }
    if (op == "between") {
      ARROW_RETURN_NOT_OK(AddComparison(column, Op::kGreaterOrEqual, condition.column()));
      return AddComparison(column, Op::kLessOrEqual, condition.column2());
    }
    if (op != "=") return AddComparison(column, kComparisons.at(op), condition.column());
    table_.columns.push_back(column);
    return FindColumn(*input_.schema, condition.column()).Value(&input_.columns.emplace_back());
  }

  Status AddComparison(int column, Op op, const std::string& input_name) {
    ARROW_ASSIGN_OR_RAISE(const int input_column, FindColumn(*input_.schema, input_name));
    TypePtr type = arrow::utf8();
    if (op != Op::kLike) {
      const std::vector<KeySide> sides = {{input_.label, input_.schema, {input_column}},
                                          {table_.label, table_.schema, {column}}};
      ARROW_ASSIGN_OR_RAISE(type, CommonOrderType(sides[0], sides[1]));
      if (!IsSortable(*type))
        return Status::Invalid(TypeName(*type), " has no order; cast ", Quote(input_name));
      const BoundKeys pair = BindValues(sides, false).ValueOr({});
      if (KindOf(*type) == Kind::kText && !pair.warnings.empty())
        binding_.Warn(pair.warnings.front());
    }
    parts_.rules.conditions.push_back({column, op, input_column, std::move(type)});
    parts_.query.filled_columns.push_back(column);
    return Status::OK();
  }

  /// Ties go by the primary key, else by where the rows are stored, and then by their values: so
  /// the choice never depends on how the database found them.
  Status AddOrder() {
    std::vector<SortColumn>& order = parts_.rules.order;
    for (const v1::SortKey& by : options_.order_by()) {
      ARROW_ASSIGN_OR_RAISE(const int column, table().Find(by.name()));
      order.push_back({column, by.descending(), by.nulls_first()});
    }
    sql::SqlColumns& columns = table().columns;
    const int count = static_cast<int>(columns.size());
    const bool has_primary = std::ranges::any_of(columns, &sql::SqlColumn::primary);
    const bool by_position = !has_primary && !table().position.name.empty();
    if (by_position) {
      order.push_back({count});
      columns.push_back(table().position);
    }
    // Positions repeat between the partitions of a table, so the fields come after them too.
    for (int i = 0; i < count; ++i) {
      if (has_primary ? columns[i].primary : IsField(i)) order.push_back({i});
    }
    if (options_.on_duplicate() != v1::ON_DUPLICATE_LAST) return Status::OK();
    for (SortColumn& by : order) by = {by.column, !by.descending, !by.nulls_first};
    return Status::OK();
  }

  bool IsField(int column) {
    return options_.fields().empty() ||
           std::ranges::any_of(options_.fields(), [&](const v1::LookupField& field) {
             return FindColumn(*table_.schema, field.name()).ValueOr(-1) == column;
           });
  }

  const Options& options_;
  Binding& binding_;
  KeySide input_;
  KeySide table_;
  DatabaseLookup::Parts parts_;
};

}  // namespace

Result<v1::Discovery> DiscoverDatabaseLookup(const Options& options, bool survey,
                                             Context& context) {
  if (options.keys().empty() && options.conditions().empty()) {
    return Status::Invalid("it has nothing to match by; add 'keys' or 'conditions'");
  }
  const v1::LookupCache& cache = options.cache();
  if (!options.ignore().empty() &&
      ((cache.has_enabled() && !cache.enabled()) || cache.size() > 0 || cache.has_ttl_ms())) {
    return Status::Invalid("with 'ignore' the table is read whole, once; leave out 'cache'");
  }
  std::vector<std::string> used;
  if (!options.fields().empty()) {
    used.assign(LookupKeys(options).begin(), LookupKeys(options).end());
    for (const auto& field : options.fields()) used.push_back(field.name());
    for (const auto& condition : options.conditions()) used.push_back(condition.lookup_column());
    for (const auto& by : options.order_by()) used.push_back(by.name());
  }
  return TableLookup::Discover(options.connection(), options.table(), used, survey, context);
}

Result<OperatorPtr> BindDatabaseLookup(const Options& options, Binding& binding) {
  ARROW_ASSIGN_OR_RAISE(const Input input, binding.AddInput("input", options.input()));
  ARROW_ASSIGN_OR_RAISE(sql::Table table, sql::Table::Decode(binding.discovery().detail()));
  return Binder(options, binding, input.schema, std::move(table)).Bind();
}

}  // namespace tenon
