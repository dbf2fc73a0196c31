#include "runtime/connectors/files/text/footer.h"

#include <algorithm>
#include <array>
#include <utility>

#include "runtime/base/text.h"

namespace tenon {
namespace {

constexpr size_t kKeptBytes = 256;

constexpr std::string_view kTotals[] = {
    "total",  "totals", "grand total", "sum",      "summe",       "gesamt",        "totale",
    "totaal", "totaux", "suma",        "subtotal", "gesamtsumme", "total general", "total général"};

}  // namespace

Result<std::deque<LastLine>> LastLines(const ByteSource& source, int64_t offset, char delimiter,
                                       size_t count) {
  std::deque<LastLine> lines;
  LastLine line{offset};
  bool filled = false;
  auto end_line = [&] {
    if (std::exchange(filled, false)) lines.push_back(line);
    if (lines.size() > count) lines.pop_front();
    line.offset = offset;
    line.text.clear();
  };
  std::array<char, 16 << 10> block;
  while (true) {
    ARROW_ASSIGN_OR_RAISE(const size_t size, source(block.data(), block.size()));
    if (size == 0) break;
    for (const char c : std::string_view(block.data(), size)) {
      ++offset;
      if (c == '\n' || c == '\r') {
        end_line();
        continue;
      }
      filled |= c != delimiter && !IsAsciiBlank(c);
      if (line.text.size() < kKeptBytes) line.text += c;
    }
  }
  end_line();
  return lines;
}

TotalLabel TotalIn(std::string_view line, char delimiter) {
  const size_t start =
      std::min(line.find_first_not_of(std::string{delimiter, '"', ' '}), line.size());
  const size_t end = line.find_first_of(std::string{delimiter, '"', ':', '('}, start);
  const std::string_view label = TrimBlanks(line.substr(start, end - start));
  if (std::ranges::count(kTotals, LowerAscii(label)) == 0 ||
      std::ranges::none_of(line, IsAsciiDigit) || line.find(delimiter) == std::string_view::npos) {
    return {};
  }
  return {std::string(label),
          static_cast<size_t>(std::ranges::count(line.substr(0, start), delimiter))};
}

bool IsRemark(std::string_view line, char delimiter) {
  return line.size() < kKeptBytes &&
         line.find_first_of(std::string{delimiter, '"'}) == std::string_view::npos;
}

}  // namespace tenon
