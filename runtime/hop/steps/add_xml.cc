// Add XML.

#include <map>

#include "runtime/base/names.h"
#include "runtime/hop/steps/steps.h"
#include "tenon/v1/pipeline.pb.h"

namespace tenon::hop {
namespace {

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

}  // namespace

Status TranslateAddXml(Step& step) {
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
  std::vector<Computed> texts;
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

}  // namespace tenon::hop
