#include <algorithm>
#include <unordered_map>
#include <utility>

#include "runtime/transforms/fuzzy/text_index.h"

namespace tenon {
namespace {

/// The texts that have each trigram. A search counts how often it meets each text.
class TrigramIndex final : public TextIndex {
 public:
  explicit TrigramIndex(std::span<const Entry> entries) {
    for (const Entry& entry : entries) {
      const std::vector<uint64_t> trigrams = TrigramsOf(entry.text);
      for (const uint64_t trigram : trigrams) holders_[trigram].push_back(texts_.size());
      texts_.push_back({static_cast<uint32_t>(trigrams.size()), entry.row});
    }
  }

  void Search(std::string_view text, uint32_t first, uint32_t end, Scratch& scratch,
              BestMatch& best) const override {
    scratch.counts.resize(texts_.size());
    scratch.touched.resize(texts_.size() + 1);
    uint32_t* const counts = scratch.counts.data();
    uint32_t* const touched = scratch.touched.data();
    size_t met = 0;
    const std::vector<uint64_t> own = TrigramsOf(text);
    for (const uint64_t trigram : own) {
      const auto found = holders_.find(trigram);
      if (found == holders_.end()) continue;
      for (const uint32_t holder : std::span(std::ranges::lower_bound(found->second, first),
                                             std::ranges::lower_bound(found->second, end))) {
        touched[met] = holder;
        met += static_cast<size_t>(counts[holder]++ == 0);
      }
    }
    for (const uint32_t holder : std::span(touched, met)) {
      const uint32_t shared = std::exchange(counts[holder], 0);
      if (shared + 1 < best.score * static_cast<double>(own.size())) continue;
      best.Offer(TrigramScore(own.size(), texts_[holder].trigrams, shared), texts_[holder].row);
    }
  }

  int64_t bytes() const override {
    constexpr size_t kBytesPerList = 80;
    size_t bytes = texts_.capacity() * sizeof(Text);
    for (const auto& [trigram, holders] : holders_) bytes += kBytesPerList + 4 * holders.capacity();
    return static_cast<int64_t>(bytes);
  }

 private:
  struct Text {
    uint32_t trigrams;
    RowId row;
  };

  std::vector<Text> texts_;
  std::unordered_map<uint64_t, std::vector<uint32_t>> holders_;
};

}  // namespace

std::unique_ptr<TextIndex> IndexForTrigrams(std::span<const TextIndex::Entry> entries) {
  return std::make_unique<TrigramIndex>(entries);
}

}  // namespace tenon
