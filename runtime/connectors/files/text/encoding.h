#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "runtime/connectors/files/text/records.h"

namespace tenon {

/// Encodings go by the names that iconv knows; UTF-8 by the empty name.

constexpr std::string_view kUtf8Mark = "\xEF\xBB\xBF";

/// What text that is not Unicode is taken for.
constexpr std::string_view kLegacyEncoding = "Windows-1252";

/// Gives the encoding that an option names, for a file that starts with `head`.
Result<std::string> NamedEncoding(std::string_view name, std::string_view head);

/// Tells UTF-8, UTF-16 and UTF-32 by a file's first bytes, if they show it.
std::optional<std::string> MarkedEncoding(std::string_view head);

/// Tells UTF-8, perhaps damaged, from kLegacyEncoding, by the first stretch that is not ASCII.
/// Gives nothing if there is none in about the first `limit` bytes.
Result<std::optional<std::string>> GuessEncoding(const ByteSource& source, int64_t limit);

/// Gives the source as UTF-8. What is invalid in `encoding` comes as a byte that is invalid in
/// UTF-8, so that it is reported with its line.
Result<ByteSource> Decode(ByteSource source, const std::string& encoding);

}  // namespace tenon
