#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace tenon {

/// Rows, keys and state are strings of cells. A cell is a varint, which is 0 for NULL and else one
/// more than its length, and then its bytes. Checkpoints hold this form.
using Cell = std::optional<std::string_view>;

inline void AppendVarint(uint64_t number, std::string& out) {
  for (; number >= 0x80; number >>= 7) out.push_back(static_cast<char>(number | 0x80));
  out.push_back(static_cast<char>(number));
}

inline uint64_t TakeVarint(std::string_view& in) {
  uint64_t number = 0;
  for (int shift = 0;; shift += 7) {
    const auto byte = static_cast<uint8_t>(in.front());
    in.remove_prefix(1);
    number |= static_cast<uint64_t>(byte & 0x7F) << shift;
    if (byte < 0x80) return number;
  }
}

inline void AppendCell(const Cell& cell, std::string& out) {
  AppendVarint(cell ? cell->size() + 1 : 0, out);
  if (cell) out.append(*cell);
}

inline Cell TakeCell(std::string_view& in) {
  const uint64_t mark = TakeVarint(in);
  if (mark == 0) return std::nullopt;
  const std::string_view bytes = in.substr(0, mark - 1);
  in.remove_prefix(bytes.size());
  return bytes;
}

/// For a cell that is never NULL.
inline std::string_view TakeBytes(std::string_view& in) {
  return TakeCell(in).value_or(std::string_view());
}

inline Cell CellAt(std::string_view row, int column) {
  for (; column > 0; --column) TakeCell(row);
  return TakeCell(row);
}

}  // namespace tenon
