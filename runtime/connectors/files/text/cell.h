#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace tenon {

/// One value of a record, still as text. It points into its reader's memory.
struct Cell {
  /// So many bytes past a reader's cell may be read, which lets loops work a word at a time.
  static constexpr size_t kPadding = 64;

  enum class Kind : uint8_t {
    kNull,
    /// Its spelling alone tells its type, as in CSV.
    kUntyped,
    /// A JSON number or boolean.
    kLiteral,
    /// A JSON string, or a sheet's text: never inferred to be a number or a boolean.
    kString,
    /// A JSON object or array.
    kNested,
  };

  const char* data = "";
  uint32_t size = 0;
  Kind kind = Kind::kNull;

  bool null() const { return kind == Kind::kNull; }
  std::string_view text() const { return {data, size}; }
};

/// Why a row is rejected.
struct Fault {
  uint32_t row = 0;
  std::string error;
};

/// Puts faults in row order, and leaves each row the first that was found.
template <class T>
void KeepFirstFaults(std::vector<T>& faults) {
  std::ranges::stable_sort(faults, {}, &T::row);
  faults.erase(std::ranges::unique(faults, {}, &T::row).begin(), faults.end());
}

}  // namespace tenon
