#include "runtime/transforms/dimension/dimension.h"

#include <arrow/type.h>

#include <algorithm>
#include <ranges>
#include <utility>

#include "runtime/base/names.h"
#include "runtime/connectors/sql/stored_form.h"
#include "runtime/transforms/dimension/periods.h"
#include "runtime/values/cast.h"
#include "runtime/values/inferred.h"
#include "runtime/values/types.h"

namespace tenon::dimension {
namespace {

using Options = v1::DimensionLookup;

/// Finds the input column that an option names.
Result<int> FindInput(const arrow::Schema& input, const std::string& option,
                      const std::string& name) {
  Result<int> column = FindColumn(input, name);
  if (!column.ok()) return Prefix(Quote(option), column.status());
  return column;
}

Result<int> FindDate(const arrow::Schema& input, const std::string& option,
                     const std::string& name) {
  if (name.empty()) return -1;
  ARROW_ASSIGN_OR_RAISE(const int column, FindInput(input, option, name));
  const arrow::DataType& type = *input.field(column)->type();
  if (IsTime(KindOf(type)) || KindOf(type) == Kind::kNull) return column;
  return DoubtOr(input.field(column)->type(),
                 Status::Invalid("the ", option, " ", Quote(name), " is ", TypeName(type),
                                 "; make it a date or a timestamp with cast or parse_date"));
}

Result<std::vector<Part>> PartsOf(const Dimension& dimension, const arrow::Schema& input) {
  const Options& options = dimension.options;
  const TypePtr time = arrow::timestamp(arrow::TimeUnit::MICRO);
  std::vector<Part> parts;
  const auto add = [&](Role role, const char* option, const std::string& name, TypePtr type) {
    if (!name.empty()) parts.push_back({role, name, option, arrow::field(name, std::move(type))});
  };
  const auto fill = [&](const std::string& option, const std::string& name) -> Status {
    Part& part = parts.back();
    ARROW_ASSIGN_OR_RAISE(part.input, FindInput(input, option, name));
    part.field = input.field(part.input)->WithName(part.name);
    return Status::OK();
  };
  const v1::NewKeys::Source source = options.new_keys().source();
  add(Role::kSurrogate, "surrogate_key", options.surrogate_key(),
      source == v1::NewKeys::SOURCE_UUID ? arrow::utf8() : arrow::int64());
  if (source == v1::NewKeys::SOURCE_COLUMN) {
    ARROW_RETURN_NOT_OK(fill("new_keys", options.new_keys().name()));
  }
  if (options.update()) add(Role::kVersion, "version", options.version(), arrow::int64());
  add(Role::kFrom, "valid_from", options.valid_from(), time);
  add(Role::kTo, "valid_to", options.valid_to(), time);
  for (int i = 0; i < options.keys_size(); ++i) {
    parts.push_back({Role::kKey, options.lookup_keys(i), "lookup_keys"});
    ARROW_RETURN_NOT_OK(fill("keys", options.keys(i)));
  }
  if (!options.update()) return parts;
  for (const Options::Attribute& attribute : options.attributes()) {
    parts.push_back({Role::kAttribute, attribute.lookup_column(), "attributes"});
    parts.back().on_change = attribute.on_change();
    ARROW_RETURN_NOT_OK(fill("attributes", attribute.name()));
  }
  add(Role::kCurrent, "current", options.current(), arrow::boolean());
  add(Role::kInferred, "inferred", options.inferred(), arrow::boolean());
  for (const auto& name : options.inserted_column())
    add(Role::kInserted, "inserted_column", name, time);
  for (const auto& name : options.updated_column())
    add(Role::kUpdated, "updated_column", name, time);
  for (const auto& name : options.changed_column())
    add(Role::kChanged, "changed_column", name, time);
  add(Role::kHash, "hash_column", dimension.hash_column, arrow::int64());
  return parts;
}

/// Where the declaration leaves the type open, chooses one for the values to come too.
void Widen(sql::SqlColumn& column, const TypePtr& given, sql::Dialect dialect) {
  const TypePtr coming = sql::ReadTypeOf(given);
  const Kind seen = KindOf(*column.type);
  const Kind kind = KindOf(*coming);
  if (seen == Kind::kNull) {
    column.type = IsNumeric(*coming) ? arrow::utf8() : coming;
  } else if (column.guessed() && IsNumber(kind)) {
    column.type = arrow::int32();
  } else if (dialect != sql::Dialect::kSqlite) {
    // Values too long for a numeric have made it a decimal, which would round those to come.
    if (column.loose && seen == Kind::kDecimal && kind != Kind::kInteger)
      column.type = arrow::utf8();
    column.places = -1;
  } else if (column.loose && IsNumber(kind) && IsNumber(seen)) {
    column.type = StoredType(CommonKeyType(column.type, coming));
  } else if (column.loose && IsNumber(kind) &&
             (column.native == "numeric" || column.native == "decimal")) {
    column.type = StoredType(CommonKeyType(arrow::int64(), coming));
    column.searchable = column.searchable && kind != Kind::kDecimal;
  }
}

Status Place(Part& part, const Layout& layout, sql::Table& table) {
  ARROW_RETURN_NOT_OK(Prefix(Quote(part.option), table.Find(part.name).Value(&part.column)));
  sql::SqlColumn& column = table.columns[part.column];
  const bool update = layout.dimension.options.update();
  if (update || part.role != Role::kKey) Widen(column, part.field->type(), table.dialect);
  if (KindOf(*column.type) != Kind::kText) ARROW_RETURN_NOT_OK(CheckReadable(part.field->type()));
  const bool checked = update || part.role == Role::kFrom || part.role == Role::kTo;
  const bool flags = (part.role == Role::kCurrent || part.role == Role::kInferred) &&
                     IsNumber(KindOf(*column.type));
  if (!checked || flags || CanCast(*part.field->type(), *column.type)) return Status::OK();
  return Status::Invalid("column ", Quote(column.name), " of table ", table.name.Shown(), " is ",
                         TypeName(*column.type), " and cannot hold the ",
                         TypeName(*part.field->type()), " that ", Quote(part.option), " gives; ",
                         part.input >= 0 ? "cast the input's column" : "name another column");
}

Status CheckDistinct(const std::vector<Part>& parts) {
  for (const Part& part : parts) {
    const Part& first = *std::ranges::find(parts, part.column, &Part::column);
    if (&first == &part) continue;
    return Status::Invalid("the table's column ", Quote(part.name), " is named by ",
                           Quote(first.option), " and again by ", Quote(part.option),
                           "; give one of them another column");
  }
  return Status::OK();
}

Result<std::string> UnknownKey(const Options& options, const sql::SqlColumn& column) {
  if (options.has_unknown_key()) {
    ARROW_RETURN_NOT_OK(
        Prefix("'unknown_key'", ParseValue(options.unknown_key(), column.type).status()));
    return options.unknown_key();
  }
  if (options.new_keys().source() == v1::NewKeys::SOURCE_UUID || column.native == "uuid") {
    return "00000000-0000-0000-0000-000000000000";
  }
  const Kind kind = KindOf(*column.type);
  if (kind == Kind::kBinary) return "\\x" + std::string(32, '0');
  if (kind == Kind::kText && options.new_keys().source() == v1::NewKeys::SOURCE_COLUMN) return "?";
  if (kind == Kind::kText || IsNumber(kind)) return "0";
  return Status::Invalid("the surrogate key ", Quote(column.name), " is ", TypeName(*column.type),
                         "; name another column, or add 'unknown_key'");
}

/// Removes some columns from the main output.
class Dropping final : public Output {
 public:
  Dropping(const std::vector<int>& dropped, Output& out) : dropped_(dropped), out_(out) {}

  Status Emit(int port, Batch batch) override {
    for (int column : dropped_ | std::views::reverse) {
      if (port == kMainPort) batch.columns.erase(batch.columns.begin() + column);
    }
    return out_.Emit(port, std::move(batch));
  }

 private:
  const std::vector<int>& dropped_;
  Output& out_;
};

}  // namespace

Result<Layout> Layout::Bind(Dimension dimension, SchemaPtr input, sql::Table table,
                            std::vector<std::string>& warnings) {
  Layout layout{.dimension = std::move(dimension), .input = std::move(input)};
  const Options& options = layout.dimension.options;
  ARROW_ASSIGN_OR_RAISE(layout.parts, PartsOf(layout.dimension, *layout.input));
  ARROW_ASSIGN_OR_RAISE(layout.date, FindDate(*layout.input, "date", options.date()));
  ARROW_ASSIGN_OR_RAISE(layout.start,
                        FindDate(*layout.input, "start_column", options.start_column()));
  for (const Part& part : layout.parts) {
    if (table.exists || table.Find(part.name).ok()) continue;
    if (options.update()) table.Foresee(*part.field);
  }
  KeySide given{"input", layout.input};
  KeySide stored{"lookup"};
  for (Part& part : layout.parts) {
    ARROW_RETURN_NOT_OK(Place(part, layout, table));
    if (part.role != Role::kKey) continue;
    given.columns.push_back(part.input);
    stored.columns.push_back(part.column);
  }
  if (options.update()) ARROW_RETURN_NOT_OK(CheckDistinct(layout.parts));
  stored.schema = table.schema();
  ARROW_ASSIGN_OR_RAISE(BoundKeys keys, BindKeys({given, stored}, options.nulls_equal()));
  warnings = keys.warnings;
  layout.input_key = keys.sides[0];
  if (options.update()) {
    ARROW_ASSIGN_OR_RAISE(keys, BindKeys({stored, stored}, options.nulls_equal()));
  } else {
    layout.query.respelt =
        sql::MatchAsStored(*layout.input, keys.sides[0], table, keys.sides[1], /*rounds=*/true);
  }
  layout.query.input_key = keys.sides[0];
  layout.query.table_key = keys.sides[1];
  for (const std::string& name : options.not_null()) {
    ARROW_ASSIGN_OR_RAISE(layout.query.filled_columns.emplace_back(), table.Find(name));
  }
  layout.query.columns.resize(table.columns.size());
  for (const Part& part : layout.parts) {
    if (part.role <= Role::kAttribute) layout.query.columns[part.column] = true;
  }
  ARROW_ASSIGN_OR_RAISE(layout.unknown_key,
                        UnknownKey(options, table.columns[layout.parts.front().column]));
  layout.query.table = std::move(table);
  return layout;
}

int Layout::ColumnOf(Role role) const {
  const auto part = std::ranges::find(parts, role, &Part::role);
  return part == parts.end() ? -1 : part->column;
}

Result<std::vector<bool>> Layout::Placeholders(const Batch& rows) const {
  const int column = ColumnOf(Role::kInferred);
  return column < 0 ? std::vector<bool>(rows.rows) : FlagsOf(rows.columns[column]);
}

Result<KeyAppender> KeyAppender::Bind(const Layout& layout) {
  const Options& options = layout.dimension.options;
  const SchemaPtr table = layout.table().schema();
  std::vector<v1::LookupField> fields(1);
  fields[0].set_name(options.surrogate_key());
  fields[0].set_as(options.surrogate_key_as());
  fields[0].set_default_(layout.unknown_key);
  fields.insert(fields.end(), options.fields().begin(), options.fields().end());
  KeyAppender bound;
  ARROW_ASSIGN_OR_RAISE(bound.appender_, Appender::Bind(layout.input, layout.input_key, *table, {},
                                                        fields, options.on_miss()));
  const int own = layout.input->num_fields();
  arrow::FieldVector output;
  for (int column = 0; column < own; ++column) {
    if (layout.dimension.replace &&
        std::ranges::count(layout.input_key, column, &KeyColumn::column) > 0) {
      bound.dropped_.push_back(column);
    } else {
      output.push_back(layout.input->field(column));
    }
  }
  // The name of a dropped key is free again.
  for (int i = 0; i < std::ssize(fields); ++i) {
    ARROW_ASSIGN_OR_RAISE(const int column, FindColumn(*table, fields[i].name()));
    AppendField(output, fields[i].as().empty() ? table->field(column)->name() : fields[i].as(),
                bound.appender_.output()->field(own + i)->type());
  }
  bound.output_ = arrow::schema(std::move(output));
  return bound;
}

void KeyAppender::Prune(Demand demand, ColumnSet& input, ColumnSet& table) {
  for (int column : dropped_) demand.columns.insert(demand.columns.begin() + column, false);
  appender_.Prune(demand, input, table);
}

Status KeyAppender::Emit(const Batch& batch, const RowStore& rows, std::span<const RowId> found,
                         Context& context, Output& out) const {
  Dropping dropping(dropped_, out);
  return appender_.Emit(batch, rows, found, context, dropping);
}

}  // namespace tenon::dimension
