#include "runtime/connectors/files/write/formulas.h"

#include <re2/re2.h>

#include <algorithm>

namespace tenon {
namespace {

using Text = std::string_view;

/// Spreadsheets may drop blanks and quotes from a cell's start, and take full-width signs.
bool StartsFormula(Text text) {
  constexpr Text kSigns[] = {"=", "+", "-", "@", "\uFF1D", "\uFF0B", "\uFF0D", "\uFF20"};
  text.remove_prefix(std::min(text.find_first_not_of(" \""), text.size()));
  return std::ranges::any_of(kSigns, [&](Text sign) { return text.starts_with(sign); });
}

/// Such as -1,234.50, -1 234,50 €, -$5, +12% or -1.5e-3.
bool IsSignedNumber(Text text) {
  static const RE2 number(
      R"( *[-+](\p{Sc}\p{Zs}?)?[.,]?\d+([.,'’]\d+|\p{Zs}\d{3})*([eE][-+]?\d+)?(\p{Zs}?[%\p{Sc}])? *)");
  return RE2::FullMatch(text, number);
}

}  // namespace

std::string_view DefuseFormulas(std::string_view text, std::string_view delimiter, bool quoted,
                                std::string& room) {
  room.clear();
  size_t copied = 0;
  auto defuse = [&](size_t at) {
    room.append(text.substr(copied, at - copied)) += '\'';
    copied = at;
  };
  if (text.starts_with('\t') || text.starts_with('\r') || StartsFormula(text)) {
    if (IsSignedNumber(text)) return text;
    defuse(0);
  }
  for (size_t at = 1; at < text.size(); ++at) {
    const char c = text[at - 1];
    const bool own = !delimiter.empty() && text.substr(0, at).ends_with(delimiter);
    const bool cuts = own ? !quoted : c == ';' || c == ',' || c == '\t' || c == '\n' || c == '\r';
    if (cuts && StartsFormula(text.substr(at))) defuse(at);
  }
  return room.empty() ? text : room.append(text.substr(copied));
}

}  // namespace tenon
