#include "runtime/connectors/files/workbook/workbook.h"

#include <arrow/buffer.h>
#include <arrow/io/interfaces.h>

#include <algorithm>
#include <filesystem>
#include <functional>
#include <map>
#include <utility>

#include "runtime/base/names.h"
#include "runtime/connectors/files/workbook/xml_part.h"
#include "runtime/connectors/files/workbook/zip_entry.h"
#include "runtime/values/parse.h"

namespace tenon {
namespace {

namespace fs = std::filesystem;

bool IsSet(std::string_view flag) { return flag == "1" || flag == "true"; }

Status CheckSignature(arrow::io::RandomAccessFile& file) {
  ARROW_ASSIGN_OR_RAISE(const auto head, file.ReadAt(0, 4));
  const std::string_view magic(*head);
  if (magic.starts_with("PK")) return Status::OK();
  if (magic == "\xD0\xCF\x11\xE0") {
    return Status::Invalid("it is a workbook with a password, or in the old .xls format; save it ",
                           "as .xlsx with no password");
  }
  return Status::Invalid(magic.empty() ? "it is empty" : "it does not start as a workbook does",
                         "; get a whole copy, or set 'format'");
}

/// Reads a part by functions.
class Visitor final : public XmlPart {
 public:
  using Start = std::function<Status(std::string_view, const XmlAttributes&, Visitor&)>;
  using End = std::function<Status(std::string_view)>;

  Visitor(ByteSource source, const Context& context, Start start, End end)
      : XmlPart(std::move(source), context), start_(std::move(start)), end_(std::move(end)) {}

  using XmlPart::Collect;

 private:
  Status OnStart(std::string_view name, const XmlAttributes& attributes) override {
    return start_(name, attributes, *this);
  }
  Status OnEnd(std::string_view name) override { return end_ ? end_(name) : Status::OK(); }

  const Start start_;
  const End end_;
};

class Loader {
 public:
  Loader(Workbook& book, const Context& context) : book_(book), context_(context) {}

  Status Load() {
    ARROW_ASSIGN_OR_RAISE(const ByteSource root, OpenZipEntry(book_.file, "_rels/.rels"));
    if (root) ARROW_RETURN_NOT_OK(LoadLinks(""));
    const std::string main = PartOfKind("officeDocument");
    if (!main.ends_with(".xml")) {
      return Status::Invalid("it is a zip archive that holds no .xlsx workbook, or is cut short; ",
                             "save it as one, or get a whole copy");
    }
    ARROW_RETURN_NOT_OK(LoadLinks(main));
    ARROW_RETURN_NOT_OK(LoadSheets(main));
    if (book_.sheets.empty()) return Status::Invalid("it has no sheet of cells; check 'path'");
    if (const std::string part = PartOfKind("styles"); !part.empty()) {
      ARROW_RETURN_NOT_OK(LoadStyles(part));
    }
    const std::string texts = PartOfKind("sharedStrings");
    return texts.empty() ? Status::OK() : LoadTexts(texts);
  }

 private:
  struct Link {
    std::string kind;
    std::string part;
  };

  using Attributes = const XmlAttributes&;

  Status Visit(const std::string& part, Visitor::Start start, Visitor::End end = {}) const {
    ARROW_ASSIGN_OR_RAISE(ByteSource source, book_.OpenPart(part));
    return Visitor(std::move(source), context_, std::move(start), std::move(end)).ReadAll();
  }

  /// Accounts for one more entry of some list. None of them can spill.
  Status Hold(size_t bytes) {
    constexpr int64_t kEntryBytes = 48;
    constexpr int64_t kStep = 1 << 20;
    held_ += static_cast<int64_t>(bytes) + kEntryBytes;
    if (held_ <= book_.memory.bytes()) return Status::OK();
    if (held_ > context_.memory().limit()) {
      return Status::Invalid("its texts take more than the limit of ",
                             FormatBytes(context_.memory().limit()),
                             "; raise --memory, or save the sheet as CSV");
    }
    book_.memory.Resize(held_ + kStep);
    return Status::OK();
  }

  std::string PartOfKind(std::string_view kind) const {
    for (const auto& [id, link] : links_) {
      if (link.kind == kind) return link.part;
    }
    return "";
  }

  Status LoadLinks(const fs::path& owner) {
    links_.clear();
    const fs::path folder = owner.parent_path();
    return Visit(folder / "_rels" / (owner.filename().string() + ".rels"),
                 [&](std::string_view name, Attributes attributes, Visitor&) {
                   if (name != "Relationship") return Status::OK();
                   const std::string_view id = attributes["Id"];
                   const Link& link = links_[std::string(id)] = {
                       fs::path(attributes["Type"]).filename(),
                       (folder / attributes["Target"]).lexically_normal().relative_path()};
                   return Hold(id.size() + link.kind.size() + link.part.size() + sizeof link);
                 });
  }

  Status LoadSheets(const std::string& part) {
    return Visit(part, [&](std::string_view name, Attributes attributes, Visitor&) {
      if (name == "workbookPr") book_.from_1904 |= IsSet(attributes["date1904"]);
      if (name == "calcPr") book_.calculates_on_load = IsSet(attributes["fullCalcOnLoad"]);
      if (name != "sheet") return Status::OK();
      const auto link = links_.find(attributes["id"]);
      if (link == links_.end() || link->second.kind != "worksheet") return Status::OK();
      const std::string_view state = attributes["state"];
      Workbook::Sheet sheet{std::string(attributes["name"]), link->second.part,
                            !state.empty() && state != "visible"};
      DecodeEscapes(sheet.name);
      book_.sheets.push_back(sheet);
      return Hold(2 * (sheet.name.size() + sheet.part.size() + sizeof sheet));
    });
  }

  Status LoadStyles(const std::string& part) {
    std::map<int64_t, Shown> formats;
    std::string list;
    auto start = [&](std::string_view name, Attributes attributes, Visitor&) {
      // Other lists have elements of the same names.
      if (name == "numFmts" || name == "cellXfs") list = name;
      const int64_t format = ParseInteger(attributes["numFmtId"]).value_or(0);
      if (name == "numFmt" && list == "numFmts") {
        formats[format] = ShownByCode(attributes["formatCode"]);
      } else if (name == "xf" && list == "cellXfs") {
        book_.styles.push_back(formats.contains(format) ? formats[format] : ShownByBuiltIn(format));
      } else {
        return Status::OK();
      }
      return Hold(0);
    };
    return Visit(part, start, [&](std::string_view name) {
      if (name == list) list.clear();
      return Status::OK();
    });
  }

  Status LoadTexts(const std::string& part) {
    std::string text;
    bool phonetic = false;
    auto start = [&](std::string_view name, Attributes /*attributes*/, Visitor& visitor) {
      if (name == "rPh") phonetic = true;
      if (name == "t" && !phonetic) visitor.Collect(text);
      return Status::OK();
    };
    return Visit(part, start, [&](std::string_view name) {
      if (name == "rPh") phonetic = false;
      if (name != "si") return Status::OK();
      DecodeEscapes(text);
      book_.texts.push_back(text);
      text.clear();
      return Hold(book_.texts.back().size());
    });
  }

  Workbook& book_;
  const Context& context_;

  /// By id, the parts that one part refers to.
  std::map<std::string, Link, std::less<>> links_;
  int64_t held_ = 0;
};

}  // namespace

Result<std::shared_ptr<const Workbook>> Workbook::Open(OpenFile file, const Context& context) {
  ARROW_RETURN_NOT_OK(CheckSignature(*file));
  auto book = std::make_shared<Workbook>(Workbook{std::move(file), Reservation(context.memory())});
  ARROW_RETURN_NOT_OK(Loader(*book, context).Load());
  return book;
}

Result<const Workbook::Sheet*> Workbook::Find(std::string_view name) const {
  if (name.empty()) {
    const auto shown = std::ranges::find(sheets, false, &Sheet::hidden);
    return shown != sheets.end() ? &*shown : sheets.data();
  }
  std::vector<std::string> names;
  names.reserve(sheets.size());
  for (const Sheet& sheet : sheets) names.push_back(sheet.name);
  if (const int found = FindName(names, name); found >= 0) return &sheets[found];
  const int64_t number = ParseInteger(name).value_or(0);
  if (number >= 1 && number <= std::ssize(sheets)) return &sheets[number - 1];
  return Status::Invalid("it has no sheet ", Quote(name), "; ", Suggest(name, names));
}

Result<ByteSource> Workbook::OpenPart(const std::string& name) const {
  ARROW_ASSIGN_OR_RAISE(ByteSource source, OpenZipEntry(file, name));
  if (!source) return DamagedWorkbook("it lacks the part " + Quote(name));
  return source;
}

}  // namespace tenon
