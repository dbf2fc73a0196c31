// Insert/Update, Update and Delete.

#include <algorithm>
#include <utility>

#include "runtime/base/names.h"
#include "runtime/base/text.h"
#include "runtime/hop/steps/steps.h"
#include "runtime/hop/values.h"
#include "tenon/v1/pipeline.pb.h"

namespace tenon::hop {
namespace {

/// A piece of SQL, with a native expression for each ? in it.
struct Clause {
  Clause& operator<<(std::string_view text) {
    sql += text;
    return *this;
  }

  Clause& operator<<(const Clause& more) {
    values.insert(values.end(), more.values.begin(), more.values.end());
    return *this << more.sql;
  }

  std::string sql;
  std::vector<std::string> values;
};

Clause Parameter(std::string value) { return {"?", {std::move(value)}}; }

/// The table, keys and values of one of these transforms.
class TableChange {
 public:
  explicit TableChange(Step& step) : step_(step) {}

  Status Read() {
    const Element& lookup = step_.xml().At("lookup");
    ARROW_ASSIGN_OR_RAISE(connection_, step_.Connection());
    table_ = step_.Table(connection_, lookup.Text("schema"), lookup.Text("table"));
    ARROW_ASSIGN_OR_RAISE(input, step_.Input());
    if (!lookup.Has("key")) return Status::Invalid("it has no keys; list the fields to look up by");
    for (const Element* key : lookup.All("key")) {
      Key& own = keys_.emplace_back(
          Key{key->Text("field"), LowerAscii(TrimBlanks(key->Text("condition")))});
      if (own.condition != kOrNull && !IsSqlCondition(own.condition)) {
        step_.Unsupported("the key <condition> " + Quote(key->Text("condition")));
      }
      if (own.condition.starts_with("is ")) continue;
      ARROW_ASSIGN_OR_RAISE(own.value, Bind(key->Text("name"), own.column));
      if (own.condition != "between") continue;
      ARROW_ASSIGN_OR_RAISE(own.upper, Bind(key->Text("name2"), own.column));
    }
    for (const Element* value : lookup.All("value")) {
      const std::string& column = value->Text("name");
      const std::string& field = value->Text("rename").empty() ? column : value->Text("rename");
      ARROW_ASSIGN_OR_RAISE(Computed bound, Bind(field, column));
      values_.push_back(
          {std::move(bound), value->Flag("update", true) && !step_.xml().Flag("update_bypassed")});
    }
    Fit();
    return Status::OK();
  }

  bool has_values() const { return !values_.empty(); }

  /// Whether one upsert leaves the table as Hop's statements, row by row, would.
  bool FitsUpsert() const {
    return std::ranges::all_of(keys_, [&](const Key& key) {
      const auto stores = [&](const Value& value) {
        return SameName(value.bound.field.name, key.column) && value.bound.expr == key.value.expr;
      };
      const bool collated =
          key.value.field.type == Type::kString && step_.HabitsOf(connection_).ignores_case();
      return (key.condition == "=" || key.condition == kOrNull) && !collated &&
             std::ranges::any_of(values_, stores);
    });
  }

  void Upsert() {
    Stream rows = input;
    std::vector<Computed> columns;
    columns.reserve(values_.size());
    for (const Value& value : values_) columns.push_back(value.bound);
    Project(step_, rows, columns);
    v1::WriteSql write;
    write.set_connection(connection_);
    write.set_table(table_);
    write.set_create(false);
    std::vector<std::string> keys;
    std::string findable = "true";
    for (const Key& key : keys_) {
      keys.push_back(FindField(rows.fields, key.column)->name);
      if (key.condition == "=") findable += " and " + SqlName(keys.back()) + " is not null";
    }
    // With =, a NULL key finds nothing, and so is inserted each time.
    Stream unfindable = step_.Filter(rows, findable);
    v1::WriteSql append = write;
    append.add_input(unfindable.name);
    *step_.Add(unfindable, "with no key").mutable_write_sql() = std::move(append);
    Fields updated;
    for (const auto& [bound, updates] : values_) {
      if (std::ranges::count(keys, bound.field.name) > 0) continue;
      if (updates) updated.push_back(bound.field);
      if (!updates) write.add_insert_only(bound.field.name);
    }
    MergeRepeats(rows, keys, updated);
    write.set_mode(v1::WriteSql::MODE_UPSERT);
    write.mutable_keys()->Assign(keys.begin(), keys.end());
    write.add_input(rows.name);
    *step_.Add(rows, "written").mutable_write_sql() = std::move(write);
  }

  /// Gives no SQL if no column is updated.
  Clause Update() const {
    Clause update;
    for (const auto& [bound, updates] : values_) {
      if (!updates) continue;
      update << (update.sql.empty() ? "update " + Table() + " set " : ", ")
             << Column(bound.field.name) << " = " << Parameter(bound.expr);
    }
    return update.sql.empty() ? update : update << Where();
  }

  Clause InsertIfAbsent() const {
    Clause names;
    Clause values;
    for (const Value& value : values_) {
      const char* comma = names.sql.empty() ? "" : ", ";
      names << comma << Column(value.bound.field.name);
      values << comma << Parameter(value.bound.expr);
    }
    return Clause() << "insert into " << Table() << " (" << names << ") select " << values
                    << " from (select 1) as one where not exists (select 1 from " << Table()
                    << Where() << ")";
  }

  /// Whether an update could take a row out of the keys' reach.
  bool MovesKeys() const {
    return std::ranges::any_of(keys_, [&](const Key& key) {
      return std::ranges::any_of(values_, [&](const Value& value) {
        return value.updates && SameName(value.bound.field.name, key.column) &&
               (value.bound.expr != key.value.expr || !key.condition.starts_with('='));
      });
    });
  }

  Clause Delete() const { return Clause() << "delete from " << Table() << Where(); }

  void Execute(Stream rows, const Clause& statements) {
    v1::ExecuteSql execute;
    execute.set_connection(connection_);
    execute.add_sql(statements.sql);
    for (const std::string& column : AsColumns(step_, rows, statements.values)) {
      execute.add_parameters(column);
    }
    execute.add_input(rows.name);
    *step_.Add(rows, "executed").mutable_execute_sql() = std::move(execute);
  }

  /// Asks the table for each row's keys, and gives a condition for those that it has.
  std::string Probe(Stream& rows) {
    const Clause where = Where();
    v1::DatabaseJoin join;
    for (const std::string& column : AsColumns(step_, rows, where.values)) {
      join.add_parameters(column);
    }
    const std::string count = FreeName(rows.fields, "rows_found");
    join.add_input(rows.name);
    join.set_connection(connection_);
    join.set_sql("select count(*) as " + count + " from " + Table() + where.sql);
    *step_.Add(rows, "looked up").mutable_database_join() = std::move(join);
    rows.fields.push_back({.name = count, .type = Type::kInteger});
    return SqlName(count) + " > 0";
  }

  Stream input;

 private:
  static constexpr std::string_view kOrNull = "= ~null";

  struct Key {
    std::string column;
    std::string condition;
    Computed value;
    Computed upper;
  };

  struct Value {
    /// Named as its column.
    Computed bound;
    bool updates = true;
  };

  Result<Computed> Bind(const std::string& name, const std::string& column) {
    ARROW_ASSIGN_OR_RAISE(const Field field, input.Find(name));
    Computed bound = step_.Bound(connection_, field);
    bound.field.name = column;
    return bound;
  }

  /// A number that is compared is not rounded: 1.5 finds no row.
  void Fit() {
    std::vector<Computed> all;
    for (const Key& key : keys_) {
      for (Computed part : {key.value, key.upper}) {
        part.field.name = key.column;
        if (!IsTemporal(part.field.type)) part.field.type = Type::kString;
        all.push_back(std::move(part));
      }
    }
    for (const Value& value : values_) all.push_back(value.bound);
    exact_names_ = step_.FitColumns(connection_, table_, all);
    auto next = all.begin();
    for (Key& key : keys_) {
      const std::string given = key.value.expr;
      key.column = key.value.field.name = next->field.name;
      key.value.expr = next++->expr;
      key.upper.expr = next++->expr;
      // The upsert's key is also its value.
      for (size_t i = 0; i < values_.size(); ++i) {
        Computed& fitted = all[2 * keys_.size() + i];
        if (fitted.field.name == key.column && values_[i].bound.expr == given) fitted = key.value;
      }
    }
    for (Value& value : values_) value.bound = *next++;
  }

  std::string Table() const { return step_.TableInSql(connection_, table_); }
  std::string Column(const std::string& name) const {
    return step_.ColumnInSql(connection_, exact_names_ ? '"' + name + '"' : name);
  }

  Clause Where() const {
    Clause where;
    for (const auto& [name, condition, value, upper] : keys_) {
      where << (where.sql.empty() ? " where (" : " and (") << Column(name);
      if (condition == kOrNull) {
        where << " = " << Parameter(value.expr) << " or " << Column(name) << " is null and 1 = "
              << Parameter("case when " + value.expr + " is null then 1 else 0 end");
      } else {
        where << " " << condition;
        if (!value.expr.empty()) where << " " << Parameter(value.expr);
        if (!upper.expr.empty()) where << " and " << Parameter(upper.expr);
      }
      where << ")";
    }
    return where;
  }

  /// Leaves each key's first row, with the `updated` fields of its last.
  void MergeRepeats(Stream& rows, const std::vector<std::string>& keys, const Fields& updated) {
    std::vector<Computed> columns = Unchanged(rows.fields);
    Stream repeats = Deduplicate(step_, rows, keys, /*last=*/false);
    if (updated.empty()) return;
    Deduplicate(step_, repeats, keys, /*last=*/true);
    Fields taken = rows.fields;
    const Field repeated{.name = FreeName(taken, "repeated"), .type = Type::kBoolean};
    taken.push_back(repeated);
    step_.Compute(repeats, {{repeated, "true"}});
    std::vector<Selected> latest = {{repeated, repeated.name}};
    for (Computed& column : columns) {
      if (FindField(updated, column.field.name) == nullptr) continue;
      taken.push_back({.name = FreeName(taken, column.field.name)});
      latest.push_back({taken.back(), column.field.name});
      column.expr = Case({{SqlName(repeated.name), SqlName(taken.back().name)}}, column.expr);
    }
    LookUp(step_, rows, repeats, keys, latest);
    Project(step_, rows, columns);
  }

  Step& step_;
  std::string connection_;
  std::string table_;
  std::vector<Key> keys_;
  std::vector<Value> values_;
  bool exact_names_ = false;
};

void RefuseErrorHop(Step& step) {
  if (step.has_error_hop())
    step.Unsupported("an error hop", "a job writes all of its rows or none");
}

}  // namespace

Status TranslateInsertUpdate(Step& step) {
  RefuseErrorHop(step);
  TableChange change(step);
  ARROW_RETURN_NOT_OK(change.Read());
  if (!change.has_values()) return Status::Invalid("it has no values; list the fields to write");
  if (change.MovesKeys()) step.Unsupported("updating a key's column", "clear its <update>");
  if (change.FitsUpsert()) {
    change.Upsert();
  } else {
    Clause statements = change.Update();
    statements << (statements.sql.empty() ? "" : "; ") << change.InsertIfAbsent();
    change.Execute(change.input, statements);
  }
  return OutputWritten(step, change.input);
}

Status TranslateUpdate(Step& step) {
  const Element& xml = step.xml();
  TableChange change(step);
  ARROW_RETURN_NOT_OK(change.Read());
  const Clause update = change.Update();
  if (update.sql.empty()) return Status::Invalid("it has no values; list the fields to write");
  change.Execute(change.input, update);
  Stream rows = change.input;
  std::vector<Computed> output = Unchanged(rows.fields);
  const std::string& flag = xml.Text("ignore_flag_field");
  const bool tolerant = xml.Flag("error_ignored");
  const bool probes = !xml.Flag("skip_lookup") && (!tolerant || !flag.empty());
  const std::string found = probes ? change.Probe(rows) : "true";
  if (probes && !tolerant) {
    Stream missing = step.Filter(rows, found);
    if (step.has_error_hop()) {
      std::string names;
      for (const std::string& name : xml.Texts("lookup/key/name")) {
        if (!name.empty()) names.append(names.empty() ? "" : ", ").append(name);
      }
      step.Reject({missing, "'The table has no row with these keys'", SqlText(names), "'UPD001'"});
    } else {
      step.Abort(missing, 0,
                 "the table has no row with these keys; add it, or set <error_ignored>");
    }
  }
  if (!flag.empty()) {
    output.push_back(
        {{.name = FreeName(change.input.fields, flag), .type = Type::kBoolean}, found});
  }
  Project(step, rows, output);
  return OutputWritten(step, std::move(rows));
}

Status TranslateDelete(Step& step) {
  RefuseErrorHop(step);
  TableChange change(step);
  ARROW_RETURN_NOT_OK(change.Read());
  change.Execute(change.input, change.Delete());
  return OutputWritten(step, change.input);
}

}  // namespace tenon::hop
