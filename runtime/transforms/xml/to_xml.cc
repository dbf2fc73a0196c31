#include "runtime/transforms/xml/to_xml.h"

#include <arrow/type.h>

#include <algorithm>

#include "runtime/base/names.h"
#include "runtime/base/utf8.h"
#include "runtime/transforms/xml/document.h"
#include "runtime/values/columns.h"
#include "runtime/values/format.h"
#include "tenon/v1/xml.pb.h"

namespace tenon {
namespace {

struct XmlAttribute {
  std::string name;
  int column;
};

struct XmlElement {
  std::string name;

  /// The column that gives its text, or -1.
  int column = -1;
  std::vector<XmlAttribute> attributes;
  std::vector<XmlElement> children;
  bool omitted_if_null = false;

  void MarkColumns(ColumnSet& columns) const {
    if (column >= 0) columns[column] = true;
    for (const XmlAttribute& attribute : attributes) columns[attribute.column] = true;
    for (const XmlElement& child : children) child.MarkColumns(columns);
  }
};

/// What stands for a character, or null if it stands for itself. A parser would turn line ends
/// and tabs in an attribute into blanks.
const char* Escape(char c, bool in_attribute) {
  switch (c) {
    case '&':
      return "&amp;";
    case '<':
      return "&lt;";
    case '>':
      return "&gt;";
    case '\r':
      return "&#13;";
    case '"':
      return in_attribute ? "&quot;" : nullptr;
    case '\n':
      return in_attribute ? "&#10;" : nullptr;
    case '\t':
      return in_attribute ? "&#9;" : nullptr;
    default:
      return nullptr;
  }
}

/// False if the value has a character that XML 1.0 cannot hold in any form.
bool AppendEscaped(std::string_view value, bool in_attribute, std::string& xml) {
  bool ascii = true;
  for (const char c : value) {
    const auto byte = static_cast<uint8_t>(c);
    if (byte < ' ' && c != '\t' && c != '\n' && c != '\r') return false;
    ascii &= byte < 0x80;
    if (const char* escaped = Escape(c, in_attribute)) {
      xml += escaped;
    } else {
      xml += c;
    }
  }
  return ascii || (IsUtf8(value) && value.find("\uFFFE") == value.npos &&
                   value.find("\uFFFF") == value.npos);
}

class ElementWriter final : public Transform {
 public:
  ElementWriter(const XmlElement& root, const arrow::Schema& output)
      : root_(root), output_(output), used_(output.num_fields() - 1), texts_(used_.size()) {
    root.MarkColumns(used_);
  }

  Status Push(Batch batch, Output& out) override {
    for (size_t i = 0; i < used_.size(); ++i) {
      if (used_[i]) ARROW_RETURN_NOT_OK(FormatColumn(batch.columns[i]).Value(&texts_[i]));
    }
    Status status;
    ARROW_ASSIGN_OR_RAISE(Column column, MakeTextColumn(arrow::utf8(), Validity(batch.rows),
                                                        [&](int64_t row, std::string& xml) {
                                                          status &= Write(root_, row, xml);
                                                        }));
    ARROW_RETURN_NOT_OK(status);
    batch.columns.insert(batch.columns.begin() + std::ssize(used_), std::move(column));
    const int64_t pieces = batch.Bytes() / kBatchBytes + 1;
    const int64_t piece_rows = (batch.rows + pieces - 1) / pieces;
    for (int64_t first = 0; first < batch.rows; first += piece_rows) {
      ARROW_RETURN_NOT_OK(out.Emit(batch.Slice(first, std::min(piece_rows, batch.rows - first))));
    }
    return Status::OK();
  }

 private:
  std::string_view Text(int column, int64_t row) const {
    if (column < 0 || texts_[column]->IsNull(row)) return {};
    return Values<std::string_view>(*texts_[column])[row];
  }

  Status WriteText(int column, int64_t row, bool in_attribute, std::string& xml) const {
    if (AppendEscaped(Text(column, row), in_attribute, xml)) return Status::OK();
    return Status::Invalid("column ", Quote(output_.field(column)->name()), " has the value ",
                           Quote(Text(column, row)),
                           ", with a character that XML cannot hold; remove it with replace()");
  }

  Status Write(const XmlElement& element, int64_t row, std::string& xml) const {
    if (element.omitted_if_null && texts_[element.column]->IsNull(row)) return Status::OK();
    xml.append("<").append(element.name);
    for (const auto& [name, column] : element.attributes) {
      if (texts_[column]->IsNull(row)) continue;
      xml.append(" ").append(name).append("=\"");
      ARROW_RETURN_NOT_OK(WriteText(column, row, /*in_attribute=*/true, xml));
      xml += '"';
    }
    xml += '>';
    const size_t start = xml.size();
    ARROW_RETURN_NOT_OK(WriteText(element.column, row, /*in_attribute=*/false, xml));
    for (const XmlElement& child : element.children) ARROW_RETURN_NOT_OK(Write(child, row, xml));
    if (xml.size() == start) {
      xml.insert(start - 1, "/");
    } else {
      xml.append("</").append(element.name).append(">");
    }
    return Status::OK();
  }

  const XmlElement& root_;
  const arrow::Schema& output_;
  ColumnSet used_;
  std::vector<Column> texts_;
};

class RowsToXml final : public Operator {
 public:
  RowsToXml(SchemaPtr output, XmlElement root)
      : Operator({.output = std::move(output)}), root_(std::move(root)) {}

  std::vector<ColumnSet> Prune(const Demand& demand) override {
    ColumnSet needed(demand.columns.begin(), demand.columns.end() - 1);
    root_.MarkColumns(needed);
    return {needed};
  }

  Result<std::unique_ptr<Transform>> Start(const Step& /*step*/,
                                           Context& /*context*/) const override {
    return std::make_unique<ElementWriter>(root_, *traits().output);
  }

 private:
  const XmlElement root_;
};

Status CheckName(const std::string& name, const char* fix) {
  const bool valid = name.find('\0') == std::string::npos && xmlValidateQName(ToXml(name), 0) == 0;
  if (valid) return Status::OK();
  return Status::Invalid(Quote(name),
                         " is not an XML name, which starts with a letter or _ and has ",
                         "only letters, digits and _ - . after that; ", fix);
}

/// Gives a map's value for each column of the input; empty where it has none.
Result<std::vector<std::string>> ByColumn(
    const google::protobuf::Map<std::string, std::string>& map, const arrow::Schema& input) {
  std::vector<std::string> values(input.num_fields());
  for (const auto& [name, value] : map) {
    ARROW_ASSIGN_OR_RAISE(const int column, FindColumn(input, name));
    values[column] = value;
  }
  return values;
}

Result<XmlElement> BindRoot(const v1::ToXml& options, const arrow::Schema& input) {
  XmlElement root{options.element().empty() ? "Row" : options.element()};
  ARROW_RETURN_NOT_OK(CheckName(root.name, "choose another 'element'"));
  if (!options.text().empty())
    ARROW_RETURN_NOT_OK(FindColumn(input, options.text()).Value(&root.column));
  ARROW_ASSIGN_OR_RAISE(const std::vector<std::string> names, ByColumn(options.names(), input));
  ARROW_ASSIGN_OR_RAISE(const std::vector<std::string> owners,
                        ByColumn(options.attribute_of(), input));
  const auto name_of = [&](int column) -> Result<std::string> {
    const std::string& name = names[column].empty() ? input.field(column)->name() : names[column];
    ARROW_RETURN_NOT_OK(CheckName(name, "give the column another under 'names'"));
    return name;
  };
  ARROW_ASSIGN_OR_RAISE(const std::vector<int> children, FindColumns(input, options.children()));
  for (const int column : children) {
    ARROW_ASSIGN_OR_RAISE(std::string name, name_of(column));
    root.children.push_back(
        {.name = std::move(name), .column = column, .omitted_if_null = options.omit_nulls()});
  }
  ARROW_ASSIGN_OR_RAISE(const std::vector<int> attributes,
                        FindColumns(input, options.attributes()));
  for (int column = 0; column < input.num_fields(); ++column) {
    if (owners[column].empty() || std::ranges::count(attributes, column) > 0) continue;
    return Status::Invalid("'attribute_of' moves ", Quote(input.field(column)->name()),
                           "; list it under 'attributes'");
  }
  for (const int column : attributes) {
    XmlElement* owner = &root;
    if (!owners[column].empty()) {
      ARROW_ASSIGN_OR_RAISE(const int wanted, FindColumn(input, owners[column]));
      const auto child = std::ranges::find(root.children, wanted, &XmlElement::column);
      if (child == root.children.end()) {
        return Status::Invalid("'attribute_of' names ", Quote(owners[column]),
                               "; list it under 'children'");
      }
      owner = &*child;
    }
    ARROW_ASSIGN_OR_RAISE(std::string name, name_of(column));
    if (std::ranges::count(owner->attributes, name, &XmlAttribute::name) > 0) {
      return Status::Invalid("'attributes' has ", Quote(name), " twice; list it once");
    }
    owner->attributes.push_back({std::move(name), column});
  }
  return root;
}

}  // namespace

Result<OperatorPtr> BindToXml(const v1::ToXml& options, Binding& binding) {
  ARROW_ASSIGN_OR_RAISE(const Input input, binding.AddInput("input", options.input()));
  ARROW_ASSIGN_OR_RAISE(XmlElement root, BindRoot(options, *input.schema));
  arrow::FieldVector output = input.schema->fields();
  AppendField(output, options.as().empty() ? "xml" : options.as(), arrow::utf8());
  return std::make_unique<RowsToXml>(arrow::schema(std::move(output)), std::move(root));
}

}  // namespace tenon
