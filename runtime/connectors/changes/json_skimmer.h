#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <string_view>

#include "runtime/base/utf8.h"
#include "runtime/connectors/files/text/cell.h"
#include "runtime/values/text.h"

namespace tenon {

/// Walks one JSON message and copies nothing. A log's messages are so short that simdjson spends
/// most of its time on starting each. Every step gives false if the text is not as it expects.
class JsonSkimmer {
 public:
  /// `text` is padded like a Cell.
  explicit JsonSkimmer(std::string_view text)
      : begin_(text.data()), at_(begin_), end_(begin_ + text.size()) {}

  /// Calls `bool take_value(key)` for each field. Keys come with their escapes.
  template <class TakeValue>
  bool Object(TakeValue take_value) {
    if (!Take('{')) return false;
    if (Take('}')) return true;
    do {
      std::string_view key;
      if (!String(key) || !Take(':') || !take_value(key)) return false;
    } while (Take(','));
    return Take('}');
  }

  /// Gives any value's text. It checks only that its quotes and brackets close.
  bool Value(std::string_view& text) {
    const char first = Peek();
    const char* start = at_;
    if (first == '"') {
      if (!String(text)) return false;
    } else if (first == '{' || first == '[') {
      if (!SkipNested()) return false;
    } else {
      while (at_ < end_ && IsInWord(*at_)) ++at_;
    }
    text = {start, at_};
    return at_ > start;
  }

  /// Takes a value that is its own cell: nothing nested, escaped or with an exponent.
  bool FlatValue(Cell& cell) {
    const char first = Peek();
    const char* start = at_;
    std::string_view text;
    Cell::Kind kind = Cell::Kind::kNumber;
    if (first == '"') {
      if (!String(text)) return false;
      kind = Cell::Kind::kString;
    } else if (first == 'n') {
      return Skip("null");
    } else {
      if (first == 't' || first == 'f') kind = Cell::Kind::kUntyped;
      if (kind == Cell::Kind::kNumber ? !Number() : !Skip("true") && !Skip("false")) return false;
      text = {start, at_};
    }
    cell = {text.data(), static_cast<uint32_t>(text.size()), kind};
    return !escaped_;
  }

  /// Passes over blanks, and gives the next character, or 0 at the end.
  char Peek() {
    for (; at_ < end_; ++at_) {
      if (*at_ > ' ' || !IsBlank(*at_)) return *at_;
    }
    return 0;
  }

  bool Skip(std::string_view text) {
    if (!rest().starts_with(text)) return false;
    at_ += text.size();
    return true;
  }

  std::string_view rest() const { return {at_, end_}; }

  /// Whether any string so far has had an escape.
  bool escaped() const { return escaped_; }

  /// Whether only blanks are left, and the strings were UTF-8.
  bool Finish() {
    Peek();
    return at_ == end_ && (FirstOf(string_bits_ >= 0x80) == kWidth || IsUtf8({begin_, end_}));
  }

 private:
  static_assert(std::endian::native == std::endian::little);
  static constexpr int kWidth = 16;
  using Bytes = uint8_t __attribute__((vector_size(kWidth)));
  using Marks = int8_t __attribute__((vector_size(kWidth)));

  /// Gives the place of the first byte that passed a comparison, or kWidth.
  static int FirstOf(Marks marks) {
    const auto [low, high] = std::bit_cast<std::array<uint64_t, 2>>(marks);
    return (low != 0 ? std::countr_zero(low) : 64 + std::countr_zero(high)) / 8;
  }

  /// JSON has fewer blanks than ASCII.
  static bool IsBlank(char c) { return c == ' ' || c == '\t' || c == '\r' || c == '\n'; }

  static bool IsInWord(char c) {
    return IsAsciiDigit(c) || (LowerAscii(c) >= 'a' && LowerAscii(c) <= 'z') || c == '.' ||
           c == '-' || c == '+';
  }

  Bytes NextBytes() const {
    Bytes bytes;
    std::memcpy(&bytes, at_, sizeof bytes);
    return bytes;
  }

  bool Take(char c) {
    if (Peek() != c) return false;
    ++at_;
    return true;
  }

  bool String(std::string_view& inside) {
    if (!Take('"')) return false;
    for (const char* start = at_; at_ < end_;) {
      const Bytes bytes = NextBytes();
      string_bits_ |= bytes;
      const int count = FirstOf((bytes == '"') | (bytes == '\\') | (bytes < ' '));
      at_ += count;
      if (count == kWidth) continue;
      if (*at_ != '\\') {
        inside = {start, at_};
        return at_ < end_ && Skip("\"");
      }
      escaped_ = true;
      at_ += 2;
    }
    return false;
  }

  bool Digits() {
    const char* start = at_;
    for (int count = kWidth; count == kWidth && at_ < end_; at_ += count) {
      count = FirstOf(NextBytes() - '0' > 9);
    }
    at_ = std::min(at_, end_);
    return at_ > start;
  }

  bool Number() {
    Skip("-");
    return (Skip("0") || Digits()) && (!Skip(".") || Digits());
  }

  bool SkipNested() {
    for (int64_t depth = 0; at_ < end_;) {
      // This bit is all that tells [ from {, and ] from }.
      constexpr char kCurly = 0x20;
      const Bytes bytes = NextBytes();
      const int count =
          FirstOf((bytes == '"') | ((bytes | kCurly) == '{') | ((bytes | kCurly) == '}'));
      at_ += count;
      if (count == kWidth || at_ >= end_) continue;
      if (std::string_view inside; *at_ == '"') {
        if (!String(inside)) return false;
        continue;
      }
      depth += (*at_++ | kCurly) == '{' ? 1 : -1;
      if (depth == 0) return true;
    }
    return false;
  }

  const char* const begin_;
  const char* at_;
  const char* const end_;
  Bytes string_bits_ = {};
  bool escaped_ = false;
};

}  // namespace tenon
