#include "runtime/connectors/files/columnar/parquet_decoder.h"

#include <arrow/array/array_binary.h>
#include <arrow/array/util.h>
#include <parquet/column_page.h>
#include <parquet/column_reader.h>
#include <parquet/file_reader.h>
#include <numeric>

#include <algorithm>
#include <cstring>
#include <utility>
#include <vector>

#include "runtime/base/copy_text.h"
#include "runtime/base/vectorized.h"
#include "runtime/connectors/files/columnar/hybrid.h"
#include "runtime/connectors/files/columnar/snappy.h"
#include "runtime/values/decimal.h"

namespace tenon {
namespace {

using arrow::bit_util::GetBit;
using Encoding = parquet::Encoding;
using Numbers = std::span<const uint32_t>;

Bytes Take(Bytes& bytes, int64_t count) {
  if (count < 0 || count > std::ssize(bytes)) ThrowCorrupt("a page is shorter than it says");
  return std::exchange(bytes, bytes.subspan(count)).first(count);
}

uint32_t TakeLength(Bytes& bytes) {
  uint32_t length = 0;
  std::memcpy(&length, Take(bytes, sizeof length).data(), sizeof length);
  return length;
}

[[noreturn]] void ThrowBadEntry() { ThrowCorrupt("a value is not in its dictionary"); }

std::shared_ptr<arrow::ResizableBuffer> Allocate(int64_t size) {
  PARQUET_ASSIGN_OR_THROW(auto buffer, arrow::AllocateResizableBuffer(size));
  return buffer;
}

// Each kind of value has a class that builds a column: it gathers the values that are not NULL
// side by side, from plain pages or by their numbers, and then spreads them over their rows.

/// A page has each Word as a `Stored`, or if that is void in `width` bytes with the highest first.
template <class Word, class Stored = Word>
class Words {
 public:
  explicit Words(int width) : width_(width) {}

  int64_t RowBytes() const { return sizeof(Word); }

  void SetDictionary(Bytes page, int64_t entries) {
    const Bytes bytes = Take(page, entries * width_);
    dictionary_.resize(entries);
    Convert(bytes.data(), entries, dictionary_.data());
  }

  void Begin(int64_t rows) {
    buffer_ = Allocate(rows * sizeof(Word));
    out_ = buffer_->mutable_data_as<Word>();
  }

  void AppendPlain(Bytes& page, int64_t count) {
    Convert(Take(page, count * width_).data(), count, out_);
    out_ += count;
  }

  void AppendEntries(Numbers numbers) {
    const Word* dictionary = dictionary_.data();
    const size_t entries = dictionary_.size();
    Word* out = out_;
#pragma GCC unroll 4
    for (const uint32_t number : numbers) {
      if (number >= entries) ThrowBadEntry();
      *out++ = dictionary[number];
    }
    out_ = out;
  }

  void Spread(const uint8_t* valid, int64_t rows, int64_t count) {
    Word* words = buffer_->mutable_data_as<Word>();
    for (int64_t row = rows - 1; row >= count; --row) {
      const bool present = GetBit(valid, row);
      count -= present;
      words[row] = present ? words[count] : 0;
    }
  }

  void End(arrow::BufferVector& buffers) { buffers.push_back(std::move(buffer_)); }

 private:
  void Convert(const uint8_t* in, int64_t count, Word* out) const {
    if constexpr (std::is_void_v<Stored>) {
      for (int64_t i = 0; i < count; ++i, in += width_) {
        __uint128_t word = in[0] < 0x80 ? 0 : ~__uint128_t{0};
        for (int byte = 0; byte < width_; ++byte) word = word << 8 | in[byte];
        out[i] = static_cast<Word>(word);
      }
    } else if constexpr (std::is_same_v<Stored, Word>) {
      std::copy_n(in, count * sizeof(Word), reinterpret_cast<uint8_t*>(out));
    } else {
      for (int64_t i = 0; i < count; ++i) {
        Stored value = 0;
        std::memcpy(&value, in + i * sizeof value, sizeof value);
        out[i] = value;
      }
    }
  }

  const int width_;
  std::vector<Word> dictionary_;
  std::shared_ptr<arrow::ResizableBuffer> buffer_;
  Word* out_ = nullptr;
};

class Texts {
 public:
  explicit Texts(int /*width*/) {}

  int64_t RowBytes() const { return row_bytes_; }

  void SetDictionary(Bytes page, int64_t entries) {
    if (entries < 0 || entries > std::ssize(page)) ThrowCorrupt("a dictionary is too short");
    dictionary_.assign(page.begin(), page.end());
    dictionary_.resize(page.size() + kShortCopy);
    entries_.resize(entries);
    const uint8_t* start = page.data();
    int64_t longest = 0;
    for (Entry& entry : entries_) {
      entry.size = TakeLength(page);
      entry.start = static_cast<uint32_t>(Take(page, entry.size).data() - start);
      longest = std::max<int64_t>(longest, entry.size);
    }
    // Should the longest fill a batch, that batch is 8 times its due size.
    row_bytes_ = std::max(std::ssize(dictionary_) / (entries + 1), longest / 8);
  }

  void Begin(int64_t rows) {
    offsets_ = Allocate((rows + 1) * sizeof(int32_t));
    last_offset_ = offsets_->mutable_data_as<int32_t>();
    *last_offset_ = 0;
    text_ = Allocate(std::min(expected_bytes_, rows * kBatchBytes) + kShortCopy);
  }

  void AppendPlain(Bytes& page, int64_t count) {
    Bytes rest = page;
    Append(count, [&](int64_t /*i*/) {
      const uint32_t size = TakeLength(rest);
      const bool padded = rest.size() >= kShortCopy;
      return Source{Take(rest, size).data(), size, padded};
    });
    page = rest;
  }

  void AppendEntries(Numbers numbers) {
    Append(std::ssize(numbers),
           [numbers, entries = std::span(entries_), text = dictionary_.data()](int64_t i) {
             if (numbers[i] >= entries.size()) ThrowBadEntry();
             const Entry entry = entries[numbers[i]];
             return Source{text + entry.start, entry.size, true};
           });
  }

  void Spread(const uint8_t* valid, int64_t rows, int64_t count) {
    int32_t* offsets = offsets_->mutable_data_as<int32_t>();
    last_offset_ = offsets + rows;
    for (int64_t row = rows; row > count; --row) {
      offsets[row] = offsets[count];
      count -= GetBit(valid, row - 1);
    }
  }

  void End(arrow::BufferVector& buffers) {
    const int64_t size = *last_offset_;
    expected_bytes_ = size + size / 32;
    PARQUET_THROW_NOT_OK(text_->Resize(size, /*shrink_to_fit=*/text_->size() > size + size / 8));
    buffers.push_back(std::move(offsets_));
    buffers.push_back(std::move(text_));
  }

 private:
  struct Entry {
    uint32_t start;
    uint32_t size;
  };

  struct Source {
    const uint8_t* text;
    int64_t size;

    /// Whether kShortCopy bytes may be read.
    bool padded;
  };

  template <class Next>
  void Append(int64_t count, Next next) {
    int32_t* ends = last_offset_ + 1;
    int64_t used = *last_offset_;
    uint8_t* text = text_->mutable_data();
    int64_t room = text_->size() - kShortCopy;
    for (int64_t i = 0; i < count; ++i) {
      const Source source = next(i);
      if (used + source.size > room) [[unlikely]] {
        room = Grow(used + source.size);
        text = text_->mutable_data();
      }
      CopyText(text + used, source.text, source.size, source.padded);
      used += source.size;
      ends[i] = static_cast<int32_t>(used);
    }
    last_offset_ += count;
  }

  [[gnu::noinline]] int64_t Grow(int64_t needed) {
    if (needed > INT32_MAX) {
      throw parquet::ParquetStatusException(
          Status::CapacityError("a batch has over 2 GiB of text; lower --batch-rows"));
    }
    const int64_t room = std::clamp<int64_t>(2 * needed, 1 << 16, INT32_MAX);
    PARQUET_THROW_NOT_OK(text_->Resize(room + kShortCopy));
    return room;
  }

  std::vector<uint8_t> dictionary_;
  std::vector<Entry> entries_;
  int64_t row_bytes_ = 0;
  int64_t expected_bytes_ = 0;
  std::shared_ptr<arrow::ResizableBuffer> offsets_;
  std::shared_ptr<arrow::ResizableBuffer> text_;
  int32_t* last_offset_ = nullptr;
};

/// Few enough that long texts take little memory.
constexpr int64_t kSkippedAtOnce = 1024;

int StoredWidth(const parquet::ColumnDescriptor& column) {
  const bool fixed = column.physical_type() == parquet::Type::FIXED_LEN_BYTE_ARRAY;
  return fixed ? column.type_length() : parquet::GetTypeByteSize(column.physical_type());
}

template <class Values>
class DirectDecoder final : public ColumnDecoder {
 public:
  DirectDecoder(Pages pages, const parquet::ColumnDescriptor& column, TypePtr type,
                bool has_dictionary)
      : pages_(std::move(pages.reader)),
        snappy_(pages.snappy),
        optional_(column.max_definition_level() > 0),
        type_(std::move(type)),
        values_(StoredWidth(column)) {
    pages_->set_data_page_filter([this](const parquet::DataPageStats& page) {
      const bool unwanted = page.num_values > 0 && page.num_values <= skipped_;
      if (unwanted) skipped_ -= page.num_values;
      return unwanted;
    });
    // The dictionary comes first, and tells RowBytes.
    if (has_dictionary && std::is_same_v<Values, Texts>) NextPage();
  }

  int64_t RowBytes() const override { return values_.RowBytes(); }

  Result<Column> Next(int64_t rows) override {
    ARROW_ASSIGN_OR_RAISE(Coded read, Read(rows, /*coded=*/false));
    return std::move(read.values);
  }

  Result<Coded> NextCoded(int64_t rows) override { return Read(rows, /*coded=*/true); }

 private:
  Result<Coded> Read(int64_t rows, bool coded) {
    ARROW_RETURN_NOT_OK(CatchUp());
    std::shared_ptr<arrow::Buffer> valid;
    if (optional_) {
      ARROW_ASSIGN_OR_RAISE(valid, arrow::AllocateEmptyBitmap(rows));
    }
    std::vector<uint32_t> codes;
    coded ? codes.reserve(rows) : values_.Begin(rows);
    int64_t present = 0;
    for (int64_t done = 0, step = 0; done < rows; done += step) {
      while (page_rows_ == 0) NextPage();
      if (coded && !numbered_) {
        coded = false;
        values_.Begin(rows);
        values_.AppendEntries(codes);
      }
      step = std::min(rows - done, page_rows_);
      page_rows_ -= step;
      const int64_t count = optional_ ? levels_.ReadBits(step, valid->mutable_data(), done) : step;
      coded ? AppendCodes(count, codes) : AppendValues(count);
      present += count;
    }
    if (coded) return WithDictionary(std::move(codes), valid.get(), rows);
    ARROW_ASSIGN_OR_RAISE(Column column, End(std::move(valid), rows, present));
    return Coded{std::move(column)};
  }

  Status CatchUp() {
    while (skipped_ > 0) {
      if (page_rows_ == 0) {
        NextPage();
        continue;
      }
      const int64_t rows = std::min({skipped_, page_rows_, kSkippedAtOnce});
      const int64_t later = std::exchange(skipped_, 0) - rows;
      ARROW_RETURN_NOT_OK(Read(rows, /*coded=*/true));
      skipped_ = later;
    }
    return Status::OK();
  }

  Result<Column> End(std::shared_ptr<arrow::Buffer> valid, int64_t rows, int64_t present) {
    if (present < rows) values_.Spread(valid->data(), rows, present);
    arrow::BufferVector buffers = {present < rows ? std::move(valid) : nullptr};
    values_.End(buffers);
    Column column =
        arrow::MakeArray(arrow::ArrayData::Make(type_, rows, std::move(buffers), rows - present));
    ARROW_RETURN_NOT_OK(CheckText(*column));
    return column;
  }

  /// A NULL gets the code after the last entry.
  Result<Coded> WithDictionary(std::vector<uint32_t> codes, const arrow::Buffer* valid,
                               int64_t rows) {
    uint32_t beyond = 0;
    Vectorized([&beyond, all = Numbers(codes), entries = entries_] {
      uint32_t count = 0;
      for (const uint32_t code : all) count += static_cast<uint32_t>(code >= entries);
      beyond = count;
    });
    if (beyond > 0) ThrowBadEntry();
    if (!with_null_) ARROW_RETURN_NOT_OK(MakeDictionary());
    int64_t present = std::ssize(codes);
    if (present == rows) return Coded{without_null_, std::move(codes)};
    codes.resize(rows);
    for (int64_t row = rows - 1; row >= present; --row) {
      codes[row] = GetBit(valid->data(), row) ? codes[--present] : entries_;
    }
    return Coded{with_null_, std::move(codes)};
  }

  Status MakeDictionary() {
    std::vector<uint32_t> all(entries_);
    std::iota(all.begin(), all.end(), 0);
    ARROW_ASSIGN_OR_RAISE(std::shared_ptr<arrow::Buffer> valid,
                          arrow::AllocateEmptyBitmap(entries_ + 1));
    arrow::bit_util::SetBitsTo(valid->mutable_data(), 0, entries_, true);
    values_.Begin(entries_ + 1);
    values_.AppendEntries(all);
    ARROW_ASSIGN_OR_RAISE(with_null_, End(std::move(valid), entries_ + 1, entries_));
    without_null_ = with_null_->Slice(0, entries_);
    return Status::OK();
  }

  void AppendCodes(int64_t count, std::vector<uint32_t>& codes) {
    while (count > 0) {
      const Numbers numbers = numbers_.Read(count);
      codes.insert(codes.end(), numbers.begin(), numbers.end());
      count -= std::ssize(numbers);
    }
  }

  void AppendValues(int64_t count) {
    if (!numbered_) return values_.AppendPlain(plain_, count);
    while (count > 0) {
      const Numbers numbers = numbers_.Read(count);
      values_.AppendEntries(numbers);
      count -= std::ssize(numbers);
    }
  }

  Bytes Inflate(Bytes bytes) { return snappy_ && !bytes.empty() ? inflater_.Decode(bytes) : bytes; }

  void NextPage() {
    page_ = pages_->NextPage();
    if (!page_) ThrowCorrupt("a column has fewer values than its row group has rows");
    Bytes bytes(page_->data(), page_->size());
    if (page_->type() != parquet::PageType::DATA_PAGE_V2) bytes = Inflate(bytes);
    if (page_->type() == parquet::PageType::DICTIONARY_PAGE) {
      if (entries_ > 0) ThrowCorrupt("a column has two dictionaries");
      const int32_t entries = static_cast<parquet::DictionaryPage&>(*page_).num_values();
      values_.SetDictionary(bytes, entries);
      entries_ = entries;
      with_null_ = nullptr;
      return;
    }
    if (page_->type() == parquet::PageType::DATA_PAGE_V2) {
      const auto& page = static_cast<parquet::DataPageV2&>(*page_);
      Take(bytes, page.repetition_levels_byte_length());
      levels_.Reset(Take(bytes, page.definition_levels_byte_length()), 1);
      if (page.is_compressed()) bytes = Inflate(bytes);
    } else if (optional_) {
      if (static_cast<parquet::DataPageV1&>(*page_).definition_level_encoding() != Encoding::RLE) {
        ThrowCorrupt("a page's levels have an encoding that its column does not list");
      }
      const uint32_t size = TakeLength(bytes);
      levels_.Reset(Take(bytes, size), 1);
    }
    const auto& page = static_cast<parquet::DataPage&>(*page_);
    page_rows_ = std::max(page.num_values(), 0);
    plain_ = bytes;
    numbered_ = page.encoding() != Encoding::PLAIN;
    if (!numbered_) return;
    if (page.encoding() != Encoding::RLE_DICTIONARY &&
        page.encoding() != Encoding::PLAIN_DICTIONARY) {
      ThrowCorrupt("a page has an encoding that its column does not list");
    }
    const int width = bytes.empty() ? 0 : Take(bytes, 1)[0];
    numbers_.Reset(bytes, width);
  }

  std::unique_ptr<parquet::PageReader> pages_;
  bool snappy_;
  SnappyDecoder inflater_;
  bool optional_;
  TypePtr type_;
  Values values_;

  /// The dictionary, as a column once it is asked for.
  uint32_t entries_ = 0;
  Column with_null_;
  Column without_null_;

  /// The current page, and what is left of it.
  std::shared_ptr<parquet::Page> page_;
  int64_t page_rows_ = 0;
  HybridDecoder levels_;
  bool numbered_ = false;
  HybridDecoder numbers_;
  Bytes plain_;
};

bool HasCommonEncodings(const parquet::ColumnChunkMetaData& chunk, bool optional) {
  const std::vector<Encoding::type>& used = chunk.encodings();
  auto uses = [&](Encoding::type encoding) { return std::ranges::count(used, encoding) > 0; };
  // BIT_PACKED is listed for levels that a flat column lacks; only very old files use it for NULLs.
  if (used.empty() || (optional && uses(Encoding::BIT_PACKED) && !uses(Encoding::RLE)))
    return false;
  return std::ranges::all_of(used, [](Encoding::type encoding) {
    return encoding == Encoding::PLAIN || encoding == Encoding::PLAIN_DICTIONARY ||
           encoding == Encoding::RLE_DICTIONARY || encoding == Encoding::RLE ||
           encoding == Encoding::BIT_PACKED;
  });
}

/// How a type's values are stored if they need no conversion, else UNDEFINED.
parquet::Type::type StoredAs(const arrow::DataType& type) {
  switch (type.id()) {
    case arrow::Type::INT32:
    case arrow::Type::UINT32:
    case arrow::Type::DATE32:
      return parquet::Type::INT32;
    case arrow::Type::INT64:
    case arrow::Type::UINT64:
    case arrow::Type::TIMESTAMP:
      return parquet::Type::INT64;
    case arrow::Type::FLOAT:
      return parquet::Type::FLOAT;
    case arrow::Type::DOUBLE:
      return parquet::Type::DOUBLE;
    case arrow::Type::STRING:
    case arrow::Type::BINARY:
      return parquet::Type::BYTE_ARRAY;
    default:
      return parquet::Type::UNDEFINED;
  }
}

bool IsAscii(Bytes bytes) {
  using Block = uint64_t __attribute__((vector_size(16)));
  Block seen = {};
  size_t at = 0;
#pragma GCC unroll 4
  for (; at + sizeof(Block) <= bytes.size(); at += sizeof(Block)) {
    Block block;
    std::memcpy(&block, bytes.data() + at, sizeof block);
    seen |= block;
  }
  uint64_t all = seen[0] | seen[1];
  for (; at < bytes.size(); ++at) all |= bytes[at];
  return (all & 0x8080808080808080) == 0;
}

}  // namespace

std::unique_ptr<ColumnDecoder> MakeDirectDecoder(const parquet::ColumnDescriptor& column,
                                                 const parquet::ColumnChunkMetaData& chunk,
                                                 const TypePtr& type,
                                                 const std::function<Pages()>& open) {
  const bool optional = column.max_definition_level() > 0;
  if (!HasCommonEncodings(chunk, optional)) return nullptr;
  const auto make = [&]<class Values>() -> std::unique_ptr<ColumnDecoder> {
    const bool has_dictionary = std::ranges::any_of(chunk.encodings(), [](Encoding::type used) {
      return used == Encoding::PLAIN_DICTIONARY || used == Encoding::RLE_DICTIONARY;
    });
    return std::make_unique<DirectDecoder<Values>>(open(), column, type, has_dictionary);
  };
  const parquet::Type::type stored = column.physical_type();
  if (type->id() == arrow::Type::DECIMAL128) {
    if (stored == parquet::Type::INT32) return make.operator()<Words<Int128, int32_t>>();
    if (stored == parquet::Type::INT64) return make.operator()<Words<Int128, int64_t>>();
    const bool fits = stored == parquet::Type::FIXED_LEN_BYTE_ARRAY && column.type_length() > 0 &&
                      column.type_length() <= type->byte_width();
    return fits ? make.operator()<Words<Int128, void>>() : nullptr;
  }
  if (StoredAs(*type) == parquet::Type::UNDEFINED || StoredAs(*type) != stored) return nullptr;
  if (stored == parquet::Type::BYTE_ARRAY) return make.operator()<Texts>();
  return type->byte_width() == sizeof(uint32_t) ? make.operator()<Words<uint32_t>>()
                                                : make.operator()<Words<uint64_t>>();
}

Status CheckText(const arrow::Array& column) {
  if (column.type_id() != arrow::Type::STRING || column.length() == 0) return Status::OK();
  const auto& texts = static_cast<const arrow::StringArray&>(column);
  const Bytes all(texts.raw_data() + texts.value_offset(0), texts.total_values_length());
  if (IsAscii(all) || texts.ValidateUTF8().ok()) return Status::OK();
  return Status::Invalid("its text is not UTF-8");
}

}  // namespace tenon
