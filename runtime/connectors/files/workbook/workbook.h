#pragma once

#include <deque>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/connectors/files/table_format.h"
#include "runtime/connectors/files/text/records.h"
#include "runtime/connectors/files/workbook/cell_text.h"

namespace tenon {

/// What the sheets of an .xlsx file share. Immutable once it is open.
struct Workbook {
  struct Sheet {
    std::string name;

    /// Its entry in the archive.
    std::string part;
    bool hidden = false;
  };

  static Result<std::shared_ptr<const Workbook>> Open(OpenFile file, const Context& context);

  /// Finds a sheet by its name, or else its number. With neither, it is the first that shows.
  Result<const Sheet*> Find(std::string_view name) const;

  Result<ByteSource> OpenPart(const std::string& name) const;

  OpenFile file;
  Reservation memory;

  /// Those with cells, so no charts; at least one.
  std::vector<Sheet> sheets;

  /// What cells refer to by number.
  std::deque<std::string> texts;
  std::deque<Shown> styles;

  bool from_1904 = false;

  /// Whether its writer left the formulas for a spreadsheet to calculate.
  bool calculates_on_load = false;
};

}  // namespace tenon
