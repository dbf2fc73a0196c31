#include "runtime/connectors/http/content_coding.h"

#include <arrow/buffer.h>
#include <arrow/io/compressed.h>
#include <arrow/io/memory.h>
#include <arrow/util/compression.h>
#include <arrow/util/string.h>

#include <ranges>
#include <utility>

#include "runtime/base/names.h"
#include "runtime/base/text.h"

namespace tenon {
namespace {

constexpr int64_t kStepBytes = 256 << 10;

Result<std::string> Decompress(arrow::Compression::type type, std::string packed,
                               size_t most_bytes) {
  ARROW_ASSIGN_OR_RAISE(const auto codec, arrow::util::Codec::Create(type));
  const auto bytes =
      std::make_shared<arrow::io::BufferReader>(arrow::Buffer::FromString(std::move(packed)));
  ARROW_ASSIGN_OR_RAISE(const auto stream,
                        arrow::io::CompressedInputStream::Make(codec.get(), bytes));
  std::string plain;
  while (plain.size() <= most_bytes) {
    ARROW_ASSIGN_OR_RAISE(const auto step, stream->Read(kStepBytes));
    if (step->size() == 0) return plain;
    plain += std::string_view(*step);
  }
  return Status::CapacityError("the body is too large");
}

}  // namespace

Status DecodeContent(std::string_view codings, size_t most_bytes, std::string& body) {
  for (const std::string_view listed :
       arrow::internal::SplitString(codings, ',') | std::views::reverse) {
    const std::string coding = LowerAscii(TrimBlanks(listed));
    if (body.empty() || coding.empty() || coding == "identity" || coding == "none") continue;
    // Arrow's gzip reader also takes zlib's form, which HTTP calls deflate.
    const bool zlib = coding == "gzip" || coding == "x-gzip" || coding == "deflate";
    if (!zlib && coding != "zstd") {
      return Status::NotImplemented("the body has the Content-Encoding ", Quote(coding),
                                    ", and only ", kContentCodings, " and deflate are read");
    }
    Result<std::string> plain =
        Decompress(zlib ? arrow::Compression::GZIP : arrow::Compression::ZSTD,
                   std::exchange(body, {}), most_bytes);
    if (plain.status().IsIOError()) {
      return Status::IOError("the ", coding, " body is cut short or damaged");
    }
    ARROW_ASSIGN_OR_RAISE(body, std::move(plain));
  }
  return Status::OK();
}

}  // namespace tenon
