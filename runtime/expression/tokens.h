#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "runtime/base/status.h"

namespace tenon::expression {

struct Token {
  enum class Form { kWord, kQuotedName, kNumber, kText, kSymbol, kEnd };

  Form form;

  /// Without its quotes.
  std::string text;

  /// For a word or a symbol, what the parser compares: the text in lower case. Else empty.
  std::string key;

  size_t place;
};

/// Cuts SQL into tokens, skipping blanks and comments. The last one is kEnd.
Result<std::vector<Token>> Tokenize(std::string_view sql);

}  // namespace tenon::expression
