#pragma once

#include <string>
#include <string_view>

namespace tenon {

/// Appends a JSON value without its blanks. Gives false, and appends nothing, if it is not one.
bool AppendCompactJson(std::string_view text, std::string& out);

/// Appends UTF-8 text in quotes, escaping only what JSON must.
inline void AppendJsonString(std::string_view text, std::string& out) {
  constexpr std::string_view kHex = "0123456789abcdef";
  constexpr std::string_view kShort = "\"\\\n\r\t";
  constexpr std::string_view kShortCodes = "\"\\nrt";
  out += '"';
  size_t copied = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    const auto c = static_cast<unsigned char>(text[i]);
    if (c >= ' ' && c != '"' && c != '\\') continue;
    out.append(text.substr(copied, i - copied)) += '\\';
    copied = i + 1;
    if (const size_t code = kShort.find(text[i]); code != std::string_view::npos) {
      out += kShortCodes[code];
    } else {
      out += {'u', '0', '0', kHex[c >> 4], kHex[c & 15]};
    }
  }
  out.append(text.substr(copied)) += '"';
}

}  // namespace tenon
