#include "runtime/base/utf8.h"

#include <arrow/util/utf8.h>

#include <algorithm>

namespace tenon {

bool IsUtf8(std::string_view text) {
  // For a short ASCII value, the calls below would cost more than the check.
  constexpr size_t kShortBytes = 32;
  auto ascii = [](char c) { return (c & 0x80) == 0; };
  if (text.size() <= kShortBytes && std::ranges::all_of(text, ascii)) return true;
  arrow::util::InitializeUTF8();
  return arrow::util::ValidateUTF8(text);
}

}  // namespace tenon
