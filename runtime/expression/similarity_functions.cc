#include <arrow/type.h>

#include <algorithm>
#include <iterator>

#include "runtime/expression/functions.h"
#include "runtime/values/similarity.h"
#include "runtime/values/unicode.h"

// How alike two texts are.

namespace tenon::expression {
namespace {

using Text = std::string_view;

template <bool kSwaps>
Result<TermPtr> BindDistance(Terms& operands) {
  ARROW_RETURN_NOT_OK(RequireText(operands));
  const auto measure = [](Text first, Text second) -> std::optional<int64_t> {
    const std::u32string a = CharactersOf(first);
    const std::u32string b = CharactersOf(second);
    if (std::max(a.size(), b.size()) > kMostEdited) return std::nullopt;
    return EditDistance(a, b, kSwaps);
  };
  return Map<int64_t, Text, Text>(
      arrow::int64(), operands, measure, [](const std::vector<Column>&) {
        return "a text is longer than the limit of " + std::to_string(kMostEdited) +
               " characters for an edit distance; cut it with substr";
      });
}

Result<TermPtr> BindJaroWinkler(Terms& operands) {
  ARROW_RETURN_NOT_OK(RequireText(operands));
  return Map<double, Text, Text>(arrow::float64(), operands, [](Text a, Text b) {
    return JaroWinkler(CharactersOf(a), CharactersOf(b));
  });
}

Result<TermPtr> BindTrigram(Terms& operands) {
  ARROW_RETURN_NOT_OK(RequireText(operands));
  return Map<double, Text, Text>(arrow::float64(), operands, [](Text first, Text second) {
    const std::vector<uint64_t> a = TrigramsOf(first);
    const std::vector<uint64_t> b = TrigramsOf(second);
    std::vector<uint64_t> shared;
    std::ranges::set_intersection(a, b, std::back_inserter(shared));
    return TrigramScore(a.size(), b.size(), shared.size());
  });
}

Result<TermPtr> BindUnaccent(Terms& operands) {
  ARROW_RETURN_NOT_OK(RequireText(operands));
  return MapToText<Text>(arrow::utf8(), operands, AppendUnaccented);
}

constexpr Function kFunctions[] = {
    {"levenshtein", 2, 2, BindDistance<false>}, {"damerau", 2, 2, BindDistance<true>},
    {"jaro_winkler", 2, 2, BindJaroWinkler},    {"trigram", 2, 2, BindTrigram},
    {"unaccent", 1, 1, BindUnaccent},
};

}  // namespace

Family SimilarityFamily() { return {{}, kFunctions}; }

}  // namespace tenon::expression
