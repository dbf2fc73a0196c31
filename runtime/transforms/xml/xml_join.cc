#include "runtime/transforms/xml/xml_join.h"

#include <arrow/type.h>

#include <algorithm>
#include <cctype>
#include <functional>

#include "runtime/base/column_errors.h"
#include "runtime/base/names.h"
#include "runtime/transforms/join/indexed_rows.h"
#include "runtime/transforms/xml/node_finder.h"
#include "runtime/values/columns.h"
#include "runtime/values/format.h"
#include "runtime/values/types.h"
#include "tenon/v1/xml.pb.h"

namespace tenon {
namespace {

constexpr int kTarget = 0;
constexpr int kSource = 1;

struct XmlSide {
  std::string label;
  SchemaPtr schema;
  int xml_column = 0;

  /// What pairs the sides up; empty without `target_key`.
  KeySpec key;

  /// Names a row by its key, or else by its place, which one task alone then knows.
  std::string Describe(const Batch& batch, int64_t row, int64_t position) const {
    return label + " row " +
           (key.empty() ? std::to_string(position + 1)
                        : "with " + DescribeKey(key, *schema, batch, row));
  }

  Result<XmlDocument> Parse(XmlParser& parser, const Batch& batch, int64_t row) const {
    const arrow::Array& column = *batch.columns[xml_column];
    if (column.IsValid(row)) return parser.Parse(Values<std::string_view>(column)[row]);
    return Status::Invalid("column ", Quote(schema->field(xml_column)->name()),
                           " is NULL; give it XML, or filter the row out");
  }
};

struct XmlJoinPlan {
  v1::XmlJoin options;
  XmlSide target;
  XmlSide source;
  int key_column = -1;  // The source's column for $key.
};

/// A batch of source rows.
struct Fragments {
  static Result<Fragments> Of(const XmlJoinPlan& plan, Batch batch, int64_t position) {
    Column keys;
    if (plan.key_column >= 0) {
      ARROW_ASSIGN_OR_RAISE(keys, FormatColumn(batch.columns[plan.key_column]));
    }
    return Fragments{std::move(batch), std::move(keys), position};
  }

  Batch batch;
  Column keys;       // As text; null without `key`.
  int64_t position;  // Of the first row, among the task's source rows.
};

/// Builds one task's documents, and tracks which of its fragments have found a node.
class Assembler {
 public:
  Assembler(const XmlJoinPlan& plan, std::unique_ptr<NodeFinder> finder, int64_t fragments,
            const Context& context)
      : plan_(plan), context_(context), finder_(std::move(finder)), placed_(fragments) {}

  /// Emits target rows with their documents. `fill(row)` calls Append for that row's fragments.
  Status Emit(const Batch& batch, const std::function<Status(int64_t)>& fill, Output& out) {
    std::vector<std::string> texts;
    int64_t bytes = 0;
    for (int64_t row = 0; row < batch.rows; ++row, ++targets_) {
      const Status parsed = plan_.target.Parse(parser_, batch, row).Value(&document_);
      if (!parsed.ok()) return Prefix(plan_.target.Describe(batch, row, targets_), parsed);
      finder_->Open(*document_);
      ARROW_RETURN_NOT_OK(fill(row));
      if (plan_.options.omit_empty()) RemoveEmptyElements(*document_);
      ARROW_ASSIGN_OR_RAISE(
          texts.emplace_back(),
          Serialize(*document_, !plan_.options.omit_declaration(), plan_.options.encoding()));
      document_.reset();
      bytes += std::ssize(texts.back());
      if (bytes < kBatchBytes && row + 1 < batch.rows) continue;
      Batch piece = batch.Slice(row + 1 - std::ssize(texts), std::ssize(texts));
      ARROW_ASSIGN_OR_RAISE(Column column,
                            MakeTextColumn(arrow::utf8(), Validity(piece.rows),
                                           [&](int64_t i, std::string& all) { all += texts[i]; }));
      // An ordinal stays last.
      piece.columns.insert(piece.columns.begin() + plan_.target.schema->num_fields(), column);
      texts.clear();
      bytes = 0;
      ARROW_RETURN_NOT_OK(out.Emit(std::move(piece)));
    }
    return Status::OK();
  }

  /// Appends a fragment to the open document, if the XPath finds it a node there.
  Status Append(const Fragments& fragments, int64_t row) {
    ARROW_RETURN_NOT_OK(context_.CheckCancelled());
    const Status status = TryAppend(fragments, row);
    return status.ok() ? status : Blame(fragments, row, status);
  }

  /// Fails if one of these fragments found no node in any target.
  Status CheckPlaced(const Fragments& fragments) const {
    for (int64_t row = 0; row < fragments.batch.rows; ++row) {
      if (placed_[fragments.position + row]) continue;
      const std::string key =
          finder_->uses_key() ? " for $key = " + DescribeValue(*fragments.keys, row) : "";
      return Blame(
          fragments, row,
          Status::Invalid("'xpath' ", Quote(plan_.options.xpath()), " finds no node", key,
                          " in any target row", plan_.source.key.empty() ? "" : " with that key",
                          "; correct the XPath, or drop such rows with a semi join"));
    }
    return Status::OK();
  }

 private:
  Status TryAppend(const Fragments& fragments, int64_t row) {
    if (fragments.keys) {
      if (fragments.keys->IsNull(row)) {
        return Status::Invalid("its key ", Quote(plan_.options.key()),
                               " is NULL; give it a value, or filter the row out");
      }
      key_ = Values<std::string_view>(*fragments.keys)[row];
    }
    // No XML holds a zero byte, and libxml2 would end the key there.
    if (finder_->uses_key() && key_.find('\0') != std::string::npos) return Status::OK();
    ARROW_ASSIGN_OR_RAISE(xmlNode * parent, finder_->Find(key_));
    if (parent == nullptr) return Status::OK();
    ARROW_ASSIGN_OR_RAISE(const XmlDocument fragment,
                          plan_.source.Parse(parser_, fragments.batch, row));
    xmlNode* added = xmlAddChild(
        parent, xmlDocCopyNode(xmlDocGetRootElement(fragment.get()), document_.get(), 1));
    if (added == nullptr) return Status::OutOfMemory("there is no memory left for the XML");
    finder_->Added(added);
    placed_[fragments.position + row] = true;
    return Status::OK();
  }

  Status Blame(const Fragments& fragments, int64_t row, const Status& status) const {
    return Prefix(plan_.source.Describe(fragments.batch, row, fragments.position + row), status);
  }

  const XmlJoinPlan& plan_;
  const Context& context_;
  XmlParser parser_;
  std::unique_ptr<NodeFinder> finder_;
  XmlDocument document_;
  std::string key_;
  std::vector<bool> placed_;
  int64_t targets_ = 0;
};

class XmlJoiner final : public Transform {
 public:
  XmlJoiner(const XmlJoinPlan& plan, Step step, std::vector<Fragments> fragments,
            std::unique_ptr<NodeFinder> finder, const Context& context)
      : plan_(plan),
        step_(std::move(step)),
        source_(IndexedRows::Of(step_, kSource)),
        fragments_(std::move(fragments)),
        assembler_(plan, std::move(finder), source_.rows().rows(), context) {}

  Status Push(Batch batch, Output& out) override {
    ARROW_ASSIGN_OR_RAISE(const Keys keys, Keys::Encode(plan_.target.key, batch));
    std::vector<RowId> firsts;
    source_.Find(keys, firsts);
    const auto fill = [&](int64_t row) {
      for (RowId id = firsts[row]; id != kNoRow; id = source_.Next(id)) {
        ARROW_RETURN_NOT_OK(assembler_.Append(fragments_[BatchOf(id)], RowOf(id)));
      }
      return Status::OK();
    };
    return assembler_.Emit(batch, fill, out);
  }

  Status Finish(Output& /*out*/) override {
    for (const Fragments& fragments : fragments_) {
      ARROW_RETURN_NOT_OK(assembler_.CheckPlaced(fragments));
    }
    return Status::OK();
  }

 private:
  const XmlJoinPlan& plan_;
  const Step step_;
  const JoinTable& source_;
  const std::vector<Fragments> fragments_;
  Assembler assembler_;
};

class XmlJoin final : public Operator {
 public:
  XmlJoin(Traits traits, XmlJoinPlan plan) : Operator(std::move(traits)), plan_(std::move(plan)) {}

  std::vector<ColumnSet> Prune(const Demand& demand) override {
    ColumnSet target(demand.columns.begin(), demand.columns.end() - 1);
    ColumnSet source(plan_.source.schema->num_fields());
    target[plan_.target.xml_column] = true;
    source[plan_.source.xml_column] = true;
    MarkKeys(plan_.target.key, target);
    if (plan_.key_column >= 0) source[plan_.key_column] = true;
    return {target, source};
  }

  Result<std::shared_ptr<const Cache>> Index(int /*port*/, std::vector<Batch> rows, int threads,
                                             Context& /*context*/) const override {
    return IndexedRows::Build(std::move(rows), plan_.source.key, threads);
  }

  Result<std::unique_ptr<Transform>> Start(const Step& step, Context& context) const override {
    const RowStore& rows = IndexedRows::Of(step, kSource).rows();
    std::vector<Fragments> fragments;
    for (const Batch& batch : rows.batches()) {
      const int64_t position = rows.Position(MakeRowId(fragments.size(), 0));
      ARROW_ASSIGN_OR_RAISE(fragments.emplace_back(), Fragments::Of(plan_, batch, position));
    }
    ARROW_ASSIGN_OR_RAISE(auto finder, NodeFinder::Make(plan_.options.xpath()));
    return std::make_unique<XmlJoiner>(plan_, step, std::move(fragments), std::move(finder),
                                       context);
  }

  /// Reads the fragments again for each target row.
  Status RunOversized(const Step& /*step*/, std::span<const SpilledRows> ports, Context& context,
                      Output& out) const override {
    ARROW_ASSIGN_OR_RAISE(auto finder, NodeFinder::Make(plan_.options.xpath()));
    Assembler assembler(plan_, std::move(finder), ports[kSource].rows(), context);
    const auto append_all = [&](const Fragments& fragments) {
      for (int64_t row = 0; row < fragments.batch.rows; ++row) {
        ARROW_RETURN_NOT_OK(assembler.Append(fragments, row));
      }
      return Status::OK();
    };
    const auto fill = [&](int64_t /*row*/) { return ReadAll(ports[kSource], append_all); };
    ARROW_RETURN_NOT_OK(ports[kTarget].ForEach(
        [&](const Batch& batch) { return assembler.Emit(batch, fill, out); }));
    return ReadAll(ports[kSource], std::bind_front(&Assembler::CheckPlaced, &assembler));
  }

 private:
  Status ReadAll(const SpilledRows& rows,
                 const std::function<Status(const Fragments&)>& take) const {
    int64_t position = 0;
    return rows.ForEach([&](Batch batch) -> Status {
      ARROW_ASSIGN_OR_RAISE(const Fragments fragments,
                            Fragments::Of(plan_, std::move(batch), position));
      position += fragments.batch.rows;
      return take(fragments);
    });
  }

  const XmlJoinPlan plan_;
};

Result<int> OptionColumn(const XmlSide& side, const std::string& option, const std::string& name) {
  if (name.empty())
    return Status::Invalid("'", option, "' is missing; name a ", side.label, " column");
  Result<int> column = FindColumn(*side.schema, name);
  ARROW_RETURN_NOT_OK(Prefix("'" + option + "'", column.status()));
  return column;
}

template <class Names>
Result<XmlSide> BindSide(const std::string& label, const Names& inputs, const std::string& column,
                         Binding& binding) {
  ARROW_ASSIGN_OR_RAISE(const Input input, binding.AddInput(label, inputs));
  XmlSide side{label, input.schema};
  ARROW_ASSIGN_OR_RAISE(side.xml_column, OptionColumn(side, label + "_column", column));
  const arrow::DataType& type = *input.schema->field(side.xml_column)->type();
  if (KindOf(type) == Kind::kText || KindOf(type) == Kind::kNull) return side;
  return AboutType(Status::Invalid(label, " column ", Quote(column), " is ", TypeName(type),
                                   "; name a string column that holds XML, as to_xml makes"));
}

Status BindXmlKeys(XmlJoinPlan& plan, bool xpath_uses_key, Binding& binding) {
  const v1::XmlJoin& options = plan.options;
  if (!xpath_uses_key && options.target_key().empty()) {
    if (options.key().empty()) return Status::OK();
    binding.Warn("'key' has no effect; use $key in 'xpath', or set 'target_key'");
    return OptionColumn(plan.source, "key", options.key()).status();
  }
  ARROW_ASSIGN_OR_RAISE(plan.key_column, OptionColumn(plan.source, "key", options.key()));
  if (options.target_key().empty()) return Status::OK();
  ARROW_ASSIGN_OR_RAISE(const int column,
                        OptionColumn(plan.target, "target_key", options.target_key()));
  ARROW_ASSIGN_OR_RAISE(BoundKeys keys,
                        BindKeys({{"target", plan.target.schema, {column}},
                                  {"source", plan.source.schema, {plan.key_column}}},
                                 /*nulls_equal=*/false));
  for (std::string& warning : keys.warnings) binding.Warn(std::move(warning));
  plan.target.key = std::move(keys.sides[kTarget]);
  plan.source.key = std::move(keys.sides[kSource]);
  return Status::OK();
}

}  // namespace

Result<OperatorPtr> BindXmlJoin(const v1::XmlJoin& options, Binding& binding) {
  XmlJoinPlan plan{options};
  if (options.encoding().empty()) plan.options.set_encoding("UTF-8");
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '-' || c == '_';
  };
  if (!std::ranges::all_of(options.encoding(), is_plain)) {
    return Status::Invalid("'encoding' is ", Quote(options.encoding()),
                           "; write a name such as UTF-8 or ISO-8859-1");
  }
  ARROW_ASSIGN_OR_RAISE(plan.target,
                        BindSide("target", options.target(), options.target_column(), binding));
  ARROW_ASSIGN_OR_RAISE(plan.source,
                        BindSide("source", options.source(), options.source_column(), binding));
  if (options.xpath().empty()) {
    return Status::Invalid("'xpath' is missing; say where fragments go, as in //order[@id=$key]");
  }
  ARROW_ASSIGN_OR_RAISE(const auto finder, NodeFinder::Make(options.xpath()));
  ARROW_RETURN_NOT_OK(BindXmlKeys(plan, finder->uses_key(), binding));
  arrow::FieldVector fields = plan.target.schema->fields();
  AppendField(fields, options.as().empty() ? "xml" : options.as(), arrow::utf8());
  // No port spreads: a task must see every target that a fragment could go to.
  Traits traits{.shape = Shape::kByKey,
                .output = arrow::schema(std::move(fields)),
                .uses_order = true,
                .ports = {{.key = plan.target.key, .can_stream = true}, {.key = plan.source.key}}};
  return std::make_unique<XmlJoin>(std::move(traits), std::move(plan));
}

}  // namespace tenon
