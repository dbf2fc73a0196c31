#include "runtime/values/unicode.h"

#include <utf8proc.h>
#include <utility>

#include <algorithm>
#include <cstdlib>

#include "runtime/base/text.h"

namespace tenon {
namespace {

const utf8proc_uint8_t* BytesOf(std::string_view text) {
  return reinterpret_cast<const utf8proc_uint8_t*>(text.data());
}

bool IsAscii(std::string_view text) {
  return std::ranges::all_of(text, [](char c) { return (c & 0x80) == 0; });
}

/// Letters whose stroke or joint is no accent to Unicode.
constexpr std::pair<char32_t, std::string_view> kPlainLetters[] = {
    {U'Æ', "AE"}, {U'æ', "ae"}, {U'Ð', "D"},  {U'ð', "d"},  {U'Đ', "D"},  {U'đ', "d"}, {U'Ħ', "H"},
    {U'ħ', "h"},  {U'ı', "i"},  {U'Ł', "L"},  {U'ł', "l"},  {U'Ø', "O"},  {U'ø', "o"}, {U'Œ', "OE"},
    {U'œ', "oe"}, {U'ß', "ss"}, {U'ẞ', "SS"}, {U'Þ', "TH"}, {U'þ', "th"}, {U'Ŧ', "T"}, {U'ŧ', "t"}};

template <bool kUpper>
void AppendInCase(std::string& out, std::string_view text) {
  for (size_t at = 0; at < text.size();) {
    const char c = text[at];
    utf8proc_int32_t point = 0;
    const auto size =
        (c & 0x80) == 0 ? 0 : utf8proc_iterate(BytesOf(text) + at, text.size() - at, &point);
    if (size <= 0) {  // ASCII, or not UTF-8 at all.
      out += !kUpper ? LowerAscii(c) : c >= 'a' && c <= 'z' ? static_cast<char>(c - 32) : c;
      ++at;
      continue;
    }
    // utf8proc alone turns the sharp s into its rare capital.
    constexpr utf8proc_int32_t kSharpS = 0xDF;
    if (point != kSharpS) point = kUpper ? utf8proc_toupper(point) : utf8proc_tolower(point);
    AppendCharacter(out, point);
    at += size;
  }
}

void AppendInForm(std::string& out, std::string_view text, utf8proc_option_t form) {
  utf8proc_uint8_t* mapped = nullptr;
  const auto size =
      IsAscii(text) ? -1 : utf8proc_map(BytesOf(text), std::ssize(text), &mapped, form);
  out += size < 0 ? text : std::string_view(reinterpret_cast<char*>(mapped), size);
  std::free(mapped);
}

}  // namespace

void AppendLower(std::string& out, std::string_view text) { AppendInCase<false>(out, text); }
void AppendUpper(std::string& out, std::string_view text) { AppendInCase<true>(out, text); }

void AppendComposed(std::string& out, std::string_view text) {
  AppendInForm(out, text, static_cast<utf8proc_option_t>(UTF8PROC_STABLE | UTF8PROC_COMPOSE));
}

void AppendDecomposed(std::string& out, std::string_view text) {
  AppendInForm(out, text, static_cast<utf8proc_option_t>(UTF8PROC_STABLE | UTF8PROC_DECOMPOSE));
}

void AppendFolded(std::string& out, std::string_view text) {
  IsAscii(text) ? AppendLower(out, text) : AppendInForm(out, text, UTF8PROC_CASEFOLD);
}

void AppendUnaccented(std::string& out, std::string_view text) {
  if (IsAscii(text)) {
    out += text;
    return;
  }
  std::string apart;
  AppendDecomposed(apart, text);
  std::string bare;
  for (std::string_view rest = apart; !rest.empty();) {
    const std::string_view from = rest;
    const char32_t character = TakeCharacter(rest);
    // Other scripts' marks are vowels, which tell words apart.
    if (character >= 0x300 && character <= 0x36F) continue;
    const auto* plain = std::ranges::find_if(
        kPlainLetters, [&](const auto& letter) { return letter.first == character; });
    bare += plain != std::end(kPlainLetters) ? plain->second
                                             : from.substr(0, from.size() - rest.size());
  }
  AppendComposed(out, bare);
}

char32_t TakeCharacter(std::string_view& text) {
  const utf8proc_uint8_t first = *BytesOf(text);
  utf8proc_int32_t point = 0;
  const auto size = first < 0x80 ? 0 : utf8proc_iterate(BytesOf(text), std::ssize(text), &point);
  text.remove_prefix(size > 0 ? size : 1);
  return size > 0 ? point : first;
}

std::u32string CharactersOf(std::string_view text) {
  std::u32string characters;
  characters.reserve(text.size());
  while (!text.empty()) characters += TakeCharacter(text);
  return characters;
}

bool IsSpace(char32_t character) {
  if (character < 0x80) return character == ' ' || (character >= '\t' && character <= '\r');
  return utf8proc_category(static_cast<utf8proc_int32_t>(character)) == UTF8PROC_CATEGORY_ZS;
}

bool IsLetterOrDigit(char32_t character) {
  const utf8proc_category_t category = utf8proc_category(static_cast<utf8proc_int32_t>(character));
  return category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_ND;
}

bool AppendCharacter(std::string& out, int64_t code_point) {
  const auto point = static_cast<utf8proc_int32_t>(code_point);
  if (point != code_point || !utf8proc_codepoint_valid(point)) return false;
  utf8proc_uint8_t encoded[4];
  out.append(reinterpret_cast<char*>(encoded), utf8proc_encode_char(point, encoded));
  return true;
}

}  // namespace tenon
