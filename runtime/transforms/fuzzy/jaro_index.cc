#include <algorithm>
#include <bit>
#include <ranges>
#include <tuple>

#include "runtime/base/vectorized.h"
#include "runtime/transforms/fuzzy/text_index.h"
#include "runtime/values/unicode.h"

namespace tenon {
namespace {

/// Has a bit for the first and for a later occurrence of each class of character. So each bit that
/// one text has and another lacks is a character that they cannot have in common.
uint64_t SignatureOf(std::u32string_view text) {
  uint64_t signature = 0;
  for (const char32_t character : text) {
    const uint64_t bit = uint64_t{1} << (character + (character >> 5) * 7) % 32;
    signature |= bit | (signature & bit) << 32;
  }
  return signature;
}

/// The texts by length and first character. Those two say how many characters a better match must
/// have in common, which rules out most lengths, and most of the rest by their signatures.
class JaroIndex final : public TextIndex {
 public:
  explicit JaroIndex(std::span<const Entry> entries) {
    for (const Entry& entry : entries) {
      const std::u32string text = CharactersOf(entry.text);
      texts_.push_back(
          {characters_.size(), static_cast<uint32_t>(text.size()), entry.group, entry.row});
      characters_ += text;
    }
    std::ranges::stable_sort(texts_, {},
                             [](const Text& text) { return std::pair(text.group, text.size); });
    for (const Text& text : texts_) signatures_.push_back(SignatureOf(Spelling(text)));
  }

  void Search(std::string_view text, uint32_t first, uint32_t end, Scratch& /*scratch*/,
              BestMatch& best) const override {
    const std::u32string own = CharactersOf(text);
    const auto initial = [this](const Text& other) { return Spelling(other).substr(0, 1); };
    // Those with the same first character are the likeliest, and raise the bar for the others.
    for (const bool same_initial : {true, false}) {
      for (std::span rest(texts_.data() + first, end - first); !rest.empty();) {
        const std::span block(rest.begin(),
                              std::ranges::upper_bound(rest, rest[0].size, {}, &Text::size));
        rest = rest.subspan(block.size());
        const auto alike =
            std::ranges::equal_range(block, std::u32string_view(own).substr(0, 1), {}, initial);
        if (same_initial) {
          Scan(own, alike, own.size(), best);
        } else {
          Scan(own, {block.begin(), alike.begin()}, 0, best);
          Scan(own, {alike.end(), block.end()}, 0, best);
        }
      }
    }
  }

  int64_t bytes() const override {
    return static_cast<int64_t>(texts_.capacity() * (sizeof(Text) + sizeof(uint64_t)) +
                                4 * characters_.capacity());
  }

 private:
  struct Text {
    size_t start;
    uint32_t size;
    uint32_t group;
    RowId row;
  };

  std::u32string_view Spelling(const Text& text) const {
    return std::u32string_view(characters_).substr(text.start, text.size);
  }

  /// `texts` have one length, and start with at most `prefix` characters of `own`.
  void Scan(std::u32string_view own, std::span<const Text> texts, size_t prefix,
            BestMatch& best) const {
    constexpr double kRounding = 1e-12;
    if (texts.empty()) return;
    const size_t size = texts.front().size;
    size_t common = 0;
    while (JaroWinkler(own.size(), size, common, common, prefix) + kRounding < best.score) {
      if (++common > std::min(own.size(), size)) return;
    }
    const uint64_t* const signatures = &signatures_[texts.data() - texts_.data()];
    Vectorized(
        [&, signature = SignatureOf(own), spare = own.size() - common, extra = size - common] {
          for (size_t i = 0; i < texts.size(); ++i) {
            const bool lacks = std::cmp_greater(std::popcount(signature & ~signatures[i]), spare);
            const bool adds = std::cmp_greater(std::popcount(signatures[i] & ~signature), extra);
            if (!lacks && !adds) best.Offer(JaroWinkler(own, Spelling(texts[i])), texts[i].row);
          }
        });
  }

  std::vector<Text> texts_;
  std::vector<uint64_t> signatures_;
  std::u32string characters_;
};

}  // namespace

std::unique_ptr<TextIndex> IndexForJaroWinkler(std::span<const TextIndex::Entry> entries) {
  return std::make_unique<JaroIndex>(entries);
}

}  // namespace tenon
