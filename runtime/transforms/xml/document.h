#pragma once

#include <libxml/parser.h>
#include <libxml/tree.h>

#include <memory>
#include <string>
#include <string_view>

#include "runtime/base/status.h"

namespace tenon {

template <auto kFree>
struct XmlDeleter {
  void operator()(auto* object) const { kFree(object); }
};

/// Owns an object of libxml2's.
template <class T, auto kFree>
using XmlPtr = std::unique_ptr<T, XmlDeleter<kFree>>;

using XmlDocument = XmlPtr<xmlDoc, xmlFreeDoc>;

inline std::string_view FromXml(const xmlChar* text) {
  return text != nullptr ? reinterpret_cast<const char*>(text) : "";
}

inline const xmlChar* ToXml(const std::string& text) {
  return reinterpret_cast<const xmlChar*>(text.c_str());
}

/// Parses UTF-8 text, and never opens a file or the network. For one thread at a time.
class XmlParser {
 public:
  XmlParser();

  /// An error gives the line and the cause. External entities are an error too.
  Result<XmlDocument> Parse(std::string_view text);

  /// As Parse, for bytes in the encoding that they declare.
  Result<XmlDocument> ParseFile(std::string_view bytes);

 private:
  Result<XmlDocument> Read(std::string_view bytes, bool of_file);

  XmlPtr<xmlParserCtxt, xmlFreeParserCtxt> context_;
};

/// Calls `visit` on `top` and every element under it, in document order, at any depth.
template <class Visit>
void ForEachElement(xmlNode* top, const Visit& visit) {
  for (xmlNode* node = top; node != nullptr;) {
    visit(node);
    xmlNode* next = xmlFirstElementChild(node);
    for (; next == nullptr && node != top; node = node->parent) next = xmlNextElementSibling(node);
    node = next;
  }
}

/// Removes elements with no attributes and no content, from the bottom up. The root stays.
void RemoveEmptyElements(xmlDoc& document);

/// Gives the document in UTF-8, adding no white space. The declaration names `encoding`; if that
/// is ISO-8859-1 or US-ASCII, characters that it lacks become references.
Result<std::string> Serialize(xmlDoc& document, bool declaration, const std::string& encoding);

}  // namespace tenon
