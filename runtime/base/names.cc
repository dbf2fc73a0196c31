#include "runtime/base/names.h"

#include <arrow/type.h>
#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <numeric>

#include "runtime/base/column_errors.h"

namespace tenon {
namespace {

/// Takes away case, and differences such as that of a no-break space or a separate accent.
std::string FoldUnicode(std::string_view name) {
  constexpr int kOptions = UTF8PROC_STABLE | UTF8PROC_COMPOSE | UTF8PROC_COMPAT | UTF8PROC_CASEFOLD;
  utf8proc_uint8_t* mapped = nullptr;
  const auto size =
      utf8proc_map(reinterpret_cast<const utf8proc_uint8_t*>(name.data()), std::ssize(name),
                   &mapped, static_cast<utf8proc_option_t>(kOptions));
  std::string folded(size < 0 ? name : std::string_view(reinterpret_cast<char*>(mapped), size));
  std::free(mapped);
  return folded;
}

std::string Fold(std::string_view name) {
  std::string wide;
  if (std::ranges::any_of(name, [](char c) { return (c & 0x80) != 0; }))
    name = wide = FoldUnicode(name);
  const size_t first = name.find_first_not_of(" \t");
  if (first == std::string_view::npos) return "";
  std::string folded(name.substr(first, name.find_last_not_of(" \t") - first + 1));
  for (char& c : folded) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return folded;
}

/// Swapping two neighbours is one edit, as it is one slip of the fingers.
size_t EditDistance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  std::vector<size_t> last = row;
  for (size_t i = 1; i <= a.size(); ++i) {
    const std::vector<size_t> before_last = std::exchange(last, row);
    row[0] = i;
    for (size_t j = 1; j <= b.size(); ++j) {
      row[j] = std::min({last[j] + 1, row[j - 1] + 1, last[j - 1] + (a[i - 1] != b[j - 1])});
      const bool swapped = i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1];
      if (swapped) row[j] = std::min(row[j], before_last[j - 2] + 1);
    }
  }
  return row.back();
}

}  // namespace

std::string Quote(std::string_view name) {
  constexpr size_t kMostBytes = 200;
  constexpr std::string_view kHex = "0123456789abcdef";
  std::string quoted = "'";
  for (unsigned char c : name) {
    const bool continues_character = (c & 0xC0) == 0x80;
    if (quoted.size() > kMostBytes + (continues_character ? 3 : 0)) return quoted + "...'";
    if (c < 0x20 || c == 0x7F) {
      quoted += {'\\', 'x', kHex[c >> 4], kHex[c & 15]};
    } else {
      quoted += static_cast<char>(c);
    }
  }
  return quoted + "'";
}

std::string QuoteAll(std::span<const std::string> names) {
  constexpr size_t kMostNames = 12;
  std::string list;
  for (size_t i = 0; i < names.size(); ++i) {
    if (i == kMostNames) return list + " and " + std::to_string(names.size() - i) + " more";
    list += (i == 0 ? "" : ", ") + Quote(names[i]);
  }
  return list;
}

std::string Suggest(std::string_view name, std::span<const std::string> known) {
  constexpr size_t kComparedBytes = 100;
  if (known.empty()) return "there are none";
  const std::string wanted = Fold(name.substr(0, kComparedBytes));
  const std::string* nearest = &known.front();
  size_t least = SIZE_MAX;
  for (const std::string& candidate : known) {
    const size_t distance = EditDistance(wanted, Fold(candidate.substr(0, kComparedBytes)));
    if (distance < least) std::tie(least, nearest) = std::pair(distance, &candidate);
  }
  if (least * 2 <= std::max(wanted.size(), nearest->size())) {
    return "did you mean " + Quote(*nearest) + "?";
  }
  return "choose from " + QuoteAll(known);
}

int FindName(std::span<const std::string> names, std::string_view name) {
  auto found = std::ranges::find(names, name);
  if (found == names.end()) {
    auto alike = [folded = Fold(name)](const std::string& other) { return Fold(other) == folded; };
    if (std::ranges::count_if(names, alike) != 1) return -1;
    found = std::ranges::find_if(names, alike);
  }
  return static_cast<int>(found - names.begin());
}

Result<int> FindColumn(const arrow::Schema& schema, std::string_view name) {
  if (const int exact = schema.GetFieldIndex(name); exact >= 0) return exact;
  const std::vector<std::string> names = schema.field_names();
  if (const int column = FindName(names, name); column >= 0) return column;
  return AboutName(Status::Invalid("no column ", Quote(name), "; ", Suggest(name, names)));
}

void AppendField(arrow::FieldVector& fields, const std::string& name,
                 std::shared_ptr<arrow::DataType> type) {
  std::string free = name;
  auto taken = [&](const auto& field) { return field->name() == free; };
  for (int n = 1; std::ranges::any_of(fields, taken); ++n) free = name + "_" + std::to_string(n);
  fields.push_back(arrow::field(free, std::move(type)));
}

std::string FormatBytes(int64_t bytes) {
  constexpr std::array kUnits = {"B", "KiB", "MiB", "GiB", "TiB"};
  size_t unit = 0;
  int64_t tenths = bytes * 10;
  for (; tenths >= 10240 && unit + 1 < kUnits.size(); ++unit) tenths /= 1024;
  const std::string fraction = tenths % 10 != 0 ? "." + std::to_string(tenths % 10) : "";
  return std::to_string(tenths / 10) + fraction + " " + kUnits[unit];
}

}  // namespace tenon
