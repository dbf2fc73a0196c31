#include <arrow/type.h>
#include <arrow/util/base64.h>
#include <openssl/evp.h>
#include <re2/re2.h>
#include <utf8proc.h>
#include <zlib.h>

#include <algorithm>

#include "runtime/base/names.h"
#include "runtime/base/text.h"
#include "runtime/base/utf8.h"
#include "runtime/expression/functions.h"
#include "runtime/expression/typing.h"
#include "runtime/values/format.h"

// Checksums, and the ways between text and bytes. Text stands for its bytes in UTF-8.

namespace tenon::expression {
namespace {

using Text = std::string_view;

Result<TermPtr> RequireBytes(const TermPtr& term) {
  return Require(term, KindOf(term) == Kind::kBinary ? arrow::binary() : arrow::utf8());
}

Result<TermPtr> BindDigest(Terms& operands) {
  static const std::string names[] = {"md5", "sha1", "sha256", "sha384", "sha512"};
  ARROW_ASSIGN_OR_RAISE(const TermPtr bytes, RequireBytes(operands[0]));
  ARROW_ASSIGN_OR_RAISE(const std::string name, ConstantText(operands[1]));
  const int found = FindName(names, name);
  if (found < 0) {
    return Status::Invalid("unknown digest ", Quote(name), "; use one of ", QuoteAll(names));
  }
  const std::shared_ptr<EVP_MD> method(EVP_MD_fetch(nullptr, names[found].c_str(), nullptr),
                                       EVP_MD_free);
  if (!method) return Status::Invalid("this machine's OpenSSL forbids ", name, "; use another");
  return MapToText<Text>(arrow::binary(), {bytes}, [method](std::string& out, Text text) {
    unsigned char digest[EVP_MAX_MD_SIZE];
    unsigned size = 0;
    EVP_Digest(text.data(), text.size(), digest, &size, method.get(), nullptr);
    out.append(reinterpret_cast<const char*>(digest), size);
  });
}

template <auto kUpdate, int kStart>
Result<TermPtr> BindChecksum(Terms& operands) {
  ARROW_ASSIGN_OR_RAISE(const TermPtr bytes, RequireBytes(operands[0]));
  return Map<int64_t, Text>(arrow::int64(), {bytes}, [](Text text) {
    return static_cast<int64_t>(
        kUpdate(kStart, reinterpret_cast<const Bytef*>(text.data()), text.size()));
  });
}

constexpr std::pair<char, Text> kEntities[] = {
    {'&', "&amp;"}, {'<', "&lt;"}, {'>', "&gt;"}, {'"', "&quot;"}, {'\'', "&apos;"}};

/// The result is ASCII.
void EscapeXml(std::string& out, Text text) {
  while (!text.empty()) {
    utf8proc_int32_t point = 0;
    const auto size = utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(text.data()),
                                       std::ssize(text), &point);
    const auto* entity = std::ranges::find(kEntities, text[0], &std::pair<char, Text>::first);
    if (size > 1) {
      out.append("&#").append(std::to_string(point)).append(";");
    } else {
      out += entity != std::end(kEntities) ? entity->second : text.substr(0, 1);
    }
    text.remove_prefix(size > 1 ? size : 1);
  }
}

/// What is no reference to a character stays as it is.
void UnescapeXml(std::string& out, Text text) {
  static const RE2 numbered("&#(?:([0-9]{1,7})|[xX]([0-9a-fA-F]{1,6}));");
  while (!text.empty()) {
    const auto* entity = std::ranges::find_if(
        kEntities, [&](const auto& each) { return text.starts_with(each.second); });
    absl::string_view rest = text;
    std::string decimal;
    std::string hex;
    const bool matches = text[0] == '&' && RE2::Consume(&rest, numbered, &decimal, &hex);
    const int point = matches ? std::stoi(decimal + hex, nullptr, hex.empty() ? 10 : 16) : -1;
    if (utf8proc_codepoint_valid(point) && point >= 0) {
      utf8proc_uint8_t bytes[4];
      out.append(reinterpret_cast<const char*>(bytes), utf8proc_encode_char(point, bytes));
      text = rest;
    } else {
      out += entity != std::end(kEntities) ? entity->first : text[0];
      text.remove_prefix(entity != std::end(kEntities) ? entity->second.size() : 1);
    }
  }
}

Result<TermPtr> BindEncode(Terms& operands) {
  ARROW_ASSIGN_OR_RAISE(const TermPtr bytes, RequireBytes(operands[0]));
  ARROW_ASSIGN_OR_RAISE(const std::string form, ConstantText(operands[1]));
  if (form == "hex") {
    return MapToText<Text>(arrow::utf8(), {bytes}, [](std::string& out, Text text) {
      constexpr Text kHex = "0123456789abcdef";
      for (const unsigned char byte : text) out += {kHex[byte >> 4], kHex[byte & 15]};
    });
  }
  if (form == "decimal") {
    return MapToText<Text>(arrow::utf8(), {bytes}, [](std::string& out, Text text) {
      for (size_t i = 0; i < text.size(); ++i) {
        out.append(i > 0 ? "-" : "").append(std::to_string(static_cast<unsigned char>(text[i])));
      }
    });
  }
  if (form == "base64") {
    return MapToText<Text>(arrow::utf8(), {bytes}, [](std::string& out, Text text) {
      out += arrow::util::base64_encode(text);
    });
  }
  if (form == "xml") {
    ARROW_RETURN_NOT_OK(RequireText(operands));
    return MapToText<Text>(arrow::utf8(), {operands[0]}, EscapeXml);
  }
  return Status::Invalid("unknown form ", Quote(form), "; use 'hex', 'base64', 'decimal' or 'xml'");
}

/// Reads digits of so many bits each. Nothing if one is wrong, or if one is left over.
std::optional<std::string> FromDigits(Text text, Text digits, int width) {
  std::string bytes;
  uint32_t held = 0;
  int bits = 0;
  for (const char digit : text) {
    const size_t value = digits.find(digit);
    if (value == Text::npos) return std::nullopt;
    held = held << width | value;
    bits += width;
    if (bits < 8) continue;
    bits -= 8;
    bytes += static_cast<char>(held >> bits);
  }
  if (bits >= width) return std::nullopt;
  return bytes;
}

Result<TermPtr> BindDecode(Terms& operands) {
  ARROW_RETURN_NOT_OK(RequireText(operands));
  ARROW_ASSIGN_OR_RAISE(const std::string form, ConstantText(operands[1]));
  if (form == "xml") return MapToText<Text>(arrow::binary(), {operands[0]}, UnescapeXml);
  if (form != "hex" && form != "base64") {
    return Status::Invalid("unknown form ", Quote(form), "; use 'hex', 'base64' or 'xml'");
  }
  const auto kernel = [hex = form == "hex"](const Arguments& arguments) {
    constexpr Text kBase64 = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    const Values<Text> texts(*arguments.columns[0]);
    Validity validity = arguments.validity();
    std::vector<std::optional<std::string>> bytes(validity.rows());
    for (int64_t row = 0; row < validity.rows(); ++row) {
      const Text text = texts[row];
      bytes[row] = hex ? FromDigits(LowerAscii(text), "0123456789abcdef", 4)
                       : FromDigits(text.substr(0, text.find_last_not_of('=') + 1), kBase64, 6);
      if (!bytes[row]) validity.SetNull(row);
    }
    return MakeTextColumn(arrow::binary(), std::move(validity),
                          [&](int64_t row, std::string& out) { out += bytes[row].value_or(""); });
  };
  return Call(arrow::binary(), {operands[0]}, kernel, [form](const std::vector<Column>& values) {
    return DescribeValue(*values[0], 0) + " is not " + form;
  });
}

Result<TermPtr> BindToUtf8(Terms& operands) {
  ARROW_RETURN_NOT_OK(RequireText(operands));
  return Call(arrow::binary(), operands, [](const Arguments& arguments) -> Result<Column> {
    return Retype(*arguments.columns[0], arrow::binary());
  });
}

Result<TermPtr> BindFromUtf8(Terms& operands) {
  ARROW_ASSIGN_OR_RAISE(const TermPtr bytes, Require(operands[0], arrow::binary()));
  const auto kernel = [](const Arguments& arguments) {
    const Values<Text> values(*arguments.columns[0]);
    Validity validity = arguments.validity();
    for (int64_t row = 0; row < validity.rows(); ++row) {
      if (!IsUtf8(values[row])) validity.SetNull(row);
    }
    return MakeTextColumn(arrow::utf8(), std::move(validity),
                          [&](int64_t row, std::string& out) { out += values[row]; });
  };
  return Call(arrow::utf8(), {bytes}, kernel, [](const std::vector<Column>& values) {
    return DescribeValue(*values[0], 0) + " is not text in UTF-8";
  });
}

constexpr Function kFunctions[] = {
    {"digest", 2, 2, BindDigest},
    {"crc32", 1, 1, BindChecksum<crc32_z, 0>},
    {"adler32", 1, 1, BindChecksum<adler32_z, 1>},
    {"encode", 2, 2, BindEncode},
    {"decode", 2, 2, BindDecode},
    {"to_utf8", 1, 1, BindToUtf8},
    {"from_utf8", 1, 1, BindFromUtf8},
};

}  // namespace

Family ByteFamily() { return {{}, kFunctions}; }

}  // namespace tenon::expression
