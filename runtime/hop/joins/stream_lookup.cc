// Stream Lookup.

#include "runtime/base/names.h"
#include "runtime/hop/joins/joins.h"
#include "runtime/hop/joins/scratch.h"
#include "runtime/hop/values.h"
#include "runtime/values/parse.h"
#include "tenon/v1/pipeline.pb.h"

namespace tenon::hop {
namespace {

/// Gives what a miss gets in a column like `field`, as native text; nothing for NULL.
std::optional<std::string> Fallback(const std::string& text, const std::string& declared,
                                    const Field& field) {
  if (field.type == Type::kBoolean && (SameName(declared, "Boolean") || !text.empty())) {
    return SameName(text, "Y") || SameName(text, "TRUE") ? "true" : "false";
  }
  if (text.empty()) return std::nullopt;
  switch (field.type) {
    case Type::kInteger:
      return ParseInteger(text) ? std::optional(text) : std::nullopt;
    case Type::kNumber:
    case Type::kBigNumber:
      return ParseDouble(text) ? std::optional(text) : std::nullopt;
    case Type::kDate:
    case Type::kTimestamp:
      // Java's short form, which has gained a comma.
      for (const char* mask : {"M/d/yy, h:mm a", "M/d/yy h:mm a"}) {
        const Result<std::string> date = NativeText(text, {.type = Type::kDate, .mask = mask});
        if (date.ok()) return *date;
      }
      return std::nullopt;
    default:
      return text;
  }
}

/// A default gets its column's type, which must not round it.
void WidenForDefaults(Step& step, Stream& table) {
  for (const Element* value : step.xml().All("lookup/value")) {
    const Field* field = FindField(table.fields, value->Text("name"));
    if (field == nullptr) continue;
    const Field wide = WideEnough(*field, step.Expand(value->Text("default")));
    if (wide.scale != field->scale) step.Compute(table, {{wide, Cast(SqlName(wide.name), wide)}});
  }
}

Status AddKeys(Step& step, Scratch& scratch, Stream& rows, Stream& table,
               v1::StreamLookup& lookup) {
  // How Hop stores the rows decides what matches.
  const bool packed = step.xml().Flag("preserve_memory");
  const bool sorted = packed && step.xml().Flag("sorted_list");
  const auto compared = [&](Field field) {
    field.never_empty |= packed && !sorted;
    return field;
  };
  Fields wanted;
  for (const Element* key : step.xml().All("lookup/key")) {
    ARROW_RETURN_NOT_OK(Prefix("the keys of the lookup input",
                               table.Find(key->Text("field")).Value(&wanted.emplace_back())));
    wanted.back().ignores_case &= sorted;
    ARROW_ASSIGN_OR_RAISE(const Field column, scratch.Key(compared(wanted.back()), wanted.back()));
    lookup.add_lookup_keys(column.name);
  }
  if (wanted.empty()) return Status::Invalid("it has no keys; list the fields to look up by");
  scratch.Flush(table);
  auto like = wanted.begin();
  for (const Element* key : step.xml().All("lookup/key")) {
    Field field;
    ARROW_RETURN_NOT_OK(Prefix("its keys", rows.Find(key->Text("name")).Value(&field)));
    if (field.type != like->type) {
      ARROW_ASSIGN_OR_RAISE(const std::string value, ConvertKey(SqlName(field.name), field, *like));
      field = scratch.Column({{.name = field.name, .type = like->type}, value}, "converted");
    }
    ARROW_ASSIGN_OR_RAISE(const Field column, scratch.Key(compared(field), *like++));
    lookup.add_keys(column.name);
  }
  scratch.Flush(rows);
  return Status::OK();
}

}  // namespace

Status TranslateStreamLookup(Step& step) {
  const Element& xml = step.xml();
  ARROW_ASSIGN_OR_RAISE(Stream table, step.Info("from", xml.Text("from")));
  ARROW_ASSIGN_OR_RAISE(Stream rows, step.Input());
  WidenForDefaults(step, table);
  v1::StreamLookup lookup;
  Fields output = rows.fields;
  Fields values;
  for (const Element* value : xml.All("lookup/value")) {
    Field field;
    ARROW_RETURN_NOT_OK(Prefix("its values", table.Find(value->Text("name")).Value(&field)));
    v1::LookupField& appended = *lookup.add_fields();
    appended.set_name(field.name);
    const std::string& rename = value->Text("rename");
    field.name = FreeName(output, rename.empty() ? field.name : rename);
    field.origin.clear();
    if (field.name != appended.name()) appended.set_as(field.name);
    const auto fallback = Fallback(step.Expand(value->Text("default")), value->Text("type"), field);
    if (fallback) appended.set_default_(*fallback);
    output.push_back(field);
    values.push_back(field);
  }
  if (!values.empty()) {
    Scratch scratch(step, Concatenated(output, table.fields));
    ARROW_RETURN_NOT_OK(AddKeys(step, scratch, rows, table, lookup));
    lookup.add_input(rows.name);
    lookup.add_lookup(table.name);
    lookup.set_nulls_equal(true);
    lookup.set_on_duplicate(v1::ON_DUPLICATE_LAST);
    *step.Add(rows, "looked up").mutable_stream_lookup() = std::move(lookup);
    rows.fields = Concatenated(rows.fields, values);
    step.Keep(rows, output);
  }
  step.Output(rows);
  return Status::OK();
}

}  // namespace tenon::hop
