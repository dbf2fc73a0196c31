#include "runtime/connectors/files/columnar/snappy.h"

#include <algorithm>
#include <array>
#include <cstring>

namespace tenon {
namespace {

/// A short token is copied as this many bytes, whatever its length.
constexpr int64_t kStride = 16;

/// No token gives more bytes for each of its own.
constexpr int64_t kMostGrowth = 22;

/// What a token's first byte says.
struct Tag {
  /// Which bits of the next four bytes add to the offset, or hold a long literal's length.
  uint32_t mask;
  uint16_t offset;
  uint8_t length;

  /// The token's size, but for a long literal's bytes.
  uint8_t size;
};

constexpr std::array<Tag, 256> kTags = [] {
  std::array<Tag, 256> tags{};
  for (int byte = 0; byte < 256; ++byte) {
    const int high = byte >> 2;
    const int kind = byte & 3;
    const int extra = kind == 0 ? (high < 60 ? 0 : high - 59) : kind == 3 ? 4 : kind;
    const int length = kind == 1 ? 4 + (high & 7) : high + 1;
    tags[byte] = {.mask = static_cast<uint32_t>((uint64_t{1} << 8 * extra) - 1),
                  .offset = static_cast<uint16_t>(kind == 1 ? high >> 3 << 8 : 0),
                  .length = static_cast<uint8_t>(length),
                  .size = static_cast<uint8_t>(1 + (kind == 0 && extra == 0 ? length : extra))};
  }
  return tags;
}();

class Decoder {
 public:
  Decoder(Bytes tokens, std::span<uint8_t> out)
      : in_(tokens.data()),
        in_end_(in_ + tokens.size()),
        start_(out.data()),
        out_(start_),
        out_end_(start_ + out.size()) {}

  bool Run() {
    while (in_ < in_end_) {
      CopyShortTokens();
      if (!CopyAnyToken()) return false;
    }
    return out_ == out_end_;
  }

 private:
  /// Goes on while tokens are short and far from either end, with no branch on their kind.
  void CopyShortTokens() {
    const uint8_t* in = in_;
    uint8_t* out = out_;
    const uint8_t* const start = start_;
    const uint8_t* const in_end = in_end_;
    const uint8_t* const out_end = out_end_;
    while (in_end - in > kStride + 1 && out_end - out >= kStride) {
      const uint64_t byte = *in;
      const Tag tag = kTags[byte];
      uint32_t next = 0;
      std::memcpy(&next, in + 1, sizeof next);
      const bool copies = (byte & 3) != 0;
      const int64_t offset = tag.offset + (next & tag.mask);
      const int64_t length = tag.length;
      if (length > kStride || offset < length * copies || offset > out - start) break;
      const std::array<const uint8_t*, 2> sources = {in + 1, out - offset};
      std::memmove(out, sources[copies], kStride);
      out += length;
      in += tag.size;
    }
    in_ = in;
    out_ = out;
  }

  bool CopyAnyToken() {
    const Tag tag = kTags[*in_];
    const bool literal = (*in_ & 3) == 0;
    if (tag.size > in_end_ - in_) return false;
    uint32_t extra = 0;
    for (int i = tag.mask == 0 ? 0 : tag.size - 1; i > 0; --i) extra = extra << 8 | in_[i];
    const int64_t length = literal && tag.mask != 0 ? int64_t{extra} + 1 : tag.length;
    if (length > out_end_ - out_) return false;
    if (literal) {
      in_ += tag.mask == 0 ? 1 : tag.size;
      if (length > in_end_ - in_) return false;
      std::memcpy(out_, in_, length);
      in_ += length;
    } else {
      const int64_t offset = int64_t{tag.offset} + extra;
      if (offset == 0 || offset > out_ - start_) return false;
      // A copy that overlaps itself repeats, so each step can take twice as much.
      for (int64_t done = 0; done < length; done += offset + done) {
        std::memcpy(out_ + done, out_ - offset, std::min(offset + done, length - done));
      }
      in_ += tag.size;
    }
    out_ += length;
    return true;
  }

  const uint8_t* in_;
  const uint8_t* const in_end_;
  uint8_t* const start_;
  uint8_t* out_;
  uint8_t* const out_end_;
};

}  // namespace

Bytes DecodeSnappy(Bytes block, std::vector<uint8_t>& room) {
  auto fail = [] { ThrowCorrupt("a page's Snappy data is damaged"); };
  int64_t size = 0;
  for (int shift = 0, more = 0x80; more != 0; shift += 7) {
    if (block.empty() || shift > 28) fail();
    size |= int64_t{block.front() & 0x7F} << shift;
    more = block.front() & 0x80;
    block = block.subspan(1);
  }
  if (size > kMostGrowth * std::ssize(block)) fail();
  if (size > std::ssize(room)) room.resize(size);
  const std::span<uint8_t> bytes(room.data(), size);
  if (!Decoder(block, bytes).Run()) fail();
  return bytes;
}

}  // namespace tenon
