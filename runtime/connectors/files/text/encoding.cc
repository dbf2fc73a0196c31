#include "runtime/connectors/files/text/encoding.h"

#include <iconv.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <utility>

#include "runtime/base/names.h"
#include "runtime/values/text.h"

namespace tenon {
namespace {

using namespace std::string_view_literals;

class Decoder {
 public:
  Decoder(ByteSource source, const std::string& encoding)
      : source_(std::move(source)),
        converter_(iconv_open("UTF-8", encoding.c_str())),
        unit_(encoding.starts_with("UTF-16")   ? 2
              : encoding.starts_with("UTF-32") ? 4
                                               : 1) {}
  Decoder(const Decoder&) = delete;
  Decoder& operator=(const Decoder&) = delete;
  ~Decoder() {
    if (known()) iconv_close(converter_);
  }

  bool known() const { return reinterpret_cast<intptr_t>(converter_) != -1; }

  Result<size_t> Read(char* out, size_t size) {
    while (ready_.empty() && !ended_) ARROW_RETURN_NOT_OK(DecodeMore());
    size = ready_.copy(out, size);
    ready_.remove_prefix(size);
    return size;
  }

 private:
  Status DecodeMore() {
    constexpr size_t kChunk = 64 << 10;
    constexpr size_t kMostGrowth = 12;  // Some encodings make several characters of one byte.
    const size_t kept = raw_.size();
    raw_.resize(kept + kChunk);
    ARROW_ASSIGN_OR_RAISE(const size_t count, ReadFully(source_, raw_.data() + kept, kChunk));
    raw_.resize(kept + count);
    ended_ = count < kChunk;
    decoded_.resize((raw_.size() + 1) * kMostGrowth);
    char* in = raw_.data();
    size_t left = raw_.size();
    char* out = decoded_.data();
    size_t room = decoded_.size();
    while (left > 0 && iconv(converter_, &in, &left, &out, &room) == static_cast<size_t>(-1)) {
      if (errno == EINVAL && !ended_) break;  // The chunk ends inside a character.
      const size_t skipped = std::min(left, unit_);
      in += skipped;
      left -= skipped;
      *out++ = '\xFF';
      --room;
    }
    if (ended_) iconv(converter_, nullptr, nullptr, &out, &room);
    raw_.erase(0, raw_.size() - left);
    ready_ = {decoded_.data(), out};
    return Status::OK();
  }

  ByteSource source_;
  iconv_t converter_;
  size_t unit_;
  std::string raw_;
  std::string decoded_;
  std::string_view ready_;
  bool ended_ = false;
};

}  // namespace

Result<std::string> NamedEncoding(std::string_view name, std::string_view head) {
  std::string key = LowerAscii(name);
  std::erase_if(key, [](char c) { return c == '-' || c == '_'; });
  if (key == "utf8" || key == "utf8sig" || key == "utf8bom") return "";
  if (key == "utf16le" || key == "utf16be") return key == "utf16le" ? "UTF-16LE" : "UTF-16BE";
  if (key == "utf16") return MarkedEncoding(head) == "UTF-16BE" ? "UTF-16BE" : "UTF-16LE";
  if (key == "utf32") return MarkedEncoding(head) == "UTF-32BE" ? "UTF-32BE" : "UTF-32LE";
  // A slash would pass iconv an order such as //IGNORE.
  for (const std::string& spelling : {std::string(name), key}) {
    if (spelling.empty() || spelling.find('/') != std::string::npos) break;
    if (Decoder({}, spelling).known()) return spelling;
  }
  return Status::Invalid("unknown 'encoding' ", Quote(name),
                         "; use a name such as utf-8, utf-16, windows-1252 or iso-8859-15");
}

std::optional<std::string> MarkedEncoding(std::string_view head) {
  if (head.starts_with(kUtf8Mark)) return "";
  if (head.starts_with("\xFF\xFE\0\0"sv)) return "UTF-32LE";
  if (head.starts_with("\0\0\xFE\xFF"sv)) return "UTF-32BE";
  if (head.starts_with("\xFF\xFE")) return "UTF-16LE";
  if (head.starts_with("\xFE\xFF")) return "UTF-16BE";
  // With no mark, ASCII in UTF-16 has a zero in every other byte.
  head = head.substr(0, 1024);
  size_t zeros[2] = {0, 0};
  for (size_t i = 0; i < head.size(); ++i) zeros[i % 2] += static_cast<size_t>(head[i] == 0);
  if (zeros[1] > head.size() / 8 && zeros[0] <= zeros[1] / 8) return "UTF-16LE";
  if (zeros[0] > head.size() / 8 && zeros[1] <= zeros[0] / 8) return "UTF-16BE";
  return std::nullopt;
}

Result<std::optional<std::string>> GuessEncoding(const ByteSource& source, int64_t limit) {
  constexpr size_t kSample = 64 << 10;
  constexpr size_t kLongestCharacter = 4;
  std::string sample(kSample + kLongestCharacter, '\0');
  std::string_view text;
  for (; text.empty() && limit > 0; limit -= kSample) {
    ARROW_ASSIGN_OR_RAISE(const size_t size, ReadFully(source, sample.data(), kSample));
    if (size == 0) break;
    if (std::all_of(sample.data(), sample.data() + size, [](char c) { return (c & 0x80) == 0; }))
      continue;
    ARROW_ASSIGN_OR_RAISE(const size_t more,
                          ReadFully(source, sample.data() + size, kLongestCharacter));
    text = {sample.data(), size + more};
  }
  size_t valid = 0;
  size_t invalid = 0;
  // The sample's last bytes are there to complete a character that starts before them.
  for (size_t i = 0; i < std::min(text.size(), kSample); ++i) {
    const size_t size = std::countl_one(static_cast<unsigned char>(text[i]));
    if (size == 0) continue;
    if (IsUtf8(text.substr(i, size))) {
      ++valid;
      i += size - 1;
    } else {
      ++invalid;
    }
  }
  if (valid + invalid == 0) return std::optional<std::string>();
  return std::optional<std::string>(valid >= invalid ? "" : kLegacyEncoding);
}

Result<ByteSource> Decode(ByteSource source, const std::string& encoding) {
  if (encoding.empty()) return source;
  auto decoder = std::make_shared<Decoder>(std::move(source), encoding);
  if (!decoder->known()) return Status::Invalid("this worker cannot decode ", Quote(encoding));
  return ByteSource([decoder](char* out, size_t size) { return decoder->Read(out, size); });
}

}  // namespace tenon
