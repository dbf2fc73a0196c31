#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/batch/batch.h"

namespace tenon {

/// How values are spelt in a text file.
struct Spelling {
  enum class Syntax { kDelimited, kJson, kBare };

  Syntax syntax = Syntax::kDelimited;
  char delimiter = ',';
  bool excel_safe = false;

  /// Appends a text value, quoted and escaped as need be.
  void AppendText(std::string_view text, std::string& out) const;
};

/// One column's values, exactly as they go into a text file.
class Cells {
 public:
  /// Where the cells lie. Bytes up to `limit` may be read, even past the last cell.
  struct View {
    const char* text;
    const int32_t* offsets;
    const char* limit;
  };

  /// The result holds until the next call. Copies nothing if no value needs escaping.
  Result<View> Spell(const Column& column, const Spelling& spelling);

 private:
  Column formatted_;
  std::string text_;
  std::vector<int32_t> offsets_;
};

}  // namespace tenon
