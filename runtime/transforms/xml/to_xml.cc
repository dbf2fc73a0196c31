#include "runtime/transforms/xml/to_xml.h"

#include <arrow/type.h>
#include <arrow/util/utf8.h>

#include <set>

#include "runtime/base/names.h"
#include "runtime/transforms/xml/document.h"
#include "runtime/values/columns.h"
#include "runtime/values/format.h"
#include "tenon/v1/xml.pb.h"

namespace tenon {
namespace {

struct XmlField {
  std::string name;
  int column;
  bool is_attribute;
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
  return ascii || (arrow::util::ValidateUTF8(value) && value.find("\uFFFE") == value.npos &&
                   value.find("\uFFFF") == value.npos);
}

class ElementWriter final : public Transform {
 public:
  ElementWriter(const std::string& element, const std::vector<XmlField>& fields, int input_columns)
      : element_(element), fields_(fields), input_columns_(input_columns) {}

  Status Push(Batch batch, Output& out) override {
    texts_.clear();
    for (const XmlField& field : fields_) {
      ARROW_ASSIGN_OR_RAISE(texts_.emplace_back(), FormatColumn(batch.columns[field.column]));
    }
    Status status;
    ARROW_ASSIGN_OR_RAISE(Column column, MakeTextColumn(arrow::utf8(), Validity(batch.rows),
                                                        [&](int64_t row, std::string& xml) {
                                                          status &= Write(row, xml);
                                                        }));
    ARROW_RETURN_NOT_OK(status);
    batch.columns.insert(batch.columns.begin() + input_columns_, std::move(column));
    const int64_t pieces = batch.Bytes() / kBatchBytes + 1;
    const int64_t piece_rows = (batch.rows + pieces - 1) / pieces;
    for (int64_t first = 0; first < batch.rows; first += piece_rows) {
      ARROW_RETURN_NOT_OK(out.Emit(batch.Slice(first, std::min(piece_rows, batch.rows - first))));
    }
    return Status::OK();
  }

 private:
  /// Requires that attributes come first among the fields.
  Status Write(int64_t row, std::string& xml) const {
    xml.append("<").append(element_);
    bool has_children = false;
    for (size_t i = 0; i < fields_.size(); ++i) {
      const auto& [name, column, is_attribute] = fields_[i];
      const bool is_null = texts_[i]->IsNull(row);
      const std::string_view value = is_null ? "" : Values<std::string_view>(*texts_[i])[row];
      if (is_attribute && is_null) continue;
      if (!is_attribute && !std::exchange(has_children, true)) xml += '>';
      xml.append(is_attribute ? " " : "<").append(name);
      xml += is_attribute ? "=\"" : value.empty() ? "/>" : ">";
      if (!AppendEscaped(value, is_attribute, xml)) {
        return Status::Invalid("column ", Quote(name), " has the value ", Quote(value),
                               ", with a character that XML cannot hold; remove it with replace()");
      }
      if (is_attribute) {
        xml += '"';
      } else if (!value.empty()) {
        xml.append("</").append(name).append(">");
      }
    }
    if (has_children) {
      xml.append("</").append(element_).append(">");
    } else {
      xml += "/>";
    }
    return Status::OK();
  }

  const std::string& element_;
  const std::vector<XmlField>& fields_;
  const int input_columns_;
  std::vector<Column> texts_;
};

class RowsToXml final : public Operator {
 public:
  RowsToXml(SchemaPtr output, std::string element, std::vector<XmlField> fields)
      : Operator({.output = std::move(output)}),
        element_(std::move(element)),
        fields_(std::move(fields)) {}

  std::vector<ColumnSet> Prune(const Demand& demand) override {
    ColumnSet needed(demand.columns.begin(), demand.columns.end() - 1);
    for (const XmlField& field : fields_) needed[field.column] = true;
    return {needed};
  }

  Result<std::unique_ptr<Transform>> Start(const Step& /*step*/,
                                           Context& /*context*/) const override {
    return std::make_unique<ElementWriter>(element_, fields_, traits().output->num_fields() - 1);
  }

 private:
  const std::string element_;
  const std::vector<XmlField> fields_;
};

Status CheckName(const std::string& name, const char* fix) {
  const bool valid = name.find('\0') == std::string::npos && xmlValidateQName(ToXml(name), 0) == 0;
  if (valid) return Status::OK();
  return Status::Invalid(Quote(name),
                         " is not an XML name, which starts with a letter or _ and has ",
                         "only letters, digits and _ - . after that; ", fix);
}

}  // namespace

Result<OperatorPtr> BindToXml(const v1::ToXml& options, Binding& binding) {
  ARROW_ASSIGN_OR_RAISE(const Input input, binding.AddInput("input", options.input()));
  arrow::util::InitializeUTF8();
  const std::string element = options.element().empty() ? "Row" : options.element();
  ARROW_RETURN_NOT_OK(CheckName(element, "choose another 'element'"));
  std::vector<XmlField> fields;
  std::set<std::string> attributes;
  for (const bool is_attribute : {true, false}) {
    ARROW_ASSIGN_OR_RAISE(
        const std::vector<int> columns,
        FindColumns(*input.schema, is_attribute ? options.attributes() : options.children()));
    for (const int column : columns) {
      const std::string& name = input.schema->field(column)->name();
      ARROW_RETURN_NOT_OK(CheckName(name, "rename the column with select"));
      if (is_attribute && !attributes.insert(name).second) {
        return Status::Invalid("'attributes' has ", Quote(name), " twice; list it once");
      }
      fields.push_back({name, column, is_attribute});
    }
  }
  arrow::FieldVector output = input.schema->fields();
  AppendField(output, options.as().empty() ? "xml" : options.as(), arrow::utf8());
  return std::make_unique<RowsToXml>(arrow::schema(std::move(output)), element, std::move(fields));
}

}  // namespace tenon
