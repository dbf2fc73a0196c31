#include "runtime/matching/spellings.h"

#include <algorithm>

#include "runtime/base/text.h"
#include "runtime/values/unicode.h"

namespace tenon::matching {
namespace {

using Text = std::string_view;

constexpr size_t kMostWidths = 3;
constexpr size_t kWidestGuess = 12;

bool HasLeadingZero(Text text) {
  return text.size() > 1 && text[0] == '0' && IsAsciiDigit(text[1]);
}

std::string Apply(void (*append)(std::string&, Text), Text text) {
  std::string out;
  append(out, text);
  return out;
}

/// Starts each word with a capital.
std::string InTitleCase(Text text) {
  std::string out;
  bool starts_word = true;
  while (!text.empty()) {
    const size_t size = std::find_if(text.begin() + 1, text.end(), StartsCharacter) - text.begin();
    (starts_word ? AppendUpper : AppendLower)(out, text.substr(0, size));
    starts_word = text[0] == ' ' || text[0] == '-' || text[0] == '_';
    text.remove_prefix(size);
  }
  return out;
}

size_t Length(Text text) { return std::ranges::count_if(text, StartsCharacter); }

void AddNew(std::vector<std::string>& texts, std::string text) {
  if (std::ranges::find(texts, text) == texts.end()) texts.push_back(std::move(text));
}

}  // namespace

std::string Fold(Text text, unsigned differences) {
  std::string out;
  AppendLoosened(out, (differences & kForm) != 0 ? Apply(AppendComposed, text) : text, differences);
  return out;
}

unsigned Differences(Text a, Text b) {
  unsigned needed = kAnyDifference;
  for (const unsigned way : {kIgnoreBlanks, kIgnoreZeros, kIgnoreAccents, kForm, kIgnoreCase}) {
    if (Fold(a, needed & ~way) == Fold(b, needed & ~way)) needed &= ~way;
  }
  return needed;
}

std::vector<std::string> NameDifferences(unsigned differences) {
  constexpr std::array kNames = {"case", "blanks", "accents", "leading zeros", "Unicode form"};
  std::vector<std::string> names;
  for (size_t i = 0; i < kNames.size(); ++i) {
    if ((differences >> i & 1) != 0) names.emplace_back(kNames[i]);
  }
  return names;
}

std::string IgnoreOption(unsigned differences) {
  if ((differences & kForm) != 0) differences = (differences & ~kForm) | kIgnoreAccents;
  std::string list;
  for (std::string& name : NameDifferences(differences)) {
    std::ranges::replace(name, ' ', '_');
    list += (list.empty() ? "" : ", ") + name;
  }
  return "ignore: [" + list + "]";
}

Padding Padding::Guess() {
  Padding padding;
  for (size_t width = 2; width <= kWidestGuess; ++width) padding.with_zeros.insert(width);
  return padding;
}

void Padding::Learn(Text value) {
  if (HasLeadingZero(value) && with_zeros.size() < kMostWidths) with_zeros.insert(Length(value));
  if (value.ends_with(' ') && with_spaces.size() < kMostWidths) with_spaces.insert(Length(value));
}

std::vector<std::string> Respell(Text text, const Padding& padding) {
  const std::string bare = Fold(text, kIgnoreBlanks);
  std::vector<std::string> letters;
  for (const std::string& cased :
       {bare, Apply(AppendLower, bare), Apply(AppendUpper, bare), InTitleCase(bare)}) {
    AddNew(letters, cased);
    if (Length(cased) == cased.size()) continue;
    AddNew(letters, Apply(AppendComposed, cased));
    AddNew(letters, Apply(AppendDecomposed, cased));
    AddNew(letters, Apply(AppendUnaccented, cased));
  }
  std::vector<std::string> spellings;
  for (const std::string& word : letters) {
    spellings.insert(spellings.end(), {word, word + " ", " " + word});
    const size_t length = Length(word);
    for (const size_t width : padding.with_spaces) {
      if (width > length + 1) spellings.push_back(word + std::string(width - length, ' '));
    }
    if (word.empty() || !IsAsciiDigit(word[0])) continue;
    const std::string number = Fold(word, kIgnoreZeros);
    if (number != word) spellings.push_back(number);
    const size_t digits = Length(number);
    for (const size_t width : padding.with_zeros) {
      if (width > digits) spellings.push_back(std::string(width - digits, '0') + number);
    }
  }
  std::erase(spellings, text);
  return spellings;
}

std::string PackKey(std::span<const std::string> values) {
  std::string key;
  for (const std::string& value : values) key.append(value).push_back('\0');
  return key;
}

std::vector<std::string> UnpackKey(Text key) {
  std::vector<std::string> values;
  for (size_t end = key.find('\0'); end != Text::npos; end = key.find('\0')) {
    values.emplace_back(key.substr(0, end));
    key.remove_prefix(end + 1);
  }
  return values;
}

}  // namespace tenon::matching
