#pragma once

#include <libxml/xpath.h>

#include <memory>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "runtime/transforms/xml/document.h"

namespace tenon {

/// Finds the first node that an XPath matches for a value of $key, in a document that grows.
/// For one thread at a time.
///
/// A plain path with one test, such as `//order[@id=$key]/lines`, is answered from an index. Any
/// other is evaluated once for each key, and again if an added element could change the answer.
class NodeFinder {
 public:
  /// Fails if `xpath` is not an XPath that selects nodes, or has a variable other than $key.
  static Result<std::unique_ptr<NodeFinder>> Make(const std::string& xpath);

  bool uses_key() const { return uses_key_; }

  /// Turns to a document, which must outlive the calls that follow.
  void Open(xmlDoc& document);

  /// Gives an element, or null.
  Result<xmlNode*> Find(const std::string& key);

  /// Must be told of each element that is put into the document.
  void Added(xmlNode* top);

 private:
  struct PathStep {
    std::string name;
    bool at_any_depth;
  };

  NodeFinder() = default;

  Status ReadNames();
  void ReadPlainPath();
  void Adopt(xmlNode* element);
  void Index(xmlNode* element, bool in_document_order);
  bool Matches(const xmlNode* node, size_t step) const;
  Result<xmlNode*> Evaluate(const std::string& key);

  std::string xpath_;
  XmlPtr<xmlXPathContext, xmlXPathFreeContext> context_;
  XmlPtr<xmlXPathCompExpr, xmlXPathFreeCompExpr> compiled_;
  bool uses_key_ = false;
  bool sees_any_element_ = false;
  std::set<std::string, std::less<>> names_;

  /// For a plain path: its steps, which of them has the test, and the name that is tested.
  std::vector<PathStep> steps_;
  size_t tested_step_ = 0;
  std::string tested_name_;
  bool tests_attribute_ = false;

  /// Whether `found_` has every key that finds a node, or only those asked for so far.
  bool indexed_ = false;
  std::unordered_map<std::string, xmlNode*> found_;
};

}  // namespace tenon
