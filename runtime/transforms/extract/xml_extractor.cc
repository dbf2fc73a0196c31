#include <arrow/buffer.h>
#include <libxml/xpath.h>
#include <libxml/xpathInternals.h>

#include "runtime/base/names.h"
#include "runtime/transforms/extract/extractor.h"
#include "runtime/transforms/xml/document.h"

namespace tenon {
namespace {

using XPathResult = XmlPtr<xmlXPathObject, xmlXPathFreeObject>;

std::span<xmlNode*> NodesOf(const xmlXPathObject& result) {
  const xmlNodeSet* set = result.type == XPATH_NODESET ? result.nodesetval : nullptr;
  return set != nullptr ? std::span(set->nodeTab, set->nodeNr) : std::span<xmlNode*>();
}

/// A copy declares the prefixes that it takes from above.
std::string MarkupOf(xmlNode* node) {
  const XmlPtr<xmlBuffer, xmlBufferFree> buffer(xmlBufferCreate());
  const XmlPtr<xmlNode, xmlFreeNode> copy(
      node->type == XML_ELEMENT_NODE ? xmlDocCopyNode(node, node->doc, 1) : nullptr);
  if (node->type != XML_NAMESPACE_DECL) {
    xmlNodeDump(buffer.get(), node->doc, copy ? copy.get() : node, 0, 0);
  }
  return std::string(FromXml(xmlBufferContent(buffer.get())));
}

class XmlExtractor final : public Extractor {
 public:
  explicit XmlExtractor(const v1::Extract& options)
      : options_(options), context_(xmlXPathNewContext(nullptr)) {}

  Status Compile() {
    if (!context_) return Status::OutOfMemory("there is no memory left for an XPath");
    xmlXPathSetErrorHandler(context_.get(), [](void*, const xmlError*) {}, nullptr);
    ARROW_RETURN_NOT_OK(AddPath(options_.records().empty() ? "/*" : options_.records()));
    for (const v1::Extract::Part& part : options_.columns()) {
      if (part.gives() == v1::Extract::GIVES_KIND) {
        return Status::Invalid("the values of XML have no kind; drop 'gives'");
      }
      ARROW_RETURN_NOT_OK(AddPath(part.path()));
    }
    return Status::OK();
  }

  Status FromText(std::string_view text, const Sink& add) override {
    ARROW_ASSIGN_OR_RAISE(const XmlDocument document, parser_.Parse(text));
    return AddRecords(*document, add);
  }

  Status FromFile(const OpenFile& file, Context& context, const Sink& add) override {
    Reservation memory(context.memory());
    ARROW_ASSIGN_OR_RAISE(const auto bytes, ReadDocument(file, memory, context));
    ARROW_ASSIGN_OR_RAISE(const XmlDocument document, parser_.ParseFile(std::string_view(*bytes)));
    return AddRecords(*document, add);
  }

 private:
  struct Path {
    std::string text;
    XmlPtr<xmlXPathCompExpr, xmlXPathFreeCompExpr> compiled;
  };

  Status AddPath(const std::string& text) {
    paths_.push_back({.text = text});
    paths_.back().compiled.reset(xmlXPathCtxtCompile(context_.get(), ToXml(text)));
    if (paths_.back().compiled) return Status::OK();
    return Status::Invalid("the path ", Quote(text), " is not XPath 1.0 near character ",
                           context_->lastError.int1 + 1, "; write one such as //order or @id");
  }

  Result<XPathResult> Evaluate(const Path& path, xmlNode* from) const {
    context_->node = from;
    XPathResult result(xmlXPathCompiledEval(path.compiled.get(), context_.get()));
    if (result) return result;
    return Status::Invalid("the path ", Quote(path.text),
                           " has a function, a variable or a prefix that is unknown; correct it");
  }

  Status AddRecords(xmlDoc& document, const Sink& add) {
    context_->doc = &document;
    xmlXPathRegisteredNsCleanup(context_.get());
    // Paths spell names as the document does.
    ForEachElement(xmlDocGetRootElement(&document), [&](xmlNode* element) {
      if (element->ns != nullptr && element->ns->prefix == nullptr) element->ns = nullptr;
      for (const xmlNs* ns = element->nsDef; ns != nullptr; ns = ns->next) {
        if (ns->prefix != nullptr) xmlXPathRegisterNs(context_.get(), ns->prefix, ns->href);
      }
    });
    xmlXPathOrderDocElems(&document);
    ARROW_ASSIGN_OR_RAISE(const XPathResult records,
                          Evaluate(paths_.front(), reinterpret_cast<xmlNode*>(&document)));
    if (records->type != XPATH_NODESET) {
      return Status::Invalid("'records' gives a value, and no nodes; write such as //order");
    }
    for (xmlNode* record : NodesOf(*records)) {
      MadeCells cells(options_.columns_size());
      for (int i = 0; i < options_.columns_size(); ++i) {
        ARROW_ASSIGN_OR_RAISE(const XPathResult found, Evaluate(paths_[i + 1], record));
        if (found->type == XPATH_NODESET && NodesOf(*found).empty()) continue;
        if (found->type == XPATH_NODESET &&
            options_.columns(i).gives() == v1::Extract::GIVES_MARKUP) {
          cells[i] = MarkupOf(NodesOf(*found).front());
          continue;
        }
        xmlChar* text = xmlXPathCastToString(found.get());
        cells[i] = FromXml(text);
        xmlFree(text);
      }
      ARROW_RETURN_NOT_OK(add(std::move(cells)));
    }
    return Status::OK();
  }

  const v1::Extract& options_;
  XmlParser parser_;
  const XmlPtr<xmlXPathContext, xmlXPathFreeContext> context_;

  /// That of the records, and then each column's.
  std::vector<Path> paths_;
};

}  // namespace

Result<std::unique_ptr<Extractor>> MakeXmlExtractor(const v1::Extract& options) {
  xmlInitParser();
  auto extractor = std::make_unique<XmlExtractor>(options);
  ARROW_RETURN_NOT_OK(extractor->Compile());
  return extractor;
}

}  // namespace tenon
