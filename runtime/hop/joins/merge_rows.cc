// Merge Rows (diff).

#include <arrow/type.h>

#include <algorithm>
#include <array>
#include <format>

#include "runtime/base/names.h"
#include "runtime/hop/joins/joins.h"
#include "runtime/hop/joins/scratch.h"
#include "runtime/hop/values.h"
#include "tenon/v1/pipeline.pb.h"

namespace tenon::hop {
namespace {

constexpr int kReference = 0;
constexpr int kCompare = 1;

std::string JsonKey(std::string_view name) {
  std::string key = "\"";
  for (const char c : name) {
    if (c == '"' || c == '\\' || c == '/') key += '\\';
    key += c >= 0 && c < ' ' ? std::format("\\u{:04X}", static_cast<int>(c)) : std::string(1, c);
  }
  return key + "\":";
}

Result<std::string> JsonValue(const std::string& column, const Field& field) {
  std::string json = "cast(" + SqlName(column) + " as string)";
  if (IsNumeric(field.type)) {
    ARROW_ASSIGN_OR_RAISE(json, PlainText(SqlName(column), field));
  } else if (field.type != Type::kBoolean) {
    json = "replace(quote_json(" + json + R"(), '/', '\/'))";
  }
  return "coalesce(" + json + ", 'null')";
}

/// Gives both inputs the same columns, and has a native diff compare them.
class MergeRows {
 public:
  MergeRows(Step& step, std::array<Stream, 2> sides)
      : step_(step),
        xml_(step.xml()),
        sides_(std::move(sides)),
        scratch_(step, Concatenated(sides_[kReference].fields, sides_[kCompare].fields)) {}

  Status Translate() {
    ARROW_RETURN_NOT_OK(ReadLayout());
    ARROW_ASSIGN_OR_RAISE(const Fields keys, Listed("keys/key"));
    ARROW_ASSIGN_OR_RAISE(const Fields values, Listed("values/value"));
    if (keys.empty()) return Status::Invalid("it has no keys; list the fields that identify a row");
    if (xml_.Text("flag_field").empty()) return Status::Invalid("<flag_field> is empty; name it");
    for (Stream& side : sides_) PassSortBy(side, keys);
    ARROW_RETURN_NOT_OK(ReadPassedThrough());
    ARROW_RETURN_NOT_OK(Align());
    ARROW_ASSIGN_OR_RAISE(const Fields key_columns, Compared(keys));
    ARROW_ASSIGN_OR_RAISE(const Fields value_columns, Compared(values));
    Scratch twin = scratch_;
    twin.Flush(sides_[kReference]);
    scratch_.Flush(sides_[kCompare]);
    const std::string place = scratch_.Name("place");
    for (Stream& side : sides_) {
      if (step_.order_shows()) step_.Number(side, place, /*gaps=*/true);
    }
    AddDiff(key_columns, value_columns.empty() ? key_columns : value_columns);

    std::vector<Selected> output;
    output.reserve(layout_.fields.size());
    for (const Field& field : layout_.fields) output.push_back({field, field.name});
    Fields names = layout_.fields;
    const auto append = [&](Field field, const std::string& from) {
      field.name = FreeName(names, field.name);
      names.push_back(field);
      output.push_back({field, from});
    };
    if (const std::string name = step_.Expanded("diff-field"); !name.empty()) {
      ARROW_ASSIGN_OR_RAISE(const std::string json, Json(values, value_columns));
      append({.name = name}, scratch_.Column({{.name = name}, json}, "as JSON").name);
    }
    append({.name = xml_.Text("flag_field"), .never_empty = true}, diff_->flag());
    for (const Passed& passed : passed_) {
      append(passed.field, passed.from_reference ? Old(passed.column) : passed.column);
    }
    std::vector<Ranking> by;
    by.reserve(key_columns.size());
    for (const Field& key : key_columns) by.push_back({key.name, key.descending});
    if (step_.order_shows()) {
      const Computed deleted{{.name = "deleted"}, SqlName(diff_->flag()) + " = 'deleted'"};
      by.push_back({scratch_.Column(deleted, "last").name});
      by.push_back({place});
    }
    scratch_.Flush(rows_);
    if (step_.order_shows()) step_.Sort(rows_, by, "in Hop's order");
    step_.Select(rows_, output);
    step_.Output(rows_);
    return Status::OK();
  }

 private:
  struct Passed {
    Field field;
    std::string column;
    bool from_reference;
  };

  Status ReadLayout() {
    const Fields& reference = sides_[kReference].fields;
    const Fields& compare = sides_[kCompare].fields;
    const auto same = [](const Field& a, const Field& b) {
      return SameName(a.name, b.name) && a.type == b.type;
    };
    if (!xml_.Flag("align_input_layouts") && !std::ranges::equal(reference, compare, same)) {
      return Status::Invalid("its inputs differ in their fields' names, order or types; give them ",
                             "the same, or turn on <align_input_layouts>");
    }
    layout_.fields = reference;
    for (Field& field : layout_.fields) {
      const Field* twin = FindField(compare, field.name);
      if (twin == nullptr) continue;
      field.never_empty = field.never_empty && twin->never_empty;
      if (twin->scale != field.scale) field.scale = -1;
    }
    for (const Field& field : compare) {
      if (FindField(reference, field.name) == nullptr) layout_.fields.push_back(field);
    }
    return Status::OK();
  }

  Result<Fields> Listed(std::string_view path) const {
    Fields fields;
    for (const std::string& name : xml_.Texts(path)) {
      ARROW_RETURN_NOT_OK(
          Prefix("<" + std::string(path) + ">", layout_.Find(name).Value(&fields.emplace_back())));
    }
    return fields;
  }

  /// Rows of one key pair up in their order, which only a sort by other fields changes.
  static void PassSortBy(Stream& side, const Fields& keys) {
    if (!side.sorted) return;
    const bool by_keys = std::ranges::all_of(side.sorted->by, [&](const Field& by) {
      const Field* key = FindField(keys, by.name);
      return key != nullptr && key->type == by.type && key->ignores_case == by.ignores_case;
    });
    if (by_keys) side.name = side.sorted->before;
  }

  Status ReadPassedThrough() {
    for (const Element* element : xml_.All("passthrough-fields/passthrough-field")) {
      const bool from_reference = element->Flag("referenceField");
      const Stream& side = sides_[from_reference ? kReference : kCompare];
      Field field;
      ARROW_RETURN_NOT_OK(
          Prefix("<passthrough-field>", side.Find(element->Text("sourceField")).Value(&field)));
      std::string column = field.name;
      if (!from_reference) {
        // A copy that only the compare side fills is NULL in a deleted row.
        Field copy = field;
        column = copy.name = scratch_.Name(field.name + " passed");
        copies_[kCompare].push_back({copy, SqlName(field.name)});
        copies_[kReference].push_back({copy, NullOf(copy)});
      } else if (const Field* aligned = FindField(layout_.fields, field.name)) {
        field.scale = aligned->scale;
      }
      if (!element->Text("renameTo").empty()) field.name = element->Text("renameTo");
      passed_.push_back({field, column, from_reference});
    }
    return Status::OK();
  }

  Status Align() {
    for (const int side : {kReference, kCompare}) {
      Stream& rows = sides_[side];
      std::vector<Computed> changes = copies_[side];
      std::vector<Selected> columns;
      for (const Field& field : layout_.fields) {
        const Field* own = FindField(rows.fields, field.name);
        Field changed = field;
        if (own == nullptr) {
          changes.push_back({field, NullOf(field)});
        } else {
          changed.name = own->name;
          const Result<std::string> value = Convert(SqlName(own->name), *own, field);
          ARROW_RETURN_NOT_OK(Prefix("the field " + Quote(field.name), value.status()));
          if (*value != SqlName(own->name)) changes.push_back({changed, *value});
        }
        columns.push_back({field, changed.name});
      }
      for (const Computed& copy : copies_[side]) columns.push_back({copy.field, copy.field.name});
      step_.Compute(rows, changes);
      step_.Select(rows, columns);
    }
    return Status::OK();
  }

  Result<Fields> Compared(const Fields& fields) {
    Fields columns;
    for (const Field& field : fields) {
      ARROW_ASSIGN_OR_RAISE(columns.emplace_back(), scratch_.Key(field, field));
    }
    return columns;
  }

  void AddDiff(const Fields& keys, const Fields& values) {
    rows_ = sides_[kReference];
    diff_ = step_.Add(rows_, "compared").mutable_diff();
    diff_->add_old(sides_[kReference].name);
    diff_->add_new_(sides_[kCompare].name);
    for (const Field& key : keys) diff_->add_keys(key.name);
    for (const Field& value : values) diff_->add_compare(value.name);
    diff_->set_flag(scratch_.Name(xml_.Text("flag_field")));
    rows_.fields.push_back({.name = diff_->flag()});
  }

  /// Has the diff give a column's value in the reference row, and gives the name of that.
  std::string Old(const std::string& column) {
    diff_->add_old_values(column);
    arrow::FieldVector native;
    for (const Field& field : rows_.fields) AppendField(native, field.name, arrow::null());
    AppendField(native, "old_" + column, arrow::null());
    rows_.fields.push_back({.name = native.back()->name()});
    scratch_.Name(native.back()->name());
    return native.back()->name();
  }

  Result<std::string> Json(const Fields& values, const Fields& compared) {
    std::string changes = "''";
    for (size_t i = 0; i < values.size(); ++i) {
      const std::string old = Old(values[i].name);
      const std::string old_compared =
          compared[i].name == values[i].name ? old : Old(compared[i].name);
      ARROW_ASSIGN_OR_RAISE(const std::string from, JsonValue(old, values[i]));
      ARROW_ASSIGN_OR_RAISE(const std::string to, JsonValue(values[i].name, values[i]));
      changes += std::format(
          R"(, case when {} = 'changed' and {} is distinct from {} then {} || {} || ',"to":' || {})"
          " || '}}}}' end",
          SqlName(diff_->flag()), SqlName(old_compared), SqlName(compared[i].name),
          SqlText(",{" + JsonKey(values[i].name) + R"({"from":)"), from, to);
    }
    return R"('{"changes":[' || substring(concat()" + changes + "), 2) || ']}'";
  }

  Step& step_;
  const Element& xml_;
  std::array<Stream, 2> sides_;
  Scratch scratch_;
  Stream layout_;
  std::vector<Passed> passed_;
  std::array<std::vector<Computed>, 2> copies_;
  Stream rows_;
  v1::Diff* diff_ = nullptr;
};

}  // namespace

Status TranslateMergeRows(Step& step) {
  std::array<Stream, 2> sides;
  ARROW_ASSIGN_OR_RAISE(sides[kReference], step.Info("reference", step.xml().Text("reference")));
  ARROW_ASSIGN_OR_RAISE(sides[kCompare], step.Info("compare", step.xml().Text("compare")));
  return MergeRows(step, std::move(sides)).Translate();
}

}  // namespace tenon::hop
