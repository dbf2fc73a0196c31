#include "runtime/hop/variables.h"

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <optional>
#include <ranges>
#include <vector>

#include "runtime/base/text.h"

namespace tenon::hop {
namespace {

constexpr size_t kMostDepth = 50;

/// Values that each name the next twice would otherwise take for ever.
constexpr int64_t kMostBytes = int64_t{16} << 20;

/// Replaces what stands between each `open` and `close`, where `replace` gives a text for it.
template <class Replace>
std::string Substitute(std::string_view text, std::string_view open, std::string_view close,
                       const Replace& replace) {
  std::string result;
  for (size_t start = text.find(open); start != std::string_view::npos; start = text.find(open)) {
    const size_t inner = start + open.size();
    const size_t end = text.find(close, inner);
    if (end == std::string_view::npos) break;
    const std::optional<std::string> value = replace(text.substr(inner, end - inner));
    result.append(text.substr(0, value ? start : inner)).append(value.value_or(""));
    text.remove_prefix(value ? end + close.size() : inner);
  }
  return result.append(text);
}

/// Each byte is a character of ISO-8859-1.
std::optional<std::string> FromHex(std::string_view list) {
  std::string text;
  for (const auto part : std::views::split(list, ',')) {
    const std::string_view digits = TrimBlanks(std::string_view(part.begin(), part.end()));
    const char* const end = digits.data() + digits.size();
    uint8_t byte = 0;
    const auto [stop, error] = std::from_chars(std::to_address(digits.begin()), end, byte, 16);
    if (error != std::errc() || stop != end) return std::nullopt;
    if (byte >= 0x80) text += static_cast<char>(0xC0 | byte >> 6);
    text += static_cast<char>(byte >= 0x80 ? 0x80 | (byte & 0x3F) : byte);
  }
  if (text.empty()) return std::nullopt;
  return text;
}

}  // namespace

class Variables::Expansion {
 public:
  explicit Expansion(const Variables& variables) : variables_(variables) {}

  std::string Of(std::string_view text) {
    const auto value_of = [this](std::string_view name) { return ValueOf(name); };
    return Substitute(Substitute(text, "%%", "%%", value_of), "${", "}", value_of);
  }

 private:
  std::optional<std::string> ValueOf(std::string_view name) {
    const std::string* value = variables_.Find(name);
    if (value == nullptr || budget_ < 0 || open_.size() >= kMostDepth ||
        std::ranges::count(open_, value) > 0) {
      return std::nullopt;
    }
    budget_ -= std::ssize(*value) + 64;
    open_.push_back(value);
    std::string expanded = Of(*value);
    open_.pop_back();
    return expanded;
  }

  const Variables& variables_;
  std::vector<const std::string*> open_;
  int64_t budget_ = kMostBytes;
};

const std::string* Variables::Find(std::string_view name) const {
  if (const auto own = values_.find(name); own != values_.end()) return &own->second;
  return outer_ != nullptr ? outer_->Find(name) : nullptr;
}

std::map<std::string, std::string> Variables::All() const {
  std::map<std::string, std::string> all(values_.begin(), values_.end());
  if (outer_ != nullptr) all.merge(outer_->All());
  return all;
}

int LevelsOf(std::string_view scope, bool in_workflow) {
  const std::string name = LowerAscii(scope);
  if (name.starts_with("current")) return 1;
  if (name.starts_with("parent")) return in_workflow ? 2 : 1;
  return name.starts_with("gp") ? 2 : kAllLevels;
}

std::string Variables::Expand(std::string_view text) const {
  return Substitute(Expansion(*this).Of(text), "$[", "]", FromHex);
}

}  // namespace tenon::hop
