#include <algorithm>
#include <utility>

#include "runtime/transforms/fuzzy/text_index.h"
#include "runtime/values/unicode.h"

namespace tenon {
namespace {

/// A trie, as the sorted texts with only what each adds to the one before. A search extends one
/// EditTable along it, and leaves out all texts with a start that is already too far off.
class EditIndex final : public TextIndex {
 public:
  EditIndex(std::span<const Entry> entries, bool swaps) : swaps_(swaps) {
    std::u32string before;
    for (size_t i = 0; i < entries.size(); ++i) {
      if (i > 0 && entries[i].group != entries[i - 1].group) before.clear();
      std::u32string text = CharactersOf(entries[i].text);
      const auto shared = std::ranges::mismatch(text, before).in1 - text.begin();
      texts_.push_back({rests_.size(), static_cast<int>(shared), 0, entries[i].row});
      rests_.append(text, shared);
      before = std::move(text);
    }
    texts_.push_back({rests_.size()});
    for (size_t i = entries.size(); i-- > 0;) {
      texts_[i].skip = texts_[i].shared == 0 ? i + 1 : Past(i, texts_[i].shared);
    }
  }

  /// Most matches are close, and a search within few edits is far quicker.
  void Search(std::string_view text, uint32_t first, uint32_t end, Scratch& scratch,
              BestMatch& best) const override {
    const std::u32string pattern = CharactersOf(text);
    const int most = static_cast<int>(-best.score);
    for (int limit = 0;; limit = std::min(limit + limit / 2 + 1, most)) {
      scratch.edits.Reset(pattern, limit, swaps_);
      BestMatch within{-static_cast<double>(limit)};
      for (uint32_t at = first; at < end;) at = Try(at, scratch.edits, within);
      if (within.row != kNoRow) return best.Offer(within.score, within.row);
      if (limit == most) return;
    }
  }

  int64_t bytes() const override {
    return static_cast<int64_t>(texts_.capacity() * sizeof(Text) + 4 * rests_.capacity());
  }

 private:
  struct Text {
    /// Where the characters start that follow those which it shares with the text before.
    size_t rest = 0;
    int shared = 0;

    /// The next text that shares fewer.
    uint32_t skip = 0;
    RowId row = kNoRow;
  };

  /// Gives the next text that does not start with the first `length` characters of this one.
  uint32_t Past(uint32_t at, int length) const {
    for (++at; texts_[at].shared >= length;) at = texts_[at].skip;
    return at;
  }

  /// Gives the text to try next.
  uint32_t Try(uint32_t at, EditTable& edits, BestMatch& best) const {
    int length = texts_[at].shared;
    for (size_t i = texts_[at].rest; i < texts_[at + 1].rest; ++i) {
      ++length;
      if (-edits.Extend(length, rests_[i]) < best.score) return Past(at, length);
    }
    best.Offer(-edits.Distance(length), texts_[at].row);
    return at + 1;
  }

  const bool swaps_;
  std::vector<Text> texts_;
  std::u32string rests_;
};

}  // namespace

std::unique_ptr<TextIndex> IndexForEdits(std::span<const TextIndex::Entry> entries, bool swaps) {
  return std::make_unique<EditIndex>(entries, swaps);
}

}  // namespace tenon
