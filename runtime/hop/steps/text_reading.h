#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "runtime/hop/step.h"

namespace tenon::hop {

/// What is done with a field's text before it is converted.
struct CellRules {
  std::string null_text;
  std::string default_text;
  bool repeats = false;
  int64_t position = 0;
};

/// How a delimited or fixed-width file is read.
struct TextLayout {
  Fields fields;
  std::vector<CellRules> rules;
  std::string separator;
  std::string enclosure;
  std::string escape;
  std::string encoding;
  int64_t header_lines = 0;
  int64_t footer_lines = 0;
  bool fixed = false;
  bool keeps_empty_lines = false;

  /// Conditions on a line: it is kept, or it ends the file. Empty for none.
  std::string kept;
  std::string stops;

  bool ignores_errors = false;
  bool skips_bad_lines = false;

  /// Whether the native reader cannot cut the lines into cells.
  bool by_lines() const {
    const auto one_character = [](const std::string& text) {
      return text.size() == 1 && text[0] > 0;
    };
    return fixed || keeps_empty_lines || !kept.empty() || !stops.empty() ||
           !one_character(separator) || (!enclosure.empty() && !one_character(enclosure)) ||
           (!escape.empty() && escape != enclosure);
  }
};

/// A whole line, in a TextLayout's conditions.
constexpr const char* kLine = "\"line\"";

/// Gives the rows of some files. With `stops`, there must be just one.
Stream ReadText(Step& step, const std::vector<std::string>& paths, const TextLayout& layout);

/// Gives no rows, with the fields that a file would give.
Stream NoText(Step& step, const TextLayout& layout);

}  // namespace tenon::hop
