#include "runtime/transforms/xml/node_finder.h"

#include <libxml/xpathInternals.h>
#include <re2/re2.h>

#include "runtime/base/names.h"

namespace tenon {
namespace {

/// Spells out NAME in a regular expression.
std::string WithNames(std::string pattern) {
  RE2::GlobalReplace(&pattern, "NAME", R"([\\pL_][\\pL\\pM\\pN_.-]*)");
  return pattern;
}

/// Whether it is the element or attribute that an XPath name without a prefix selects.
template <class Node>
bool IsCalled(const Node* node, std::string_view name) {
  const bool named = node->type == XML_ELEMENT_NODE || node->type == XML_ATTRIBUTE_NODE;
  return named && node->ns == nullptr && FromXml(node->name) == name;
}

std::string Content(const xmlNode* node) {
  xmlChar* content = xmlNodeGetContent(node);
  std::string text(FromXml(content));
  xmlFree(content);
  return text;
}

}  // namespace

Result<std::unique_ptr<NodeFinder>> NodeFinder::Make(const std::string& xpath) {
  xmlInitParser();
  std::unique_ptr<NodeFinder> finder(new NodeFinder);
  finder->xpath_ = xpath;
  finder->context_.reset(xmlXPathNewContext(nullptr));
  xmlXPathContext* context = finder->context_.get();
  if (context == nullptr) return Status::OutOfMemory("there is no memory left for an XPath");
  xmlXPathSetErrorHandler(context, [](void*, const xmlError*) {}, nullptr);
  finder->compiled_.reset(xmlXPathCtxtCompile(context, ToXml(xpath)));
  if (!finder->compiled_) {
    return Status::Invalid("'xpath' ", Quote(xpath), " is not XPath 1.0 near character ",
                           context->lastError.int1 + 1, "; write one such as //order[@id=$key]");
  }
  ARROW_RETURN_NOT_OK(finder->ReadNames());
  finder->ReadPlainPath();

  // A trial shows whether it selects nodes at all.
  const XmlDocument blank(xmlNewDoc(nullptr));
  context->doc = blank.get();
  ARROW_RETURN_NOT_OK(finder->Evaluate(""));
  return finder;
}

/// Notes and checks the names, which libxml2 would do only when a document makes it use them.
Status NodeFinder::ReadNames() {
  static const RE2 word(WithNames(R"((\$?)(NAME)\s*(\(?))"));
  static const RE2 keyword("node|text|comment|processing-instruction|and|or|div|mod");
  std::string code = xpath_;
  RE2::GlobalReplace(&code, R"("[^"]*"|'[^']*')", "0");
  sees_any_element_ = RE2::PartialMatch(code, R"([*.]|\(\s*\))");
  absl::string_view rest = code;
  for (std::string dollar, name, call; RE2::FindAndConsume(&rest, word, &dollar, &name, &call);) {
    if (!dollar.empty()) {
      uses_key_ = true;
      if (name == "key") continue;
      return Status::Invalid("'xpath' has the variable $", name, "; only $key has a value");
    }
    names_.insert(name);
    if (call.empty() || RE2::FullMatch(name, keyword)) continue;
    if (xmlXPathFunctionLookup(context_.get(), ToXml(name)) != nullptr) continue;
    return Status::Invalid("'xpath' calls ", name, "(), which XPath 1.0 does not have; ",
                           "work the value out with compute, and pass it as 'key'");
  }
  return Status::OK();
}

void NodeFinder::ReadPlainPath() {
  static const RE2 plain(
      WithNames(R"(((?://?NAME)+)\[\s*(@?)(NAME)\s*=\s*\$key\s*\]((?:/NAME)*))"));
  static const RE2 step(WithNames("(//?)(NAME)"));
  std::string before;
  std::string at;
  std::string after;
  if (!RE2::FullMatch(xpath_, plain, &before, &at, &tested_name_, &after)) return;
  const auto add_steps = [&](absl::string_view path) {
    for (std::string slashes, name; RE2::Consume(&path, step, &slashes, &name);) {
      steps_.push_back({name, slashes == "//"});
    }
  };
  add_steps(before);
  tested_step_ = steps_.size() - 1;
  tests_attribute_ = !at.empty();
  add_steps(after);
}

void NodeFinder::Open(xmlDoc& document) {
  context_->doc = &document;
  xmlXPathRegisteredNsCleanup(context_.get());
  found_ = {};
  indexed_ = !steps_.empty();
  xmlNode* root = xmlDocGetRootElement(&document);
  ForEachElement(root, [&](xmlNode* element) { Adopt(element); });
  if (indexed_) ForEachElement(root, [&](xmlNode* element) { Index(element, true); });
}

void NodeFinder::Added(xmlNode* top) {
  bool stale = sees_any_element_;
  ForEachElement(top, [&](xmlNode* element) {
    Adopt(element);
    stale = stale || names_.contains(FromXml(element->name));
  });
  // Adding a tested child, or adding within one, changes the key of an element that is indexed.
  for (const xmlNode* node = top; indexed_ && !tests_attribute_ && node; node = node->parent) {
    if (!IsCalled(node, tested_name_)) continue;
    indexed_ = false;
    stale = sees_any_element_ = true;
  }
  if (indexed_) {
    ForEachElement(top, [&](xmlNode* element) { Index(element, false); });
  } else if (stale && uses_key_) {
    found_.clear();
  }
}

Result<xmlNode*> NodeFinder::Find(const std::string& key) {
  const std::string& asked = uses_key_ ? key : xpath_;
  if (const auto known = found_.find(asked); known != found_.end()) return known->second;
  if (indexed_) return nullptr;
  ARROW_ASSIGN_OR_RAISE(xmlNode * node, Evaluate(key));
  found_.emplace(asked, node);
  return node;
}

/// Lets the XPath use the element's prefixes, and reach it with none if it is written with none.
/// Its declarations stay, so it is written out as it was.
void NodeFinder::Adopt(xmlNode* element) {
  if (element->ns != nullptr && element->ns->prefix == nullptr &&
      !names_.contains("namespace-uri")) {
    element->ns = nullptr;
  }
  for (const xmlNs* ns = element->nsDef; ns != nullptr; ns = ns->next) {
    if (ns->prefix == nullptr || xmlXPathNsLookup(context_.get(), ns->prefix) != nullptr) continue;
    xmlXPathRegisterNs(context_.get(), ns->prefix, ns->href);
  }
}

void NodeFinder::Index(xmlNode* element, bool in_document_order) {
  if (!Matches(element, steps_.size() - 1)) return;
  const xmlNode* tested = element;
  for (size_t step = tested_step_ + 1; step < steps_.size(); ++step) tested = tested->parent;
  const auto note_all = [&](const auto* node) {
    for (; node != nullptr; node = node->next) {
      if (!IsCalled(node, tested_name_)) continue;
      const std::string key = Content(reinterpret_cast<const xmlNode*>(node));
      xmlNode*& first = found_.try_emplace(key, element).first->second;
      if (!in_document_order && xmlXPathCmpNodes(element, first) == 1) first = element;
    }
  };
  if (tests_attribute_) {
    note_all(tested->properties);
  } else {
    note_all(tested->children);
  }
}

/// Whether the path up to and with `step` leads to the node, apart from its test.
bool NodeFinder::Matches(const xmlNode* node, size_t step) const {
  if (!IsCalled(node, steps_[step].name)) return false;
  const bool at_any_depth = steps_[step].at_any_depth;
  if (step == 0) return at_any_depth || node->parent->type == XML_DOCUMENT_NODE;
  for (const xmlNode* above = node->parent; above != nullptr; above = above->parent) {
    if (Matches(above, step - 1)) return true;
    if (!at_any_depth) break;
  }
  return false;
}

Result<xmlNode*> NodeFinder::Evaluate(const std::string& key) {
  xmlXPathContext* context = context_.get();
  context->node = reinterpret_cast<xmlNode*>(context->doc);
  xmlXPathRegisterVariable(context, ToXml("key"), xmlXPathNewString(ToXml(key)));
  const XmlPtr<xmlXPathObject, xmlXPathFreeObject> result(
      xmlXPathCompiledEval(compiled_.get(), context));
  // A document that does not declare a prefix has no such element.
  if (!result && context->lastError.code == XML_XPATH_UNDEF_PREFIX_ERROR) return nullptr;
  if (!result) {
    return Status::Invalid("'xpath' ", Quote(xpath_), " cannot be evaluated (libxml2 error ",
                           context->lastError.code,
                           "); check the number and types of its functions' arguments");
  }
  if (result->type != XPATH_NODESET) {
    return Status::Invalid("'xpath' ", Quote(xpath_), " gives a value; make it select an element");
  }
  if (xmlXPathNodeSetIsEmpty(result->nodesetval)) return nullptr;
  xmlNode* first = result->nodesetval->nodeTab[0];
  if (first->type == XML_ELEMENT_NODE) return first;
  return Status::Invalid("'xpath' ", Quote(xpath_), " selects a node that is not an element, so ",
                         "nothing can be appended to it; make it select an element");
}

}  // namespace tenon
