#include <algorithm>
#include <format>
#include <map>

#include "runtime/base/names.h"
#include "runtime/hop/steps/steps.h"
#include "runtime/hop/values.h"
#include "runtime/values/parse.h"
#include "runtime/values/text.h"
#include "tenon/v1/pipeline.pb.h"

// The transforms that pick, convert and compute fields.

namespace tenon::hop {
namespace {

using Columns = std::vector<Computed>;

/// Select Values, as what it makes of each field of its input.
class Selection {
 public:
  Selection(Step& step, const Stream& rows)
      : step_(step), unknown_(rows.unknown), columns_(Unchanged(rows.fields)) {}

  Status Pick(const std::vector<const Element*>& listed, bool with_unspecified) {
    Columns picked;
    for (const Element* element : listed) {
      ARROW_ASSIGN_OR_RAISE(const Computed* column, Find(element->Text("name")));
      ARROW_RETURN_NOT_OK(Relabel(*element, picked.emplace_back(*column).field));
    }
    std::ranges::sort(columns_, {}, [](const Computed& column) { return column.field.name; });
    for (const Computed& column : columns_) {
      const auto names = [&](const Element* element) {
        return SameName(element->Text("name"), column.field.name);
      };
      if (with_unspecified && std::ranges::none_of(listed, names)) picked.push_back(column);
    }
    columns_ = std::move(picked);
    return Status::OK();
  }

  Status Remove(const std::string& name) {
    ARROW_ASSIGN_OR_RAISE(const Computed* column, Find(name));
    columns_.erase(columns_.begin() + (column - columns_.data()));
    return Status::OK();
  }

  /// All names are looked up before any is changed.
  Status Change(const std::vector<const Element*>& changes) {
    std::vector<size_t> places;
    for (const Element* change : changes) {
      ARROW_ASSIGN_OR_RAISE(const Computed* column, Find(change->Text("name")));
      places.push_back(column - columns_.data());
    }
    for (size_t i = 0; i < changes.size(); ++i) {
      ARROW_RETURN_NOT_OK(Prefix("field " + Quote(changes[i]->Text("name")),
                                 Change(*changes[i], columns_[places[i]])));
    }
    return Status::OK();
  }

  Status Finish(Stream rows) const {
    Fields names;
    for (const Computed& column : columns_) {
      if (FindField(names, column.field.name) != nullptr) {
        return Status::Invalid("two fields would be called ", Quote(column.field.name),
                               "; rename one");
      }
      names.push_back(column.field);
    }
    if (step_.has_error_hop()) SetFailuresAside(rows);
    Project(step_, rows, columns_);
    step_.Output(std::move(rows));
    return Status::OK();
  }

 private:
  /// A conversion that may fail.
  struct Risk {
    std::string field;
    std::string type;
    std::string fails;
  };

  Result<Computed*> Find(const std::string& name) {
    Stream names{.unknown = unknown_};
    for (Computed& column : columns_) {
      if (SameName(column.field.name, name)) return &column;
      names.fields.push_back(column.field);
    }
    ARROW_ASSIGN_OR_RAISE(const Field field, names.Find(name));
    return &columns_.emplace_back(Computed{field, SqlName(name)});
  }

  static Status Relabel(const Element& element, Field& field) {
    constexpr int kUnchanged = -2;
    if (!element.Text("rename").empty() && element.Text("rename") != field.name) {
      field.name = element.Text("rename");
      field.origin.clear();
    }
    ARROW_ASSIGN_OR_RAISE(const int64_t length, element.Integer("length", kUnchanged));
    ARROW_ASSIGN_OR_RAISE(const int64_t precision, element.Integer("precision", kUnchanged));
    if (length != kUnchanged) field.length = static_cast<int>(length);
    if (precision != kUnchanged) field.precision = static_cast<int>(precision);
    return Status::OK();
  }

  void RefuseSettings(const Element& change, const Field& from, Type to) const {
    const auto has = [&](Type type) { return from.type == type || to == type; };
    const bool times = has(Type::kDate) || has(Type::kTimestamp);
    const std::string& zone = change.Text("date_format_timezone");
    if (times && !zone.empty() && !zone.ends_with("UTC") && !zone.ends_with("GMT")) {
      step_.Unsupported("<date_format_timezone> " + Quote(zone), "times are in UTC");
    }
    if (times) RefuseLocale(step_, change.Text("date_format_locale"), from.mask);
    const std::string& encoding = change.Text("encoding");
    if (has(Type::kBinary) && !encoding.empty() && !SameName(encoding, "UTF-8")) {
      step_.Unsupported("<encoding> " + Quote(encoding), "use UTF-8");
    }
  }

  Status Change(const Element& change, Computed& column) {
    Field from = column.field;
    const std::pair<const char*, std::string*> settings[] = {{"conversion_mask", &from.mask},
                                                             {"decimal_symbol", &from.decimal},
                                                             {"grouping_symbol", &from.group},
                                                             {"currency_symbol", &from.currency},
                                                             {"roundingType", &from.rounding}};
    for (const auto& [tag, setting] : settings) {
      if (!change.Text(tag).empty()) *setting = change.Text(tag);
    }
    from.lenient_dates = change.Flag("date_format_lenient");
    from.lenient_numbers = change.Flag("lenient_string_to_number");
    Field& to = column.field = from;
    ARROW_RETURN_NOT_OK(Relabel(change, to));
    const std::string& type = change.Text("type");
    if (!type.empty() && type != "-" && !SameName(type, "None")) {
      ARROW_ASSIGN_OR_RAISE(to.type, ParseType(type));
    }
    RefuseSettings(change, from, to.type);
    if (SameName(type, "UUID") && from.type == Type::kString)
      column.expr = Call("lower", {column.expr});
    if (to.type == from.type) return Status::OK();

    to.scale = from.type == Type::kInteger ? 0 : ScaleFor(to);
    to.never_empty = from.type != Type::kBinary;
    to.origin.clear();
    // A number's mask says nothing of a time, nor the other way round.
    if (from.type != Type::kString && IsTemporal(from.type) != IsTemporal(to.type) &&
        to.type != Type::kString) {
      to.mask = change.Text("conversion_mask");
    }
    const std::string given = from.type == Type::kString
                                  ? Call("nullif", {Call("trim", {column.expr}), "''"})
                                  : column.expr;
    ARROW_ASSIGN_OR_RAISE(column.expr, Convert(column.expr, from, to));
    if (from.type == Type::kTimestamp && to.type == Type::kDate) {
      column.expr = Call("from_epoch_ms", {Call("epoch_ms", {column.expr})});
    }
    risks_.push_back(
        {to.name, TypeName(to.type), given + " is not null and try(" + column.expr + ") is null"});
    return Status::OK();
  }

  void SetFailuresAside(Stream& rows) const {
    std::string field = "case";
    std::string description = "case";
    for (const auto& [name, type, fails] : risks_) {
      const std::string when = " when " + fails + " then ";
      field += when + SqlText(name);
      description += when + SqlText(std::format("{} could not be converted to {}", name, type));
    }
    const std::string failed = risks_.empty() ? NullOf({}) : field + " end";
    step_.Reject({.rows = step_.Filter(rows, failed + " is null"),
                  .description = risks_.empty() ? "" : description + " end",
                  .fields = failed,
                  .code = "'SELECT001'"});
  }

  Step& step_;
  const bool unknown_;
  Columns columns_;
  std::vector<Risk> risks_;
};

Status SelectValues(Step& step) {
  ARROW_ASSIGN_OR_RAISE(Stream rows, step.Input());
  const Element& xml = step.xml().At("fields");
  Selection selection(step, rows);
  if (xml.Has("field")) {
    ARROW_RETURN_NOT_OK(selection.Pick(xml.All("field"), xml.Flag("select_unspecified")));
  }
  for (const std::string& name : xml.Texts("remove/name"))
    ARROW_RETURN_NOT_OK(selection.Remove(name));
  ARROW_RETURN_NOT_OK(selection.Change(xml.All("meta")));
  return selection.Finish(std::move(rows));
}

using Replacements = std::vector<std::pair<const char*, const char*>>;

std::string ReplaceAll(std::string value, const Replacements& replacements) {
  for (const auto& [from, to] : replacements)
    value = Call("replace", {value, SqlText(from), SqlText(to)});
  return value;
}

/// One field's String Operations, in Hop's order.
std::string OperateOn(Step& step, const Element& options, std::string value) {
  static const std::map<std::string, Replacements> escapes = {
      {"escapexml",
       {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"\"", "&quot;"}, {"'", "&apos;"}}},
      {"unescapexml",
       {{"&lt;", "<"}, {"&gt;", ">"}, {"&quot;", "\""}, {"&apos;", "'"}, {"&amp;", "&"}}},
      {"escapesql", {{"'", "''"}}}};
  static const std::map<std::string, Replacements> removals = {
      {"cr", {{"\r", ""}}},  {"lf", {{"\n", ""}}},    {"crlf", {{"\r", ""}, {"\n", ""}}},
      {"tab", {{"\t", ""}}}, {"espace", {{" ", ""}}}, {"space", {{" ", ""}}}};
  const auto choice = [&](const char* tag) {
    const std::string text = LowerAscii(options.Text(tag));
    return text == "none" ? "" : text;
  };
  const auto refuse = [&](const char* tag) {
    if (!choice(tag).empty())
      step.Unsupported("<" + std::string(tag) + "> " + Quote(options.Text(tag)));
  };
  const auto replace = [&](const char* tag, const std::map<std::string, Replacements>& known) {
    const auto found = known.find(choice(tag));
    if (found == known.end()) refuse(tag);
    if (found != known.end()) value = ReplaceAll(value, found->second);
  };
  const auto unless_empty = [&](const std::string& changed) {
    return "case when " + value + " = '' then '' else " + changed + " end";
  };

  value = Trimmed(value, ParseTrim(options.Text("trim_type")));
  if (const std::string letters = choice("lower_upper"); letters == "lower" || letters == "upper") {
    value = Call(letters, {value});
  } else {
    refuse("lower_upper");
  }
  const std::string filler = step.Expand(options.Text("pad_char"));
  const int64_t width = ParseInteger(step.Expand(options.Text("pad_len"))).value_or(0);
  if (const std::string side = choice("padding_type"); side != "left" && side != "right") {
    refuse("padding_type");
  } else if (!filler.empty() && width > 0) {
    const std::string wide = std::to_string(width);
    value = "case when length(" + value + ") not between 1 and " + wide + " then " + value +
            " else " + Call(side == "left" ? "lpad" : "rpad", {value, wide, SqlText(filler)}) +
            " end";
  }
  if (options.Flag("init_cap")) value = Call("initcap", {value});
  if (choice("mask_xml") == "cdata") {
    value = unless_empty("'<![CDATA[' || " + value + " || ']]>'");
  } else {
    replace("mask_xml", escapes);
  }
  if (const std::string digits = choice("digits");
      digits == "digits_only" || digits == "remove_digits") {
    value =
        Call("regexp_replace", {value, digits == "digits_only" ? "'\\P{Nd}'" : "'\\p{Nd}'", "''"});
  } else {
    refuse("digits");
  }
  replace("remove_special_characters", removals);
  return value;
}

Status StringOperations(Step& step) {
  ARROW_ASSIGN_OR_RAISE(Stream rows, step.Input());
  Columns columns = Unchanged(rows.fields);
  Fields taken = rows.fields;
  for (const Element* options : step.xml().All("fields/field")) {
    ARROW_ASSIGN_OR_RAISE(Field field, rows.Find(options->Text("in_stream_name")));
    if (field.type != Type::kString) {
      return Status::Invalid("the field ", Quote(field.name),
                             " is no String; convert it with Select Values");
    }
    const std::string value = OperateOn(step, *options, Trimmed(SqlName(field.name), field.trim));
    field.never_empty = false;
    if (const std::string name = step.Expand(options->Text("out_stream_name")); !name.empty()) {
      taken.push_back({.name = FreeName(taken, name)});
      columns.push_back({taken.back(), value});
    } else if (const Field* own = FindField(rows.fields, field.name)) {
      columns[own - rows.fields.data()] = {field, value};
    }
  }
  Project(step, rows, columns);
  step.Output(std::move(rows));
  return Status::OK();
}

/// Gives the bytes that a checksum is taken of, or NULL if every field is.
std::string ChecksumInput(const Step& step, const Fields& fields) {
  const bool binary = std::ranges::count(fields, Type::kBinary, &Field::type) > 0;
  std::vector<std::string> parts;
  const auto add_text = [&](const std::string& text) {
    parts.push_back(binary ? Call("to_utf8", {text}) : text);
  };
  const auto add_setting = [&](const char* tag) {
    if (!step.Expanded(tag).empty()) add_text(SqlText(step.Expanded(tag)));
  };
  std::string any = "false";
  add_setting("prefix");
  for (const Field& field : fields) {
    if (&field != fields.data()) add_setting("separator");
    if (field.type == Type::kBinary) {
      parts.push_back(SqlName(field.name));
    } else {
      add_text(JavaText(SqlName(field.name), field));
    }
    any += " or " + SqlName(field.name) + " is not null";
  }
  add_setting("suffix");
  std::string joined = "binary ''";
  for (const std::string& part : parts) joined += " || " + Call("coalesce", {part, "binary ''"});
  if (!binary) joined = parts.empty() ? "''" : Call("concat", parts);
  return "case when " + any + " then " + joined + " end";
}

Status CheckSum(Step& step) {
  static const std::map<std::string, int> digest_sizes = {
      {"md5", 16}, {"sha1", 20}, {"sha256", 32}, {"sha384", 48}, {"sha512", 64}};
  ARROW_ASSIGN_OR_RAISE(Stream rows, step.Input());
  Fields fields;
  for (const std::string& name : step.xml().Texts("fields/field/name")) {
    ARROW_ASSIGN_OR_RAISE(fields.emplace_back(), rows.Find(name));
  }
  const std::string bytes = ChecksumInput(step, fields.empty() ? rows.fields : fields);
  std::string method = LowerAscii(step.xml().Text("checksumtype"));
  std::erase_if(method, [](char c) { return c == '-' || c == '_'; });
  Computed sum{{.name = step.Expanded("resultfieldName"), .never_empty = true}};
  if (sum.field.name.empty()) return Status::Invalid("it has no <resultfieldName>; name the field");
  const std::string form = LowerAscii(step.xml().Text("resultType"));
  if (method == "crc32" || method == "adler32") {
    sum.field.type = Type::kInteger;
    sum.expr = Call(method, {bytes});
  } else if (!digest_sizes.contains(method)) {
    return Status::Invalid("<checksumtype> ", Quote(step.xml().Text("checksumtype")),
                           " is not supported");
  } else if (sum.expr = Call("digest", {bytes, SqlText(method)}); form == "binary") {
    sum.field.type = Type::kBinary;
    sum.field.length = digest_sizes.at(method);
  } else {
    sum.expr = Call("encode", {sum.expr, form == "hexadecimal" ? "'hex'" : "'decimal'"});
  }
  Append(step, rows, {sum});
  step.Output(std::move(rows));
  return Status::OK();
}

/// A field of an Add XML, as text in a column of its own.
struct XmlPart {
  std::string name;
  std::string parent;
  bool is_attribute;
  Computed text;
};

Result<XmlPart> ReadXmlPart(const Element& options, const Stream& rows, bool omit_nulls) {
  ARROW_ASSIGN_OR_RAISE(Field field, rows.Find(options.Text("name")));
  if (!options.Text("format").empty()) ARROW_RETURN_NOT_OK(ReadFormat(options, field));
  std::string text = Formatted(SqlName(field.name), field);
  if (field.type == Type::kString) text = Call("nullif", {text, "''"});
  if (!omit_nulls) text = Call("coalesce", {text, SqlText(options.Text("nullif"))});
  const std::string& name =
      options.Text("element").empty() ? options.Text("name") : options.Text("element");
  return XmlPart{name, options.Text("attributeParentName"), options.Flag("attribute"), {{}, text}};
}

Status AddXml(Step& step) {
  ARROW_ASSIGN_OR_RAISE(Stream rows, step.Input());
  const Element& xml = step.xml();
  if (xml.Text("valueName").empty())
    return Status::Invalid("it has no <valueName>; name the field");
  Fields output = rows.fields;
  output.push_back({.name = FreeName(output, xml.Text("valueName")), .never_empty = true});
  v1::ToXml to_xml;
  to_xml.set_element(xml.Text("xml_repeat_element").empty() ? "Row"
                                                            : xml.Text("xml_repeat_element"));
  to_xml.set_as(output.back().name);
  to_xml.set_omit_nulls(xml.Flag("file/omitNullValues"));

  Fields taken = output;
  Columns texts;
  std::map<std::string, std::string> children;
  std::map<std::pair<std::string, std::string>, std::string> attributes;  // Hop sorts them by name.
  for (const Element* options : xml.All("fields/field")) {
    ARROW_ASSIGN_OR_RAISE(XmlPart part, ReadXmlPart(*options, rows, to_xml.omit_nulls()));
    const std::string column = part.text.field.name = FreeName(taken, "xml " + part.name);
    taken.push_back(texts.emplace_back(part.text).field);
    (*to_xml.mutable_names())[column] = part.name;
    if (part.is_attribute) {
      const auto parent = children.find(part.parent);
      attributes[{part.name, parent == children.end() ? "" : parent->second}] = column;
    } else if (part.name == to_xml.element()) {
      if (!to_xml.text().empty() || !children.empty()) {
        step.Unsupported("the root's text " + Quote(options->Text("name")) + " after other content",
                         "list it first");
      }
      to_xml.set_text(column);
    } else {
      children.emplace(part.name, column);
      to_xml.add_children(column);
    }
  }
  for (const auto& [place, column] : attributes) {
    to_xml.add_attributes(column);
    if (!place.second.empty()) (*to_xml.mutable_attribute_of())[column] = place.second;
  }
  step.Compute(rows, texts);
  to_xml.add_input(rows.name);
  *step.Add(rows, "as XML").mutable_to_xml() = std::move(to_xml);
  rows.fields.push_back(output.back());
  if (!xml.Flag("file/omitXMLheader")) {
    const std::string encoding = xml.Text("encoding").empty() ? "UTF-8" : xml.Text("encoding");
    const std::string header = R"(<?xml version="1.0" encoding=")" + encoding + "\"?>";
    step.Compute(rows, {{output.back(), SqlText(header) + " || " + SqlName(output.back().name)}});
  }
  step.Keep(rows, output);
  step.Output(std::move(rows));
  return Status::OK();
}

}  // namespace

std::vector<Translator> ColumnTranslators() {
  return {{"SelectValues", SelectValues, Order::kPasses, true},
          {"StringOperations", StringOperations, Order::kPasses, true},
          {"CheckSum", CheckSum, Order::kPasses, true},
          {"AddXML", AddXml, Order::kPasses, true}};
}

}  // namespace tenon::hop
