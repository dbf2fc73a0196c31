#include "runtime/matching/twins.h"

#include <arrow/type.h>

#include "runtime/base/utf8.h"
#include "runtime/values/columns.h"
#include "runtime/values/format.h"
#include "runtime/values/types.h"
#include "runtime/values/unicode.h"

namespace tenon::matching {
namespace {

constexpr size_t kLongestValue = 200;
constexpr size_t kMostSpellings = 1024;

using KeyValues = std::vector<std::string>;

/// Gives the key as it is, then with each column in turn respelt, then with all of them tidied.
std::vector<KeyValues> RespellKey(const KeyValues& key, const std::vector<size_t>& texts,
                                  std::span<const Padding> paddings) {
  std::vector<KeyValues> spellings = {key};
  for (const size_t column : texts) {
    for (std::string& value : Respell(key[column], paddings[column])) {
      spellings.emplace_back(key)[column] = std::move(value);
    }
  }
  if (texts.size() == 1) return spellings;
  KeyValues bare = key;
  KeyValues lower = key;
  KeyValues upper = key;
  for (const size_t column : texts) {
    bare[column] = Fold(key[column], kIgnoreBlanks | kForm);
    lower[column] = Fold(bare[column], kIgnoreCase);
    AppendUpper(upper[column].erase(), bare[column]);
  }
  spellings.insert(spellings.end(), {bare, lower, upper});
  return spellings;
}

}  // namespace

bool ComparesAsText(const KeyColumn& column, const arrow::Schema& schema) {
  const Kind kind = KindOf(*schema.field(column.column)->type());
  return column.form == KeyForm::kBytes && !column.implied &&
         (kind == Kind::kText || IsNumber(kind));
}

Result<std::vector<std::string>> PackKeys(const KeySpec& key, const Batch& batch) {
  std::vector<std::string> keys(batch.rows);
  std::vector<bool> unfit(batch.rows);
  for (const KeyColumn& part : key) {
    ARROW_ASSIGN_OR_RAISE(const Column column, FormatColumn(batch.columns[part.column]));
    const Values<std::string_view> texts(*column);
    for (int64_t row = 0; row < batch.rows; ++row) {
      unfit[row] = unfit[row] || column->IsNull(row) || texts[row].size() > kLongestValue ||
                   texts[row].find('\0') != std::string_view::npos || !IsUtf8(texts[row]);
      if (unfit[row]) {
        keys[row].clear();
      } else {
        keys[row].append(texts[row]).push_back('\0');
      }
    }
  }
  return keys;
}

Result<Respelt> Respelt::Of(const MatchSide& side, const Batch& rows,
                            std::span<const Padding> paddings) {
  std::vector<size_t> texts;
  for (size_t i = 0; i < side.key.size(); ++i) {
    if (ComparesAsText(side.key[i], side.schema)) texts.push_back(i);
  }
  Respelt respelt;
  respelt.key_ = side.key;
  ARROW_ASSIGN_OR_RAISE(const std::vector<std::string> keys, PackKeys(side.key, rows));
  for (uint32_t row = 0; row < keys.size(); ++row) {
    if (keys[row].empty() || respelt.origins_.size() > kMostSpellings) continue;
    for (KeyValues& spelling : RespellKey(UnpackKey(keys[row]), texts, paddings)) {
      respelt.values_.push_back(std::move(spelling));
      respelt.origins_.push_back(row);
    }
  }
  ARROW_ASSIGN_OR_RAISE(respelt.rows_, Take(rows, respelt.origins_));
  for (const size_t i : texts) {
    const auto value = [&](int64_t row, std::string& text) { text += respelt.values_[row][i]; };
    ARROW_ASSIGN_OR_RAISE(respelt.rows_.columns[side.key[i].column],
                          MakeTextColumn(arrow::utf8(), Validity(respelt.rows_.rows), value));
  }
  return respelt;
}

Result<std::vector<Stray>> Respelt::Seek(const JoinTable& table) const {
  ARROW_ASSIGN_OR_RAISE(const Keys keys, Keys::Encode(key_, rows_));
  std::vector<RowId> found;
  table.Find(keys, found);
  return Strays(found);
}

Result<std::vector<Stray>> Respelt::Seek(const KeySpec& key, std::span<const Batch> batches) const {
  ARROW_ASSIGN_OR_RAISE(const JoinTable table,
                        JoinTable::Build({rows_}, key_, JoinTable::Order::kFirstToLast, 1));
  std::vector<RowId> present(rows_.rows, kNoRow);
  std::vector<RowId> found;
  for (const Batch& batch : batches) {
    ARROW_ASSIGN_OR_RAISE(const Keys keys, Keys::Encode(key, batch));
    if (table.Find(keys, found) == 0) continue;
    for (const RowId first : found) {
      for (RowId id = first; id != kNoRow; id = table.Next(id)) present[RowOf(id)] = id;
    }
  }
  std::vector<Stray> strays = Strays(present);
  std::erase_if(strays, [](const Stray& stray) { return stray.twin.empty(); });
  return strays;
}

std::vector<Stray> Respelt::Strays(const std::vector<RowId>& present) const {
  std::vector<Stray> strays;
  for (size_t first = 0, end = 0; first < present.size(); first = end) {
    while (end < present.size() && origins_[end] == origins_[first]) ++end;
    size_t hit = first;
    while (hit < end && present[hit] == kNoRow) ++hit;
    if (hit == first) continue;
    strays.push_back({PackKey(values_[first]), hit < end ? PackKey(values_[hit]) : ""});
  }
  return strays;
}

}  // namespace tenon::matching
