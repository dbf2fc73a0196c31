// Dimension lookup/update and Combination lookup/update.

#include <arrow/type.h>

#include <algorithm>
#include <format>

#include "runtime/base/names.h"
#include "runtime/hop/joins/joins.h"
#include "runtime/hop/joins/scratch.h"
#include "tenon/v1/pipeline.pb.h"

namespace tenon::hop {
namespace {

using Options = v1::DimensionLookup;
using v1::NewKeys;

Result<Field> Named(const Stream& rows, const Element& element, std::string_view path) {
  Result<Field> field = rows.Find(element.Text(path));
  ARROW_RETURN_NOT_OK(Prefix("line " + std::to_string(element.At(path).line), field.status()));
  return field;
}

/// Gives the column that is handed to the database for a field. An update takes empty text for
/// NULL by itself.
std::string BoundColumn(const Step& step, Scratch& scratch, const std::string& connection,
                        const Field& field, bool updates) {
  if (updates && field.type == Type::kString) return field.name;
  return scratch.Column(step.Bound(connection, field), "as bound").name;
}

/// Reads what both transforms have: the connection, the table and the natural key.
template <class Lookup>
Status ReadCommon(Step& step, const Stream& rows, Scratch& scratch, Lookup& lookup) {
  const Element& xml = step.xml();
  ARROW_ASSIGN_OR_RAISE(*lookup.mutable_connection(), step.Connection());
  lookup.set_table(step.Table(lookup.connection(), xml.Text("schema"), xml.Text("table")));
  lookup.set_surrogate_key(xml.Text("fields/return/name"));
  if (lookup.surrogate_key().empty()) {
    return Status::Invalid("<fields/return/name> is empty; name the technical key's column");
  }
  lookup.set_empty_is_null(lookup.update() && step.empty_is_null());
  for (const Element* key : xml.All("fields/key")) {
    ARROW_ASSIGN_OR_RAISE(const Field field, Named(rows, *key, "name"));
    lookup.add_keys(BoundColumn(step, scratch, lookup.connection(), field, lookup.update()));
    lookup.add_lookup_keys(key->Text("lookup").empty() ? field.name : key->Text("lookup"));
  }
  if (lookup.keys().empty()) return Status::Invalid("it has no keys; list the natural key");
  return ReadCache(xml, /*enabled=*/true, *lookup.mutable_cache());
}

void UseSequence(const Step& step, const std::string& connection, const std::string& sequence,
                 NewKeys& keys) {
  keys.set_source(NewKeys::SOURCE_SEQUENCE);
  keys.set_name(step.Table(connection, step.xml().Text("schema"), sequence));
}

/// Gives the technical key's field, without its name.
Result<Field> ReadNewKeys(Step& step, const Stream& rows, Options& lookup) {
  const Element& xml = step.xml();
  const std::string& method = xml.Text("fields/return/creation_method");
  NewKeys& keys = *lookup.mutable_new_keys();
  keys.set_source(NewKeys::SOURCE_HIGHEST);
  if (SameName(method, "uuid")) {
    keys.set_source(NewKeys::SOURCE_UUID);
    return Field{.length = 36};
  }
  if (SameName(method, "field")) {
    ARROW_ASSIGN_OR_RAISE(Field field, Named(rows, xml, "tkSourceField"));
    keys.set_source(NewKeys::SOURCE_COLUMN);
    keys.set_name(field.name);
    field.origin.clear();
    return field;
  }
  if (SameName(method, "autoinc")) {
    keys.set_source(NewKeys::SOURCE_IDENTITY);
    if (step.HabitsOf(lookup.connection()).counts_from_one()) lookup.set_unknown_key("1");
  } else if (SameName(method, "sequence")) {
    if (lookup.update()) UseSequence(step, lookup.connection(), xml.Text("sequence"), keys);
  } else if (!method.empty() && !SameName(method, "tablemax")) {
    return Status::Invalid("<creation_method> is ", Quote(method),
                           "; write tablemax, sequence, autoinc, uuid or field");
  }
  return Field{.type = Type::kInteger, .length = 9, .precision = 0};
}

Status ReadValidity(Step& step, const Stream& rows, Options& lookup) {
  const Element& xml = step.xml();
  lookup.set_valid_from(xml.Text("fields/date/from"));
  lookup.set_valid_to(xml.Text("fields/date/to"));
  if (lookup.valid_from().empty() || lookup.valid_to().empty()) {
    return Status::Invalid("<fields/date> needs <from> and <to>; name the validity columns");
  }
  const std::string starts =
      xml.Flag("use_start_date_alternative") ? xml.Text("start_date_alternative") : "";
  const bool opens = SameName(starts, "null");
  const bool by_column = SameName(starts, "column_value");
  if (!lookup.update() && xml.Flag("preload_cache")) {
    lookup.set_nulls_equal(true);
    lookup.set_check_ranges(xml.Flag("ignore_zero_length_validity") ? Options::CHECK_RANGES_NONEMPTY
                                                                    : Options::CHECK_RANGES_ALL);
  } else {
    if (!opens && !by_column) lookup.add_not_null(lookup.valid_from());
    lookup.add_not_null(lookup.valid_to());
  }
  if (!lookup.update()) return Status::OK();
  ARROW_ASSIGN_OR_RAISE(const int64_t min_year, xml.Integer("min_year", 1900));
  ARROW_ASSIGN_OR_RAISE(const int64_t max_year, xml.Integer("max_year", 2199));
  lookup.set_min_year(static_cast<int32_t>(std::clamp<int64_t>(min_year, 0, INT32_MAX)));
  lookup.set_max_year(static_cast<int32_t>(std::clamp<int64_t>(max_year, 0, INT32_MAX)));
  if (opens) lookup.set_starts(Options::STARTS_OPEN);
  if (SameName(starts, "sysdate")) lookup.set_starts(Options::STARTS_DATE);
  if (SameName(starts, "pipeline_start") || SameName(starts, "trans_start")) {
    lookup.set_starts(Options::STARTS_JOB_START);
  }
  if (by_column) {
    ARROW_ASSIGN_OR_RAISE(const Field field, Named(rows, xml, "start_date_field_name"));
    lookup.set_starts(Options::STARTS_COLUMN);
    lookup.set_start_column(field.name);
  }
  return Status::OK();
}

Status AddMaintained(Step& step, const Stream& rows, Scratch& scratch, const Element& element,
                     Options& lookup) {
  const std::string& how = element.Text("update");
  const std::string& column = element.Text("lookup");
  if (SameName(how, "DateInsertedOrUpdated")) {
    lookup.add_updated_column(column);
  } else if (SameName(how, "DateInserted")) {
    lookup.add_inserted_column(column);
  } else if (SameName(how, "DateUpdated")) {
    lookup.add_changed_column(column);
  } else if (SameName(how, "LastVersion")) {
    if (!lookup.current().empty()) step.Unsupported("a second LastVersion field", "keep one");
    lookup.set_current(column);
  } else {
    Options::Attribute& attribute = *lookup.add_attributes();
    if (SameName(how, "Update") || SameName(how, "N")) {
      attribute.set_on_change(Options::ON_CHANGE_UPDATE);
    } else if (SameName(how, "Punch through")) {
      attribute.set_on_change(Options::ON_CHANGE_PUNCH_THROUGH);
    } else if (!how.empty() && !SameName(how, "Insert") && !SameName(how, "Y")) {
      step.Unsupported("the update type " + Quote(how));
    }
    ARROW_ASSIGN_OR_RAISE(const Field field, Named(rows, element, "name"));
    attribute.set_name(BoundColumn(step, scratch, lookup.connection(), field, /*updates=*/true));
    attribute.set_lookup_column(column.empty() ? field.name : column);
  }
  return Status::OK();
}

/// Has the attributes compared as the table will hold them.
void FitAttributes(Step& step, Stream& rows, Scratch& scratch, Options& lookup) {
  scratch.Flush(rows);
  std::vector<Computed> values;
  for (const Options::Attribute& attribute : lookup.attributes()) {
    values.push_back({rows.Find(attribute.name()).ValueOr({}), SqlName(attribute.name())});
    values.back().field.name = attribute.lookup_column();
  }
  if (!step.FitColumns(lookup.connection(), lookup.table(), values)) return;
  for (int i = 0; i < lookup.attributes_size(); ++i) {
    std::string& name = *lookup.mutable_attributes(i)->mutable_name();
    if (values[i].expr != SqlName(name)) name = scratch.Column(values[i], "as stored").name;
  }
}

/// tenon compares keys by bytes. Where the database does not, this respells each text key as the
/// table has it; or, for a new one, as the first row does that the database would take for it.
template <class Lookup>
void RespellKeys(Step& step, Stream& rows, Scratch& scratch, Lookup& lookup) {
  const std::string& connection = lookup.connection();
  if (!step.HabitsOf(connection).ignores_case()) return;
  // An absent table is for the lookup itself to create, or to report.
  const arrow::FieldVector stored =
      step.Columns(connection, lookup.table(),
                   {lookup.lookup_keys().begin(), lookup.lookup_keys().end()})
          .ValueOr({});
  v1::DatabaseJoin join;
  v1::Window window;
  Fields asked;
  Fields respelt;
  std::vector<std::string> keys(lookup.keys().begin(), lookup.keys().end());
  std::string select;
  std::string where;
  for (int i = 0; i < std::ssize(stored); ++i) {
    const std::string column = step.ColumnInSql(connection, lookup.lookup_keys(i));
    where += (i == 0 ? "" : " and ") + column + " <=> ?";
    if (stored[i]->type()->id() != arrow::Type::STRING ||
        rows.Find(keys[i])->type != Type::kString) {
      window.add_by(keys[i]);
      continue;
    }
    const std::string spelling = scratch.Name("stored_key");
    const std::string weight = scratch.Name("key_weight");
    select += std::format("{0}min({1}) as {2}, hex(weight_string(coalesce(min({1}), ?))) as {3}",
                          select.empty() ? "" : ", ", column, spelling, weight);
    join.add_parameters(keys[i]);
    asked.insert(asked.end(), {{.name = spelling}, {.name = weight}});
    respelt.push_back({.name = scratch.Name("respelt key")});
    window.add_by(weight);
    v1::NamedExpression& first = *window.add_columns();
    first.set_name(respelt.back().name);
    first.set_expr(std::format("first_value(coalesce({}, {}))", spelling, SqlName(keys[i])));
    lookup.set_keys(i, first.name());
  }
  if (respelt.empty()) return;
  for (const std::string& key : keys) join.add_parameters(key);
  const std::string place = step.Number(rows, scratch.Name("place"), /*gaps=*/true);
  join.add_input(rows.name);
  join.set_connection(connection);
  join.set_sql("select " + select + " from " + step.TableInSql(connection, lookup.table()) +
               " where " + where);
  *step.Add(rows, "as stored").mutable_database_join() = std::move(join);
  window.add_input(rows.name);
  window.add_order_by()->set_name(place);
  *step.Add(rows, "respelt").mutable_window() = std::move(window);
  rows.fields = Concatenated(Concatenated(rows.fields, asked), respelt);
  step.Sort(rows, {{place}});
}

/// The table's column may be narrower than the field.
void CastKey(Step& step, Stream& rows, const Field& key) {
  step.Compute(rows, {{key, Cast(SqlName(key.name), key)}});
}

}  // namespace

Status TranslateDimensionLookup(Step& step) {
  const Element& xml = step.xml();
  ARROW_ASSIGN_OR_RAISE(Stream rows, step.Input());
  Fields output = rows.fields;
  Scratch scratch(step, output);
  Options lookup;
  lookup.set_update(xml.Flag("update"));
  ARROW_RETURN_NOT_OK(ReadCommon(step, rows, scratch, lookup));
  ARROW_RETURN_NOT_OK(ReadValidity(step, rows, lookup));
  ARROW_ASSIGN_OR_RAISE(Field key, ReadNewKeys(step, rows, lookup));
  const std::string& rename = xml.Text("fields/return/rename");
  key.name = FreeName(output, rename.empty() ? lookup.surrogate_key() : rename);
  lookup.set_surrogate_key_as(key.name);
  lookup.set_version(xml.Text("fields/return/version"));
  if (xml.Flag("unknown_row_check_disabled")) lookup.set_unknown_row(false);
  for (const Element* field : xml.All("fields/field")) {
    if (lookup.update()) {
      ARROW_RETURN_NOT_OK(AddMaintained(step, rows, scratch, *field, lookup));
    } else {
      v1::LookupField& appended = *lookup.add_fields();
      appended.set_name(field->Text("lookup"));
      appended.set_as(field->Text("name"));
    }
  }
  FitAttributes(step, rows, scratch, lookup);
  std::string undated = "false";
  if (!xml.Text("fields/date/name").empty()) {
    ARROW_ASSIGN_OR_RAISE(const Field date, Named(rows, xml, "fields/date/name"));
    lookup.set_date(date.name);
    undated = SqlName(date.name) + " is null";
  }
  if (step.has_error_hop()) {
    step.Reject({.rows = step.Filter(rows, "not (" + undated + ")"),
                 .description = SqlText("The date is NULL"),
                 .code = SqlText("ISU001")});
  }
  scratch.Flush(rows);
  // With its cache loaded, Hop compares the keys itself.
  if (lookup.update() || !xml.Flag("preload_cache")) RespellKeys(step, rows, scratch, lookup);
  lookup.add_input(rows.name);
  *step.Add(rows, "looked up").mutable_dimension_lookup() = lookup;
  const auto given = std::ssize(rows.fields);
  rows.fields.push_back(key);
  if (!lookup.fields().empty()) ARROW_RETURN_NOT_OK(step.Describe(rows));
  output.insert(output.end(), rows.fields.begin() + given, rows.fields.end());
  CastKey(step, rows, key);
  step.Keep(rows, output);
  step.Output(rows);
  return Status::OK();
}

Status TranslateCombinationLookup(Step& step) {
  const Element& xml = step.xml();
  ARROW_ASSIGN_OR_RAISE(Stream rows, step.Input());
  Fields output = rows.fields;
  Scratch scratch(step, output);
  v1::CombinationLookup lookup;
  lookup.set_update(true);
  ARROW_RETURN_NOT_OK(ReadCommon(step, rows, scratch, lookup));
  const auto newer_or_older = [&](const std::string& path, const std::string& tag) {
    return xml.Text(tag).empty() ? xml.Text(path + tag) : xml.Text(tag);
  };
  const std::string& method = xml.Text("fields/return/creation_method");
  NewKeys& keys = *lookup.mutable_new_keys();
  keys.set_source(SameName(method, "autoinc") ? NewKeys::SOURCE_IDENTITY : NewKeys::SOURCE_HIGHEST);
  if (SameName(method, "sequence") && !step.HabitsOf(lookup.connection()).counts_from_one()) {
    UseSequence(step, lookup.connection(), newer_or_older("fields/", "sequence"), keys);
  }
  lookup.set_updated_column(newer_or_older("fields/return/", "last_update_field"));
  if (xml.Flag("crc"))
    lookup.set_hash_column(xml.Has("crcfield") ? xml.Text("crcfield") : "hashcode");
  for (const std::string& name : xml.Texts("fields/key/name")) {
    ARROW_ASSIGN_OR_RAISE(const Field field, rows.Find(name));
    if (xml.Flag("crc") && field.type == Type::kBigNumber) {
      step.Warn("the hash of " + Quote(field.name) +
                " depends on its places, and may not be Hop's");
    }
    if (xml.Flag("crc") && step.Bound(lookup.connection(), field).field.type != field.type) {
      step.Unsupported("<crc> over a Boolean that is stored as Y or N", "turn <crc> off");
    }
    if (xml.Flag("replace")) {
      std::erase_if(output, [&](const Field& own) { return own.name == field.name; });
    }
  }
  scratch.Flush(rows);
  // Another spelling has another hash, which Hop would not find.
  if (!xml.Flag("crc")) RespellKeys(step, rows, scratch, lookup);
  // The key takes its own name only once the fields that it replaces are gone.
  Field key{.name = FreeName(rows.fields, lookup.surrogate_key()),
            .type = Type::kInteger,
            .length = 10,
            .precision = 0};
  lookup.set_surrogate_key_as(key.name);
  lookup.add_input(rows.name);
  *step.Add(rows, "looked up").mutable_combination_lookup() = lookup;
  rows.fields.push_back(key);
  CastKey(step, rows, key);
  std::vector<Selected> kept;
  kept.reserve(output.size());
  for (const Field& field : output) kept.push_back({field, field.name});
  key.name = FreeName(output, lookup.surrogate_key());
  kept.push_back({key, lookup.surrogate_key_as()});
  step.Select(rows, kept);
  step.Output(rows);
  return Status::OK();
}

}  // namespace tenon::hop
