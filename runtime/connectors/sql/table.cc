#include "runtime/connectors/sql/table.h"

#include <arrow/type.h>
#include <arrow/util/key_value_metadata.h>

#include <utility>

#include "runtime/base/names.h"
#include "runtime/base/text.h"
#include "runtime/batch/frame.h"
#include "runtime/values/inferred.h"
#include "runtime/values/parse.h"
#include "runtime/values/types.h"

namespace tenon::sql {
namespace {

constexpr const char* kHint = "tenon.sql.type";
constexpr const char* kFormat = "2";

/// PostgreSQL cuts a longer name.
constexpr size_t kPostgresNameBytes = 63;

std::shared_ptr<const arrow::KeyValueMetadata> Numbered(std::vector<std::string> values) {
  std::vector<std::string> keys(values.size());
  for (size_t i = 0; i < keys.size(); ++i) keys[i] = std::to_string(i);
  return arrow::key_value_metadata(std::move(keys), std::move(values));
}

std::string Flag(bool set) { return set ? "1" : ""; }

std::shared_ptr<arrow::Field> EncodeColumn(const SqlColumn& column) {
  return arrow::field(
      column.name, column.type ? column.type : arrow::null(),
      Numbered({column.native, Flag(column.loose), Flag(column.searchable), Flag(column.primary),
                column.sequence, std::to_string(column.type_id), column.collation,
                std::to_string(static_cast<int>(column.form)), std::to_string(column.tick),
                std::to_string(column.length), std::to_string(column.places), column.declared,
                Flag(column.always_generated)}));
}

SqlColumn DecodeColumn(const arrow::Field& field) {
  const std::vector<std::string>& values = field.metadata()->values();
  const auto number = [&](size_t i) { return ParseInteger(values[i]).value_or(0); };
  return {.name = field.name(),
          .type = field.type(),
          .native = values[0],
          .loose = !values[1].empty(),
          .searchable = !values[2].empty(),
          .primary = !values[3].empty(),
          .sequence = values[4],
          .type_id = static_cast<uint32_t>(number(5)),
          .collation = values[6],
          .form = static_cast<SqlColumn::Form>(number(7)),
          .tick = number(8),
          .length = number(9),
          .places = static_cast<int>(number(10)),
          .declared = values[11],
          .always_generated = !values[12].empty()};
}

}  // namespace

Result<TableName> TableName::Parse(std::string_view text) {
  if (text.empty()) return Status::Invalid("it names no table; add 'table'");
  std::vector<std::string> parts(1);
  bool quoted = false;
  for (size_t i = 0; i < text.size(); ++i) {
    const char next = i + 1 < text.size() ? text[i + 1] : '.';
    if (text[i] == '.' && !quoted) {
      parts.emplace_back();
    } else if (text[i] == '"' && quoted && next == '"') {
      parts.back() += text[i++];
    } else if (text[i] == '"' && (quoted ? next == '.' : parts.back().empty())) {
      quoted = !quoted;
    } else {
      parts.back() += text[i];
    }
  }
  if (quoted || parts.size() > 2 || parts.front().empty() || parts.back().empty() ||
      text.find('\0') != std::string_view::npos) {
    return Status::Invalid("bad table name ", Quote(text),
                           "; write NAME or SCHEMA.NAME, with double quotes around a part that "
                           "holds a dot");
  }
  return TableName{parts.size() == 2 ? parts.front() : "", parts.back()};
}

std::string TableName::Shown() const { return Quote(schema.empty() ? name : schema + "." + name); }

SchemaPtr Table::schema() const {
  arrow::FieldVector fields;
  for (const SqlColumn& column : columns) {
    const bool numeric = IsNumeric(*column.type);
    AppendField(fields, column.name, numeric ? DeclaredNumeric(column.places) : column.type);
    const bool wide = column.native == "numeric" && KindOf(*column.type) == Kind::kText;
    if (wide || column.native == "uuid" || column.native == "json" || column.native == "jsonb") {
      fields.back() = WithNativeHint(*fields.back(), column.native);
    }
  }
  return arrow::schema(std::move(fields));
}

void Table::Foresee(const arrow::Field& field) {
  SqlColumn& column = columns.emplace_back(field.name(), ReadTypeOf(field.type()));
  if (dialect == Dialect::kPostgres && NativeHint(field) == "uuid") {
    column.form = SqlColumn::Form::kUuid;
  }
  // MySQL's widest decimal is read as text.
  if (dialect == Dialect::kMysql && IsNumeric(*column.type)) column.type = arrow::utf8();
}

SqlColumns Table::Pick(const ColumnSet& flagged) const {
  SqlColumns picked;
  for (size_t i = 0; i < columns.size(); ++i) {
    if (flagged[i]) picked.push_back(columns[i]);
  }
  return picked;
}

SqlColumns Table::Pick(const std::vector<int>& listed) const {
  SqlColumns picked;
  picked.reserve(listed.size());
  for (int column : listed) picked.push_back(columns[column]);
  return picked;
}

Result<int> Table::Find(std::string_view column) const {
  Result<int> found = FindColumn(*schema(), column);
  if (!found.ok() && dialect == Dialect::kPostgres && column.size() > kPostgresNameBytes) {
    size_t size = kPostgresNameBytes;
    while (size > 0 && !StartsCharacter(column[size])) --size;
    found = FindColumn(*schema(), column.substr(0, size));
  }
  if (!found.ok()) return Prefix("table " + name.Shown(), found.status());
  return found;
}

Result<std::string> Table::Encode() const {
  arrow::FieldVector fields;
  fields.reserve(columns.size() + 1);
  for (const SqlColumn& column : columns) fields.push_back(EncodeColumn(column));
  fields.push_back(EncodeColumn(position));
  return EncodeSchema(
      arrow::Schema(std::move(fields),
                    Numbered({kFormat, name.schema, name.name, Flag(exists), Flag(plain),
                              Flag(transactional), std::to_string(static_cast<int>(dialect))})));
}

Result<Table> Table::Decode(std::string_view bytes) {
  ARROW_ASSIGN_OR_RAISE(const SchemaPtr schema, DecodeSchema(bytes));
  if (!schema->metadata() || schema->metadata()->value(0) != kFormat) {
    return Status::IOError("another release of tenon described this table; run the job again");
  }
  const std::vector<std::string>& values = schema->metadata()->values();
  Table table{.name = {values[1], values[2]},
              .exists = !values[3].empty(),
              .plain = !values[4].empty(),
              .transactional = !values[5].empty(),
              .dialect = static_cast<Dialect>(ParseInteger(values[6]).value_or(0))};
  for (const auto& field : schema->fields()) table.columns.push_back(DecodeColumn(*field));
  table.position = std::move(table.columns.back());
  table.columns.pop_back();
  return table;
}

TypePtr ReadTypeOf(const TypePtr& given) {
  if (IsDeclaredNumeric(given)) return NumericType();
  TypePtr type = PlainType(StoredType(given));
  switch (KindOf(*type)) {
    case Kind::kBoolean:
    case Kind::kDecimal:
      return type;
    case Kind::kInteger:
      return type->id() == arrow::Type::UINT64 ? arrow::decimal128(20, 0) : arrow::int64();
    case Kind::kFloat:
      return arrow::float64();
    case Kind::kBinary:
      return arrow::binary();
    case Kind::kDate:
      return arrow::date32();
    case Kind::kTimestamp:
      return arrow::timestamp(arrow::TimeUnit::MICRO, IsZoned(*type) ? "UTC" : "");
    default:
      return arrow::utf8();
  }
}

std::string NativeHint(const arrow::Field& field) {
  if (IsDeclaredNumeric(field.type())) return "numeric";
  if (!field.metadata() || field.type()->id() != arrow::Type::STRING) return "";
  // Metadata can come from any file, and this goes into SQL.
  const std::string hint = field.metadata()->Get(kHint).ValueOr("");
  return hint == "uuid" || hint == "json" || hint == "jsonb" || hint == "numeric" ? hint : "";
}

std::shared_ptr<arrow::Field> WithNativeHint(const arrow::Field& field, const std::string& hint) {
  return field.WithMetadata(arrow::key_value_metadata({kHint}, {hint}));
}

Batch Spread(Batch picked, const ColumnSet& flagged) {
  Batch spread{picked.rows, std::vector<Column>(flagged.size())};
  size_t next = 0;
  for (size_t i = 0; i < flagged.size(); ++i) {
    if (flagged[i]) spread.columns[i] = std::move(picked.columns[next++]);
  }
  return spread;
}

}  // namespace tenon::sql
