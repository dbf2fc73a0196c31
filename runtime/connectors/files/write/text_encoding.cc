#include <arrow/buffer.h>
#include <arrow/type.h>
#include <arrow/util/compression.h>

#include <algorithm>
#include <cstring>
#include <span>
#include <vector>

#include "runtime/base/names.h"
#include "runtime/connectors/files/write/cells.h"
#include "runtime/connectors/files/write/encoding.h"

namespace tenon {
namespace {

using BufferPtr = std::shared_ptr<arrow::Buffer>;
using Kind = OutputFormat::Kind;

/// Short texts are copied as this many bytes, which takes one instruction and no call.
constexpr int64_t kStride = Cells::kStride;

/// A text file is `opening`, then its rows with `between` between them, then `closing`.
struct Layout {
  Spelling spelling;
  std::string opening;
  std::string between;
  std::string closing;
  std::string row_start;

  /// What follows each column's cell.
  std::vector<std::string> after;
  arrow::Compression::type compression = arrow::Compression::UNCOMPRESSED;
};

Layout DelimitedLayout(const std::vector<std::string>& names, const Spelling& spelling) {
  Layout layout{spelling};
  for (const std::string& name : names) {
    layout.after.emplace_back(1, &name == &names.back() ? '\n' : spelling.delimiter);
    spelling.AppendText(name, layout.opening);
    layout.opening += layout.after.back();
  }
  return layout;
}

Layout JsonLayout(const std::vector<std::string>& names, bool array) {
  Layout layout{{.syntax = Spelling::Syntax::kJson}};
  layout.row_start = array ? "\n{" : "{";
  for (const std::string& name : names) {
    std::string& before = layout.after.empty() ? layout.row_start : layout.after.back() += ',';
    layout.spelling.AppendText(name, before);
    before += ':';
    layout.after.emplace_back();
  }
  (layout.after.empty() ? layout.row_start : layout.after.back()) += array ? "}" : "}\n";
  if (array) {
    layout.opening = "[";
    layout.between = ",";
    layout.closing = "\n]\n";
  }
  return layout;
}

/// Gives a whole gzip member or zstd frame. Readers take a series of those as one stream.
Result<BufferPtr> Compress(arrow::util::Codec& codec, std::string_view text) {
  const auto* bytes = reinterpret_cast<const uint8_t*>(text.data());
  const int64_t room = codec.MaxCompressedLen(std::ssize(text), bytes);
  ARROW_ASSIGN_OR_RAISE(auto packed, arrow::AllocateResizableBuffer(room));
  ARROW_ASSIGN_OR_RAISE(const int64_t size,
                        codec.Compress(std::ssize(text), bytes, room, packed->mutable_data()));
  ARROW_RETURN_NOT_OK(packed->Resize(size));
  return packed;
}

/// Requires that kStride bytes can be read and written.
char* CopyShort(const char* text, int64_t size, char* out) {
  if (size <= kStride) [[likely]] {
    std::memcpy(out, text, kStride);
  } else {
    std::memcpy(out, text, size);
  }
  return out + size;
}

/// Text that recurs in every row.
class Glue {
 public:
  explicit Glue(const std::string& text)
      : padded_(text + std::string(kStride, '\0')), size_(std::ssize(text)) {}

  int64_t size() const { return size_; }
  char* CopyTo(char* out) const { return CopyShort(padded_.data(), size_, out); }

 private:
  std::string padded_;
  int64_t size_;
};

class TextEncoder final : public Encoder {
 public:
  TextEncoder(const Layout& layout, std::unique_ptr<arrow::util::Codec> codec)
      : layout_(layout),
        codec_(std::move(codec)),
        first_start_(layout.row_start),
        later_start_(layout.between + layout.row_start),
        cells_(layout.after.size()),
        glue_bytes_(later_start_.size()) {
    for (const std::string& after : layout.after) {
      slots_.push_back({{}, after.front(), Glue(after)});
      plain_ &= after.size() == 1;
      glue_bytes_ += std::ssize(after);
    }
  }

  Status Write(const Batch& batch, const PieceSink& sink) override {
    const int64_t bytes = batch.Bytes() + batch.rows * glue_bytes_;
    const int64_t pieces = bytes / kBatchBytes + 1;
    const int64_t step = (batch.rows + pieces - 1) / pieces;
    for (int64_t row = 0; row < batch.rows; row += step) {
      const Batch part = pieces == 1 ? batch : batch.Slice(row, std::min(step, batch.rows - row));
      ARROW_ASSIGN_OR_RAISE(BufferPtr piece, Spell(part));
      if (codec_) {
        ARROW_ASSIGN_OR_RAISE(piece, Compress(*codec_, std::string_view(*piece)));
      }
      ARROW_RETURN_NOT_OK(sink(std::move(piece), ""));
    }
    return Status::OK();
  }

 private:
  struct Slot {
    Cells::View cells;
    char separator;
    Glue after;
  };

  /// Formats column by column, where each loop does one thing, then interleaves the cells.
  Result<BufferPtr> Spell(const Batch& batch) {
    int64_t size = batch.rows * glue_bytes_ - std::ssize(layout_.between);
    for (size_t i = 0; i < slots_.size(); ++i) {
      ARROW_ASSIGN_OR_RAISE(slots_[i].cells, cells_[i].Spell(batch.columns[i], layout_.spelling));
      size += slots_[i].cells.offsets[batch.rows] - slots_[i].cells.offsets[0];
    }
    ARROW_ASSIGN_OR_RAISE(auto text, arrow::AllocateResizableBuffer(size + kStride));
    char* out = text->mutable_data_as<char>();
    plain_ ? Interleave<true>(batch.rows, out) : Interleave<false>(batch.rows, out);
    ARROW_RETURN_NOT_OK(text->Resize(size, /*shrink_to_fit=*/false));
    return text;
  }

  template <bool kPlain>
  void Interleave(int64_t rows, char* out) const {
    const std::span slots = slots_;
    for (int64_t row = 0; row < rows; ++row) {
      if constexpr (!kPlain) out = (row == 0 ? first_start_ : later_start_).CopyTo(out);
      for (const Slot& slot : slots) {
        const int32_t start = slot.cells.offsets[row];
        out = CopyShort(slot.cells.text + start, slot.cells.offsets[row + 1] - start, out);
        if constexpr (kPlain) {
          *out++ = slot.separator;
        } else {
          out = slot.after.CopyTo(out);
        }
      }
    }
  }

  const Layout& layout_;
  std::unique_ptr<arrow::util::Codec> codec_;
  Glue first_start_;
  Glue later_start_;
  std::vector<Cells> cells_;
  std::vector<Slot> slots_;
  int64_t glue_bytes_;

  /// Whether a row is just its cells, each with one character after it.
  bool plain_ = glue_bytes_ == 0;
};

class TextAssembler final : public Assembler {
 public:
  TextAssembler(const Layout& layout, FileSink& file) : layout_(layout), file_(file) {}

  Status Begin() override {
    ARROW_ASSIGN_OR_RAISE(codec_, MakeCodec(layout_.compression));
    // Even if it is empty: a compressed file needs at least one member.
    return Append(layout_.opening);
  }

  Status Add(std::string_view bytes, std::string_view /*note*/) override {
    if (has_rows_ && !layout_.between.empty()) ARROW_RETURN_NOT_OK(Append(layout_.between));
    has_rows_ = true;
    return file_.Append(bytes);
  }

  Status End() override { return layout_.closing.empty() ? Status::OK() : Append(layout_.closing); }

 private:
  Status Append(std::string_view text) {
    if (!codec_) return file_.Append(text);
    ARROW_ASSIGN_OR_RAISE(const BufferPtr packed, Compress(*codec_, text));
    return file_.Append(std::string_view(*packed));
  }

  const Layout& layout_;
  FileSink& file_;
  std::unique_ptr<arrow::util::Codec> codec_;
  bool has_rows_ = false;
};

class TextEncoding final : public Encoding {
 public:
  explicit TextEncoding(Layout layout) : layout_(std::move(layout)) {}

  Result<std::unique_ptr<Encoder>> MakeEncoder(Context& /*context*/) const override {
    ARROW_ASSIGN_OR_RAISE(auto codec, MakeCodec(layout_.compression));
    return std::make_unique<TextEncoder>(layout_, std::move(codec));
  }

  std::unique_ptr<Assembler> MakeAssembler(FileSink& file) const override {
    return std::make_unique<TextAssembler>(layout_, file);
  }

 private:
  Layout layout_;
};

}  // namespace

Result<EncodingPtr> MakeTextEncoding(const OutputFormat& format, const arrow::Schema& columns) {
  const std::vector<std::string> names = columns.field_names();
  Layout layout;
  if (format.kind == Kind::kJson || format.kind == Kind::kJsonLines) {
    layout = JsonLayout(names, format.kind == Kind::kJson);
  } else if (format.kind == Kind::kText) {
    if (names.size() != 1) {
      return Status::Invalid("the text format takes one column, and the input has ", names.size(),
                             " (", QuoteAll(names), "); select one, or set 'format: csv'");
    }
    layout.spelling = {.syntax = Spelling::Syntax::kBare, .excel_safe = format.excel_safe};
    layout.after = {"\n"};
  } else {
    layout = DelimitedLayout(names, {.delimiter = format.kind == Kind::kTsv ? '\t' : ',',
                                     .excel_safe = format.excel_safe});
  }
  layout.compression = format.compression;
  return std::make_unique<TextEncoding>(std::move(layout));
}

}  // namespace tenon
