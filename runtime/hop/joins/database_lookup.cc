// Database Lookup.

#include <arrow/type.h>
#include <re2/re2.h>

#include <algorithm>
#include <format>
#include <utility>

#include "runtime/base/names.h"
#include "runtime/base/text.h"
#include "runtime/hop/joins/joins.h"
#include "runtime/hop/joins/scratch.h"
#include "runtime/hop/masks.h"
#include "runtime/hop/values.h"
#include "runtime/values/types.h"
#include "tenon/v1/pipeline.pb.h"

namespace tenon::hop {
namespace {

/// Reads an ORDER BY of plain columns. False if it is anything else.
bool ReadOrder(const std::string& text, const Habits& habits, v1::DatabaseLookup& lookup) {
  static const RE2 item(R"re((?i)\s*(?:"([^"]+)"|`([^`]+)`|([\pL_][\pL\pN_$]*)))re"
                        R"re((?:\s+(asc|desc))?(?:\s+nulls\s+(first|last))?\s*(?:,|$))re");
  absl::string_view rest = text;
  while (!TrimBlanks(rest).empty()) {
    std::string quoted;
    std::string ticked;
    std::string bare;
    std::string direction;
    std::string nulls;
    if (!RE2::Consume(&rest, item, &quoted, &ticked, &bare, &direction, &nulls)) return false;
    v1::SortKey& key = *lookup.add_order_by();
    key.set_name(quoted.append(ticked).append(bare));
    key.set_descending(SameName(direction, "desc"));
    key.set_nulls_first(nulls.empty() ? habits.nulls_first() != key.descending()
                                      : SameName(nulls, "first"));
  }
  return true;
}

class DatabaseLookup {
 public:
  DatabaseLookup(Step& step, v1::DatabaseLookup lookup, Stream rows)
      : step_(step),
        xml_(step.xml().At("lookup")),
        lookup_(std::move(lookup)),
        rows_(std::move(rows)),
        output_(rows_.fields) {}

  Status Translate() {
    const std::vector<const Element*> keys = xml_.All("key");
    const std::vector<const Element*> values = xml_.All("value");
    if (keys.empty()) return Status::Invalid("it has no keys; list the fields to look up by");
    std::vector<std::string> names;
    names.reserve(keys.size());
    for (const Element* key : keys) names.push_back(key->Text("field"));
    for (const Element* value : values) names.push_back(value->Text("name"));
    ARROW_ASSIGN_OR_RAISE(const arrow::FieldVector columns,
                          step_.Columns(lookup_.connection(), lookup_.table(), names));
    // Where Hop loads all, it compares text itself.
    asks_ = step_.HabitsOf(lookup_.connection()).ignores_case() && !lookup_.cache().load_all() &&
            std::any_of(columns.begin(), columns.begin() + std::ssize(keys),
                        [](const auto& key) { return key->type()->id() == arrow::Type::STRING; });
    const size_t given = output_.size();
    for (size_t i = 0; i < values.size(); ++i) {
      ARROW_RETURN_NOT_OK(NameValue(*values[i], *columns[keys.size() + i]));
    }
    Scratch scratch(step_, output_);
    for (size_t i = 0; i < keys.size(); ++i) {
      ARROW_RETURN_NOT_OK(
          Prefix("the key " + Quote(names[i]), AddKey(*keys[i], *columns[i], scratch)));
    }
    scratch.Flush(rows_);
    indicator_ = scratch.Name("rows found");
    for (size_t i = 0; i < values.size(); ++i) {
      ARROW_RETURN_NOT_OK(
          Prefix("the value " + Quote(values[i]->Text("name")),
                 AddValue(*values[i], *columns[keys.size() + i], output_[given + i])));
    }
    if (values.empty()) {
      // No fields would mean all.
      v1::LookupField& field = *lookup_.add_fields();
      field.set_name(names.front());
      field.set_as(scratch.Name("key found"));
      appended_.push_back({.name = field.as()});
    }
    AddLookup();
    step_.Compute(rows_, conversions_);
    step_.Keep(rows_, output_);
    step_.Output(rows_);
    return Status::OK();
  }

 private:
  Status NameValue(const Element& value, const arrow::Field& column) {
    Field field = FieldOf(column);
    const std::string& declared = value.Text("type");
    if (!declared.empty() && !SameName(declared, "None")) {
      ARROW_ASSIGN_OR_RAISE(const Type type, ParseType(declared));
      if (type != field.type) field = {.type = type};
    }
    const std::string& rename = value.Text("rename");
    field.name = FreeName(output_, rename.empty() ? value.Text("name") : rename);
    output_.push_back(WideEnough(std::move(field), value.Text("default")));
    return Status::OK();
  }

  /// Gives the input column that holds a field in the type of the table's column.
  Result<std::string> Probe(const std::string& name, const arrow::Field& column, Scratch& scratch) {
    ARROW_ASSIGN_OR_RAISE(const Field field, rows_.Find(name));
    const Kind kind = KindOf(*column.type());
    Computed probe{field, SqlName(field.name)};
    if (field.type == Type::kString) probe = step_.Bound(lookup_.connection(), field);
    Field wanted = FieldOf(column);
    // A decimal column keeps its exact digits here, where Hop's field would be a Number.
    if (kind == Kind::kDecimal && wanted.type == Type::kNumber) wanted = {.type = Type::kBigNumber};
    const bool both_times = IsTime(kind) && field.type == Type::kDate;
    if (kind != Kind::kNull && !both_times) {
      ARROW_ASSIGN_OR_RAISE(probe.expr, ConvertKey(probe.expr, field, wanted));
    }
    if (IsZoned(*column.type())) probe.expr = "cast(" + probe.expr + " as timestamptz)";
    return scratch.Column(probe).name;
  }

  Status AddKey(const Element& key, const arrow::Field& column, Scratch& scratch) {
    std::string op = LowerAscii(TrimBlanks(key.Text("condition")));
    std::ranges::replace(op, ' ', '_');
    if (op.empty() || op == "=") {
      lookup_.add_lookup_keys(key.Text("field"));
      return Probe(key.Text("name"), column, scratch).Value(lookup_.add_keys());
    }
    v1::DatabaseLookup::Condition& condition = *lookup_.add_conditions();
    condition.set_lookup_column(key.Text("field"));
    condition.set_op(op);
    if (op == "is_null" || op == "is_not_null") return Status::OK();
    ARROW_ASSIGN_OR_RAISE(*condition.mutable_column(), Probe(key.Text("name"), column, scratch));
    if (op != "between") return Status::OK();
    return Probe(key.Text("name2"), column, scratch).Value(condition.mutable_column2());
  }

  Status AddValue(const Element& value, const arrow::Field& column, const Field& field) {
    v1::LookupField& appended = *lookup_.add_fields();
    appended.set_name(value.Text("name"));
    appended.set_as(field.name);
    appended_.push_back(field);

    const Field stored = FieldOf(column);
    const std::string plain = SqlName(field.name);
    std::string expr = tenon::TypeName(*column.type()) == NativeType(stored) && !asks_
                           ? plain
                           : Cast(plain, stored);
    ARROW_ASSIGN_OR_RAISE(expr, Convert(expr, stored, field));
    if (field.type == Type::kString) expr = Trimmed(expr, ParseTrim(value.Text("trim_type")));
    const std::string& text = value.Text("default");
    if (field.type == Type::kString ? !text.empty() : !TrimBlanks(text).empty()) {
      const Result<std::string> fallback = NativeText(text, {.type = field.type});
      ARROW_RETURN_NOT_OK(Prefix("its default", fallback.status()));
      if (expr == plain) {
        appended.set_default_(*fallback);
      } else {
        lookup_.set_indicator(indicator_);
        expr = std::format("case when {} = 'none' then {} else {} end", SqlName(indicator_),
                           Cast(SqlText(*fallback), field), expr);
      }
    }
    if (expr != plain) conversions_.push_back({field, expr});
    return Status::OK();
  }

  /// Does the lookup by Hop's own query, so that the columns' collations decide what matches.
  void AddQuery() {
    const std::string& connection = lookup_.connection();
    const auto spelt = [&](const std::string& name) { return step_.ColumnInSql(connection, name); };
    v1::DatabaseJoin join;
    std::string sql = "select ";
    for (const v1::LookupField& field : lookup_.fields()) {
      sql += spelt(field.name()) + " as " + spelt('"' + field.as() + '"') + ", ";
    }
    sql += "count(*) over () as " + spelt(indicator_) + " from " +
           step_.TableInSql(connection, lookup_.table()) + " where 1 = 1";
    for (int i = 0; i < lookup_.keys_size(); ++i) {
      sql += " and " + spelt(lookup_.lookup_keys(i)) + " = ?";
      join.add_parameters(lookup_.keys(i));
    }
    for (const v1::DatabaseLookup::Condition& condition : lookup_.conditions()) {
      std::string op = condition.op();
      std::ranges::replace(op, '_', ' ');
      if (!IsSqlCondition(op)) step_.Unsupported("the key <condition> " + Quote(op));
      sql += " and " + spelt(condition.lookup_column()) + " " + op;
      for (const std::string* column : {&condition.column(), &condition.column2()}) {
        if (column->empty()) continue;
        sql += column == &condition.column() ? " ?" : " and ?";
        join.add_parameters(*column);
      }
    }
    const char* before = " order by ";
    for (const v1::SortKey& key : lookup_.order_by()) {
      sql += std::exchange(before, ", ") + spelt(key.name()) + (key.descending() ? " desc" : "");
    }
    join.add_input(rows_.name);
    join.set_connection(connection);
    join.set_sql(sql);
    join.set_limit(1);
    if (lookup_.on_miss() != v1::ON_MISS_DROP) join.set_type(v1::JOIN_TYPE_LEFT);
    *join.mutable_cache() = lookup_.cache();
    *step_.Add(rows_, "looked up").mutable_database_join() = std::move(join);
    rows_.fields = Concatenated(rows_.fields, appended_);
    rows_.fields.push_back({.name = indicator_});
    const std::string found = SqlName(indicator_);
    step_.Compute(rows_,
                  {{{.name = indicator_},
                    std::format("case when {0} is null then 'none' when cast({0} as int64) = 1 "
                                "then 'one' else 'many' end",
                                found)}});
    if (lookup_.on_duplicate() != v1::ON_DUPLICATE_FAIL) return;
    Stream several = step_.Filter(rows_, found + " <> 'many'");
    step_.Abort(several, 0, "several rows match; add a key, or clear <fail_on_multiple>");
  }

  void AddLookup() {
    const bool fails = xml_.Flag("fail_on_multiple");
    const bool eats = xml_.Flag("eat_row_on_failure");
    if (eats) lookup_.set_on_miss(v1::ON_MISS_DROP);
    // Where Hop loads all into a hash table, each row takes the place of those before it.
    const bool hashed = lookup_.cache().load_all() &&
                        std::ranges::all_of(lookup_.conditions(), [](const auto& condition) {
                          return condition.op() == "is_null";
                        });
    lookup_.set_on_duplicate(fails && !step_.has_error_hop() ? v1::ON_DUPLICATE_FAIL
                             : hashed                        ? v1::ON_DUPLICATE_LAST
                                                             : v1::ON_DUPLICATE_FIRST);
    if (step_.has_error_hop()) lookup_.set_indicator(indicator_);
    if (asks_) {
      AddQuery();
    } else {
      lookup_.add_input(rows_.name);
      *step_.Add(rows_, "looked up").mutable_database_lookup() = lookup_;
      rows_.fields = Concatenated(rows_.fields, appended_);
      if (!lookup_.indicator().empty()) rows_.fields.push_back({.name = indicator_});
    }
    if (!step_.has_error_hop()) return;
    const auto by_cause = [&](std::string_view miss, std::string_view several) {
      return std::format("case when {} = 'none' then {} else {} end", SqlName(indicator_),
                         SqlText(miss), SqlText(several));
    };
    step_.Reject(
        {.rows = step_.Filter(rows_, SqlName(indicator_) + (fails ? " = 'one'" : " <> 'none'")),
         .description = by_cause("No lookup found", "Several rows were found"),
         .code = by_cause("DBL001", "DBLOOKUPD001")});
  }

  Step& step_;
  const Element& xml_;
  v1::DatabaseLookup lookup_;
  Stream rows_;
  Fields output_;
  Fields appended_;
  std::string indicator_;
  bool asks_ = false;
  std::vector<Computed> conversions_;
};

}  // namespace

Status TranslateDatabaseLookup(Step& step) {
  const Element& xml = step.xml();
  v1::DatabaseLookup lookup;
  ARROW_ASSIGN_OR_RAISE(*lookup.mutable_connection(), step.Connection());
  const std::string& order = xml.Text("lookup/orderby");
  if (!ReadOrder(order, step.HabitsOf(lookup.connection()), lookup)) {
    step.Unsupported("<orderby> " + Quote(order), "list columns, each with ASC or DESC");
  }
  lookup.set_table(
      step.Table(lookup.connection(), xml.Text("lookup/schema"), xml.Text("lookup/table")));
  if (xml.Flag("cache") && xml.Flag("cache_load_all")) {
    lookup.mutable_cache()->set_load_all(true);
    lookup.set_nulls_equal(true);
  } else {
    ARROW_RETURN_NOT_OK(ReadCache(xml, xml.Flag("cache"), *lookup.mutable_cache()));
  }
  ARROW_ASSIGN_OR_RAISE(Stream rows, step.Input());
  return DatabaseLookup(step, std::move(lookup), std::move(rows)).Translate();
}

}  // namespace tenon::hop
