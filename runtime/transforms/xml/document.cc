#include "runtime/transforms/xml/document.h"

#include <libxml/entities.h>
#include <libxml/xmlsave.h>

#include <algorithm>
#include <ranges>
#include <utility>
#include <vector>

#include "runtime/base/names.h"
#include "runtime/base/text.h"

namespace tenon {
namespace {

/// Entities are replaced, so that a fragment makes sense away from its DTD. libxml2 still bounds
/// their expansion under XML_PARSE_HUGE.
constexpr int kParseOptions =
    XML_PARSE_NOENT | XML_PARSE_NO_XXE | XML_PARSE_NONET | XML_PARSE_HUGE | XML_PARSE_SKIP_IDS;

/// Keeps the first error that loses content. An undeclared prefix, for one, does not.
void NoteError(void* first, const xmlError* error) {
  auto& message = *static_cast<std::string*>(first);
  const bool loses = error->level == XML_ERR_FATAL || error->code == XML_WAR_UNDECLARED_ENTITY ||
                     error->code == XML_ERR_UNDECLARED_ENTITY;
  if (!loses || !message.empty()) return;
  std::string_view cause = error->message != nullptr ? error->message : "";
  // libxml2 would advise an option of its own.
  if (cause.starts_with("Excessive depth")) cause = "it nests deeper than the limit of 2048";
  message = "at line " + std::to_string(error->line) + ", column " + std::to_string(error->int2) +
            ": " + std::string(cause.substr(0, cause.find('\n')));
}

Status CheckEntities(const xmlDoc& document) {
  if (document.intSubset == nullptr) return Status::OK();
  for (const xmlNode* node = document.intSubset->children; node != nullptr; node = node->next) {
    if (node->type != XML_ENTITY_DECL) continue;
    if (reinterpret_cast<const xmlEntity*>(node)->SystemID == nullptr) continue;
    return Status::Invalid("the XML declares the external entity ", Quote(FromXml(node->name)),
                           ", and these are never loaded; put its text in the XML itself");
  }
  return Status::OK();
}

int AppendText(void* text, const char* bytes, int size) {
  static_cast<std::string*>(text)->append(bytes, size);
  return size;
}

int AppendLatin1(void* text, const char* bytes, int size) {
  auto& utf8 = *static_cast<std::string*>(text);
  for (const char c : std::string_view(bytes, size)) {
    const auto code = static_cast<uint8_t>(c);
    if (code >= 0x80) utf8 += static_cast<char>(0xC0 | code >> 6);
    utf8 += code >= 0x80 ? static_cast<char>(0x80 | (code & 0x3F)) : c;
  }
  return size;
}

/// A reference can stand for a character only in text and in an attribute's value.
Status FitEncoding(xmlDoc& document, const std::string& encoding) {
  // The first byte, in UTF-8, of the lowest character that the encoding lacks.
  const uint8_t lacking = LowerAscii(encoding) == "us-ascii" ? 0xC2 : 0xC4;
  const auto fits = [&](const xmlChar* text) {
    return std::ranges::all_of(FromXml(text), [&](uint8_t byte) { return byte < lacking; });
  };
  Status status;
  const auto check = [&](const xmlChar* name) {
    if (!status.ok() || fits(name)) return;
    status = Status::Invalid("the XML name ", Quote(FromXml(name)), " has a character that ",
                             encoding, " lacks; rename it, or set 'encoding' to UTF-8");
  };
  ForEachElement(xmlDocGetRootElement(&document), [&](xmlNode* element) {
    check(element->name);
    for (const xmlAttr* own = element->properties; own != nullptr; own = own->next)
      check(own->name);
    for (const xmlNs* ns = element->nsDef; ns != nullptr; ns = ns->next) check(ns->prefix);
    for (xmlNode* child = element->children; child != nullptr;) {
      xmlNode* const node = std::exchange(child, child->next);
      if (node->type != XML_CDATA_SECTION_NODE || fits(node->content)) continue;
      xmlFreeNode(xmlReplaceNode(node, xmlNewDocText(&document, node->content)));
    }
  });
  return status;
}

}  // namespace

XmlParser::XmlParser() : context_(xmlNewParserCtxt()) {}

Result<XmlDocument> XmlParser::Parse(std::string_view text) {
  if (text.find('\0') != std::string_view::npos) {
    return Status::Invalid("the XML is malformed: it holds a zero byte; give it as UTF-8 text");
  }
  return Read(text, /*of_file=*/false);
}

Result<XmlDocument> XmlParser::ParseFile(std::string_view bytes) {
  return Read(bytes, /*of_file=*/true);
}

Result<XmlDocument> XmlParser::Read(std::string_view bytes, bool of_file) {
  if (!context_) return Status::OutOfMemory("there is no memory left for parsing XML");
  std::string error;
  xmlCtxtSetErrorHandler(context_.get(), NoteError, &error);
  XmlDocument document(xmlCtxtReadMemory(
      context_.get(), bytes.empty() ? "" : bytes.data(), static_cast<int>(bytes.size()), nullptr,
      of_file ? nullptr : "UTF-8", kParseOptions | (of_file ? 0 : XML_PARSE_IGNORE_ENC)));
  xmlCtxtSetErrorHandler(context_.get(), nullptr, nullptr);
  if (document) ARROW_RETURN_NOT_OK(CheckEntities(*document));
  if (document && error.empty()) return document;
  if (of_file) return Status::Invalid("its XML is malformed ", error, "; correct it");
  return Status::Invalid("the XML ", Quote(bytes), " is malformed ", error,
                         "; correct it, or filter the row out");
}

void RemoveEmptyElements(xmlDoc& document) {
  std::vector<xmlNode*> elements;
  ForEachElement(xmlDocGetRootElement(&document), [&](xmlNode* node) { elements.push_back(node); });
  for (xmlNode* node : elements | std::views::drop(1) | std::views::reverse) {
    if (node->children != nullptr || node->properties != nullptr || node->nsDef != nullptr)
      continue;
    xmlUnlinkNode(node);
    xmlFreeNode(node);
  }
}

Result<std::string> Serialize(xmlDoc& document, bool declaration, const std::string& encoding) {
  std::string text = declaration ? R"(<?xml version="1.0" encoding=")" + encoding + "\"?>" : "";
  const bool narrow = LowerAscii(encoding) == "iso-8859-1" || LowerAscii(encoding) == "us-ascii";
  if (narrow) ARROW_RETURN_NOT_OK(FitEncoding(document, encoding));
  xmlSaveCtxt* saver =
      xmlSaveToIO(narrow ? AppendLatin1 : AppendText, nullptr, &text,
                  narrow ? encoding.c_str() : "UTF-8", XML_SAVE_AS_XML | XML_SAVE_NO_XHTML);
  // Saving the document as a whole would put line ends between these.
  for (xmlNode* node = document.children; node != nullptr; node = node->next) {
    xmlSaveTree(saver, node);
  }
  if (xmlSaveFinish(saver) != XML_ERR_OK) {
    return Status::OutOfMemory("the XML is too large to write; split it with 'target_key'");
  }
  return text;
}

}  // namespace tenon
