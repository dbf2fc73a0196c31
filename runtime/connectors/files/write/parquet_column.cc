#include "runtime/connectors/files/write/parquet_column.h"

#include <arrow/array/array_binary.h>
#include <arrow/util/bitmap_ops.h>
#include <arrow/util/compression.h>
#include <parquet/column_page.h>
#include <parquet/column_writer.h>
#include <parquet/metadata.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <span>
#include <string>

#include "runtime/base/copy_text.h"
#include "runtime/connectors/files/write/parquet_dictionary.h"
#include "runtime/values/columns.h"
#include "runtime/values/decimal.h"

namespace tenon {
namespace {

static_assert(std::endian::native == std::endian::little);

/// A dictionary that passes either of these takes no more pages.
constexpr uint32_t kMaxEntries = 1 << 16;
constexpr size_t kMaxDictionaryBytes = 1 << 20;

/// How many chunks go without trying a dictionary after one did not pay.
constexpr int kChunksBetweenTrials = 7;

/// Longer texts are left out of the statistics.
constexpr size_t kMaxBoundBytes = 1024;

/// Room in a page for headers, and for stores that overshoot.
constexpr int64_t kSlack = 64;

template <class T>
uint8_t* Put(T value, uint8_t* out) {
  std::memcpy(out, &value, sizeof value);
  return out + sizeof value;
}

template <class T>
std::string BytesOf(T value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

uint8_t* PutVarint(uint64_t value, uint8_t* out) {
  for (; value >= 0x80; value >>= 7) *out++ = static_cast<uint8_t>(value | 0x80);
  return Put(static_cast<uint8_t>(value), out);
}

/// Says which rows have a value. At one bit a row, Parquet's packing is Arrow's bitmap.
uint8_t* PutLevels(const arrow::Array& values, uint8_t* start) {
  uint8_t* out = start + sizeof(uint32_t);
  const int64_t rows = values.length();
  if (values.null_count() == 0 || values.null_count() == rows) {
    out = Put<uint8_t>(values.null_count() == 0, PutVarint(rows << 1, out));
  } else {
    const int64_t groups = (rows + 7) / 8;
    out = PutVarint(groups << 1 | 1, out);
    out[groups - 1] = 0;
    arrow::internal::CopyBitmap(values.null_bitmap_data(), values.offset(), rows, out, 0);
    out += groups;
  }
  Put(static_cast<uint32_t>(out - start - sizeof(uint32_t)), start);
  return out;
}

/// Writes numbers below `entries` as one run. Pads `numbers` to whole groups of eight.
uint8_t* PutNumbers(std::vector<uint32_t>& numbers, uint32_t entries, uint8_t* out) {
  const int width = std::bit_width(std::max(entries, 2U) - 1);
  *out++ = static_cast<uint8_t>(width);
  if (numbers.empty()) return out;
  if (std::ranges::adjacent_find(numbers, std::not_equal_to()) == numbers.end()) {
    out = PutVarint(numbers.size() << 1, out);
    Put(numbers.front(), out);
    return out + (width + 7) / 8;
  }
  numbers.resize((numbers.size() + 7) / 8 * 8);
  out = PutVarint(numbers.size() / 8 << 1 | 1, out);
  uint64_t bits = 0;
  int held = 0;
  for (const uint32_t *pair = numbers.data(), *end = pair + numbers.size(); pair != end;
       pair += 2) {
    bits |= (pair[0] | uint64_t{pair[1]} << width) << held;
    held += 2 * width;
    Put(bits, out);
    out += held >> 3;
    bits >>= held & ~7;
    held &= 7;
  }
  return out;
}

// Each kind of value has a class that loads a page's values without their NULLs, writes them
// plainly, numbers them in a dictionary, and keeps the chunk's least and greatest.

template <class T>
class Numbers {
 public:
  static constexpr bool kSigned = true;

  void Load(const arrow::Array& array) {
    values_ = {array.data()->GetValues<T>(1), static_cast<size_t>(array.length())};
    if (array.type_id() == arrow::Type::DECIMAL128) {
      const Values<Int128> wide(array);
      dense_.resize(values_.size());
      for (int64_t row = 0; row < array.length(); ++row) dense_[row] = static_cast<T>(wide[row]);
      values_ = dense_;
    }
    if (array.null_count() == 0) return;
    dense_.resize(values_.size());
    size_t kept = 0;
    for (size_t row = 0; row < values_.size(); ++row) {
      dense_[kept] = values_[row];
      kept += arrow::bit_util::GetBit(array.null_bitmap_data(), array.offset() + row);
    }
    values_ = {dense_.data(), kept};
  }

  int64_t plain_bytes() const { return values_.size_bytes(); }

  uint8_t* PutPlain(uint8_t* out) {
    Bound(values_);
    return std::ranges::copy(
               std::span(reinterpret_cast<const uint8_t*>(values_.data()), values_.size_bytes()),
               out)
        .out;
  }

  void Number(KeyNumbering& numbering, uint32_t* numbers) {
    const size_t known = entries_.size();
    std::array<uint64_t, KeyNumbering::kBlock> keys{};
    for (size_t at = 0; at < values_.size(); at += keys.size()) {
      const auto block = values_.subspan(at, std::min(keys.size(), values_.size() - at));
      if constexpr (sizeof(T) == sizeof(uint64_t)) {
        std::memcpy(keys.data(), block.data(), block.size_bytes());
      } else {
        std::ranges::copy(block, keys.begin());
      }
      numbering.Number(
          std::span(keys).first(block.size()), numbers + at,
          [](size_t /*i*/, uint32_t /*number*/) { return true; },
          [&](size_t i) { entries_.push_back(block[i]); });
    }
    Bound(std::span(entries_).subspan(known));
  }

  std::string_view dictionary() const {
    return {reinterpret_cast<const char*>(entries_.data()), entries_.size() * sizeof(T)};
  }
  void DropDictionary() { entries_.clear(); }

  void TakeBounds(parquet::EncodedStatistics& statistics) {
    // Readers disagree on where NaN sorts, and the format wants zero bounds to cover both zeros.
    if (min_ <= max_ && !has_nan_) {
      statistics.set_min(BytesOf(min_ == 0 ? static_cast<T>(-0.0) : min_));
      statistics.set_max(BytesOf(max_ == 0 ? T{0} : max_));
    }
    min_ = kHighest;
    max_ = kLowest;
    has_nan_ = false;
  }

 private:
  using Range = std::numeric_limits<T>;
  static constexpr T kHighest = Range::has_infinity ? Range::infinity() : Range::max();
  static constexpr T kLowest = Range::has_infinity ? -Range::infinity() : Range::lowest();

  void Bound(std::span<const T> values) {
    T min = min_;
    T max = max_;
    for (const T value : values) {
      if (value >= min && value <= max) [[likely]]
        continue;
      has_nan_ |= std::isnan(value);
      min = std::min(min, value);
      max = std::max(max, value);
    }
    min_ = min;
    max_ = max;
  }

  std::span<const T> values_;
  std::vector<T> dense_;
  std::vector<T> entries_;
  T min_ = kHighest;
  T max_ = kLowest;
  bool has_nan_ = false;
};

class Texts {
 public:
  static constexpr bool kSigned = false;

  void Load(const arrow::Array& array) { array_ = &static_cast<const arrow::BinaryArray&>(array); }

  int64_t plain_bytes() const {
    return array_->total_values_length() + array_->length() * sizeof(uint32_t);
  }

  uint8_t* PutPlain(uint8_t* out) {
    Bounds bounds = KnownBounds();
    ForEach(0, array_->length(), [&](std::string_view text, uint64_t head, bool padded) {
      bounds.Add(text, head, padded);
      out = Put(static_cast<uint32_t>(text.size()), out);
      CopyText(out, text.data(), std::ssize(text), padded);
      out += text.size();
    });
    Keep(bounds);
    return out;
  }

  void Number(KeyNumbering& numbering, uint32_t* numbers) {
    Bounds bounds = KnownBounds();
    std::array<uint64_t, KeyNumbering::kBlock> keys{};
    std::array<std::string_view, KeyNumbering::kBlock> texts;
    auto same = [&](size_t i, uint32_t number) {
      return keys[i] < kHashed || Entry(number) == texts[i];
    };
    auto add = [&](size_t i) {
      entries_.append(BytesOf(static_cast<uint32_t>(texts[i].size()))).append(texts[i]);
      ends_.push_back(entries_.size());
      bounds.Add(texts[i], Head(texts[i], false));
    };
    for (int64_t row = 0; row < array_->length(); row += keys.size()) {
      size_t count = 0;
      ForEach(row, std::min<int64_t>(row + keys.size(), array_->length()),
              [&](std::string_view text, uint64_t head, bool /*padded*/) {
                const bool own_key = text.size() < sizeof head;
                keys[count] = own_key ? head | uint64_t{text.size()} << 56 : Hash(text) | kHashed;
                texts[count++] = text;
              });
      numbering.Number(std::span(keys).first(count), numbers, same, add);
      numbers += count;
    }
    Keep(bounds);
  }

  std::string_view dictionary() const { return entries_; }
  void DropDictionary() {
    entries_.clear();
    ends_.resize(1);
  }

  void TakeBounds(parquet::EncodedStatistics& statistics) {
    if (has_bounds_ && std::max(min_.size(), max_.size()) <= kMaxBoundBytes) {
      statistics.set_min(min_).set_max(max_);
    }
    has_bounds_ = false;
  }

 private:
  /// A text of under eight bytes is its own key; a longer one's is its hash with this bit.
  static constexpr uint64_t kHashed = uint64_t{1} << 63;

  /// Most texts are placed by their first sixteen bytes alone.
  struct Bounds {
    void Add(std::string_view text, uint64_t head, bool padded = false) {
      const uint64_t next = text.size() > sizeof head ? Head(text.substr(sizeof head), padded) : 0;
      const __uint128_t rank = __uint128_t{__builtin_bswap64(head)} << 64 | __builtin_bswap64(next);
      if (rank > min_rank && rank < max_rank) [[likely]]
        return;
      if (!any || text < min) min = text, min_rank = rank;
      if (!any || text > max) max = text, max_rank = rank;
      any = true;
    }

    bool any = false;
    std::string_view min, max;
    __uint128_t min_rank = ~__uint128_t{0};
    __uint128_t max_rank = 0;
  };

  /// The first eight bytes, filled up with zeros.
  static uint64_t Head(std::string_view text, bool padded) {
    uint64_t head = 0;
    if (padded) [[likely]] {
      std::memcpy(&head, text.data(), sizeof head);
      return text.size() < sizeof head ? head & ((uint64_t{1} << 8 * text.size()) - 1) : head;
    }
    std::memcpy(&head, text.data(), std::min(text.size(), sizeof head));
    return head;
  }

  /// Requires at least eight bytes.
  static uint64_t Hash(std::string_view text) {
    uint64_t hash = text.size();
    auto mix = [&](size_t at) {
      hash = (hash ^ Head({text.data() + at, sizeof hash}, true)) * 0xD6E8FEB86659FD93;
      hash ^= hash >> 29;
    };
    for (size_t at = 0; at + sizeof hash < text.size(); at += sizeof hash) mix(at);
    mix(text.size() - sizeof hash);
    return hash;
  }

  /// Gives each text, its Head, and whether kShortCopy bytes may be read at its start.
  template <class Visit>
  void ForEach(int64_t begin, int64_t end, Visit visit) const {
    const char* data = array_->raw_data() ? reinterpret_cast<const char*>(array_->raw_data()) : "";
    const int32_t* offsets = array_->raw_value_offsets();
    const int64_t last_padded = offsets[array_->length()] - kShortCopy;
    const uint8_t* valid = array_->null_count() > 0 ? array_->null_bitmap_data() : nullptr;
    const int64_t first_bit = array_->offset();
    for (int64_t row = begin; row < end; ++row) {
      if (valid != nullptr && !arrow::bit_util::GetBit(valid, first_bit + row)) continue;
      const std::string_view text(data + offsets[row], offsets[row + 1] - offsets[row]);
      const bool padded = offsets[row] <= last_padded;
      visit(text, Head(text, padded), padded);
    }
  }

  std::string_view Entry(uint32_t number) const {
    const size_t start = ends_[number] + sizeof(uint32_t);
    return {entries_.data() + start, ends_[number + 1] - start};
  }

  Bounds KnownBounds() const {
    Bounds bounds;
    if (has_bounds_) {
      bounds.Add(min_, Head(min_, false));
      bounds.Add(max_, Head(max_, false));
    }
    return bounds;
  }

  void Keep(const Bounds& bounds) {
    has_bounds_ = bounds.any;
    // Either view may point into either string.
    std::string min(bounds.min);
    max_ = std::string(bounds.max);
    min_ = std::move(min);
  }

  const arrow::BinaryArray* array_ = nullptr;
  std::string entries_;
  std::vector<size_t> ends_ = {0};
  bool has_bounds_ = false;
  std::string min_;
  std::string max_;
};

template <class Values>
class TypedColumn final : public ParquetColumn {
 public:
  explicit TypedColumn(PageScratch& scratch) : scratch_(scratch) {}

  Status AddPage(const arrow::Array& array) override {
    values_.Load(array);
    nulls_ += array.null_count();
    const size_t room = array.length() / 8 + values_.plain_bytes() + kSlack;
    if (room > INT32_MAX) return Status::Invalid("a value is too long for Parquet; write arrow");
    if (scratch_.page.size() < room) scratch_.page.resize(room);
    uint8_t* out = PutLevels(array, scratch_.page.data());
    const bool numbered = TryDictionary(array.length() - array.null_count());
    out = numbered ? PutNumbers(scratch_.numbers, numbering_.size(), out) : values_.PutPlain(out);
    const int64_t size = out - scratch_.page.data();
    ARROW_ASSIGN_OR_RAISE(const auto stored, Compress(size));
    page_bytes_ += stored->size();
    pages_.emplace_back(stored, static_cast<int32_t>(array.length()),
                        numbered ? parquet::Encoding::RLE_DICTIONARY : parquet::Encoding::PLAIN,
                        parquet::Encoding::RLE, parquet::Encoding::RLE, size);
    return Status::OK();
  }

  int64_t bytes() const override {
    return page_bytes_ + numbering_.bytes() + 2 * std::ssize(values_.dictionary());
  }

  void WriteChunk(parquet::PageWriter& writer,
                  parquet::ColumnChunkMetaDataBuilder& metadata) override {
    const bool has_dictionary = numbering_.size() > 0;
    if (has_dictionary) {
      writer.WriteDictionaryPage({std::make_shared<arrow::Buffer>(values_.dictionary()),
                                  static_cast<int32_t>(numbering_.size()),
                                  parquet::Encoding::PLAIN});
    }
    for (const parquet::DataPageV1& page : pages_) writer.WriteDataPage(page);
    parquet::EncodedStatistics statistics;
    statistics.set_null_count(nulls_).set_is_signed(Values::kSigned);
    values_.TakeBounds(statistics);
    metadata.SetStatistics(statistics);
    writer.Close(has_dictionary, pages_.back().encoding() == parquet::Encoding::PLAIN);

    pages_.clear();
    page_bytes_ = nulls_ = 0;
    DropDictionary();
    plain_chunks_ = std::max(plain_chunks_ - 1, 0);
  }

 private:
  /// Numbers the loaded values if this page is to use the dictionary.
  bool TryDictionary(int64_t count) {
    const bool first = pages_.empty();
    if (plain_chunks_ > 0 || (first && count == 0)) return false;
    if (!first && pages_.back().encoding() == parquet::Encoding::PLAIN) return false;
    if (numbering_.size() > kMaxEntries || values_.dictionary().size() > kMaxDictionaryBytes) {
      return false;
    }
    scratch_.numbers.resize(count);
    values_.Number(numbering_, scratch_.numbers.data());
    // With a fifth of one page repeated, nearly all of a chunk will be.
    if (!first || numbering_.size() <= count - (count + 4) / 5) return true;
    DropDictionary();
    plain_chunks_ = kChunksBetweenTrials + 1;
    return false;
  }

  void DropDictionary() {
    numbering_.Clear();
    values_.DropDictionary();
  }

  Result<std::shared_ptr<arrow::Buffer>> Compress(int64_t size) {
    const uint8_t* bytes = scratch_.page.data();
    if (scratch_.codec != nullptr) {
      const size_t room = scratch_.codec->MaxCompressedLen(size, bytes);
      if (scratch_.compressed.size() < room) scratch_.compressed.resize(room);
      ARROW_ASSIGN_OR_RAISE(
          size, scratch_.codec->Compress(size, bytes, room, scratch_.compressed.data()));
      bytes = scratch_.compressed.data();
    }
    return arrow::Buffer(bytes, size).CopySlice(0, size);
  }

  PageScratch& scratch_;
  Values values_;
  KeyNumbering numbering_;
  std::vector<parquet::DataPageV1> pages_;
  int64_t page_bytes_ = 0;
  int64_t nulls_ = 0;
  int plain_chunks_ = 0;
};

}  // namespace

std::unique_ptr<ParquetColumn> ParquetColumn::Make(const arrow::DataType& type,
                                                   PageScratch& scratch) {
  switch (type.id()) {
    case arrow::Type::TIMESTAMP:
      // Parquet has no unit of seconds, so the library converts those.
      if (static_cast<const arrow::TimestampType&>(type).unit() == arrow::TimeUnit::SECOND) {
        return nullptr;
      }
      [[fallthrough]];
    case arrow::Type::INT64:
      return std::make_unique<TypedColumn<Numbers<int64_t>>>(scratch);
    case arrow::Type::INT32:
    case arrow::Type::DATE32:
      return std::make_unique<TypedColumn<Numbers<int32_t>>>(scratch);
    case arrow::Type::DECIMAL128: {
      // The integers that the library gives them in the schema.
      const int digits = static_cast<const arrow::DecimalType&>(type).precision();
      return digits > 18 ? nullptr : Make(digits > 9 ? *arrow::int64() : *arrow::int32(), scratch);
    }
    case arrow::Type::DOUBLE:
      return std::make_unique<TypedColumn<Numbers<double>>>(scratch);
    case arrow::Type::STRING:
    case arrow::Type::BINARY:
      return std::make_unique<TypedColumn<Texts>>(scratch);
    default:
      return nullptr;
  }
}

}  // namespace tenon
