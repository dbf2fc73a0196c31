#include <re2/re2.h>

#include <map>

#include "runtime/base/names.h"
#include "runtime/base/text.h"
#include "runtime/connectors/files/workbook/workbook.h"
#include "runtime/transforms/extract/extractor.h"
#include "runtime/values/parse.h"

namespace tenon {
namespace {

Result<std::string> TextOf(const SheetCell& cell, const Workbook& book) {
  using enum SheetCell::Kind;
  if (cell.kind == kUncalculated) {
    return Status::Invalid("the formula of cell ", cell.place(), " was never calculated; ",
                           "open the workbook in a spreadsheet and save it");
  }
  if (cell.kind == kBoolean) return ParseBoolean(cell.value).value_or(false) ? "true" : "false";
  if (cell.kind != kNumber) return cell.value;
  const std::optional<double> value = ParseDouble(TrimBlanks(cell.value));
  if (value) return SpellNumber(*value, cell.shown, book.from_1904);
  return DamagedWorkbook("cell " + cell.place() + " has the number " + Quote(cell.value));
}

std::string KindName(const SheetCell& cell) {
  using enum SheetCell::Kind;
  if (cell.kind == kNumber) return cell.shown == Shown::kNumber ? "number" : "time";
  if (cell.kind == kPlain) return cell.value.starts_with('#') ? "error" : "time";
  return cell.kind == kBoolean ? "boolean" : "text";
}

/// Gives a record for each row of a sheet, up to the last that has a value.
class SheetRecords final : public CellSink {
 public:
  SheetRecords(const v1::Extract& options, const std::multimap<int64_t, int>& columns,
               const Workbook& book, const std::string& sheet, const Extractor::Sink& add)
      : options_(options),
        columns_(columns),
        book_(book),
        sheet_(sheet),
        add_(add),
        cells_(options.columns_size()) {}

  Status OnCell(const SheetCell& cell) override {
    if (cell.empty()) return Status::OK();
    while (row_ < cell.row) ARROW_RETURN_NOT_OK(EndRow());
    ++filled_;
    for (auto [own, end] = columns_.equal_range(cell.column); own != end; ++own) {
      const bool kind = options_.columns(own->second).gives() == v1::Extract::GIVES_KIND;
      ARROW_ASSIGN_OR_RAISE(cells_[own->second], kind ? KindName(cell) : TextOf(cell, book_));
    }
    return Status::OK();
  }

  Status Finish() { return filled_ > 0 ? EndRow() : Status::OK(); }

 private:
  Status EndRow() {
    for (int i = 0; i < options_.columns_size(); ++i) {
      const std::string& path = options_.columns(i).path();
      if (path == "sheet") cells_[i] = sheet_;
      if (path == "row") cells_[i] = std::to_string(row_);
      if (path == "cells") cells_[i] = std::to_string(filled_);
    }
    ++row_;
    filled_ = 0;
    return add_(std::exchange(cells_, MadeCells(cells_.size())));
  }

  const v1::Extract& options_;
  const std::multimap<int64_t, int>& columns_;
  const Workbook& book_;
  const std::string& sheet_;
  const Extractor::Sink& add_;
  MadeCells cells_;
  int64_t row_ = 1;
  int64_t filled_ = 0;
};

class SheetExtractor final : public Extractor {
 public:
  explicit SheetExtractor(const v1::Extract& options)
      : options_(options),
        sheets_(options.records().empty() ? ".*" : options.records(), RE2::Quiet) {}

  Status Compile() {
    if (options_.file().empty()) return Status::Invalid("a workbook is a file; give 'file'");
    if (!sheets_.ok()) {
      return Status::Invalid("'records' is not a regular expression: ", sheets_.error());
    }
    for (int i = 0; i < options_.columns_size(); ++i) {
      const v1::Extract::Part& part = options_.columns(i);
      if (part.gives() == v1::Extract::GIVES_MARKUP) {
        return Status::Invalid("a cell has no markup; drop 'gives'");
      }
      if (!RE2::FullMatch(part.path(), "[A-Z]{1,3}|sheet|row|cells")) {
        return Status::Invalid("the path ", Quote(part.path()), " is unknown; give a column's ",
                               "capital letters, or sheet, row or cells");
      }
      if (part.path().front() > 'Z') continue;
      int64_t column = 0;
      for (const char letter : part.path()) column = column * 26 + (letter - 'A' + 1);
      columns_.emplace(column - 1, i);
    }
    return Status::OK();
  }

  Status FromText(std::string_view /*text*/, const Sink& /*add*/) override {
    return Status::NotImplemented("a workbook is a file");
  }

  Status FromFile(const OpenFile& file, Context& context, const Sink& add) override {
    ARROW_ASSIGN_OR_RAISE(const auto book, Workbook::Open(file, context));
    std::vector<std::string> others;
    for (const Workbook::Sheet& sheet : book->sheets) {
      if (!RE2::FullMatch(sheet.name, sheets_)) {
        others.push_back(sheet.name);
        continue;
      }
      SheetRecords records(options_, columns_, *book, sheet.name, add);
      ARROW_ASSIGN_OR_RAISE(const SheetWalk walk, book->Walk(sheet, records, context));
      for (bool more = true; more;) {
        ARROW_ASSIGN_OR_RAISE(more, walk());
      }
      ARROW_RETURN_NOT_OK(records.Finish());
    }
    if (others.size() < book->sheets.size()) return Status::OK();
    const std::string lack =
        "no sheet is called " + Quote(sheets_.pattern()) + "; the workbook has " + QuoteAll(others);
    if (!options_.has_hop()) return Status::Invalid(lack);
    context.warnings.emplace("sheet", lack);
    return Status::OK();
  }

 private:
  const v1::Extract& options_;
  const RE2 sheets_;

  /// The result's columns, by those of the sheet.
  std::multimap<int64_t, int> columns_;
};

}  // namespace

Result<std::unique_ptr<Extractor>> MakeSheetExtractor(const v1::Extract& options) {
  auto extractor = std::make_unique<SheetExtractor>(options);
  ARROW_RETURN_NOT_OK(extractor->Compile());
  return extractor;
}

}  // namespace tenon
