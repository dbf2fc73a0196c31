#pragma once

#include <string>
#include <string_view>

#include "runtime/base/status.h"

namespace tenon {

/// For the Accept-Encoding header.
constexpr const char* kContentCodings = "gzip, zstd";

/// Undoes what a Content-Encoding header lists. libcurl would too, but takes a cut body for whole.
///
/// Fails with IOError if the body is cut short or damaged, with CapacityError if it grows past
/// `most_bytes`, and with NotImplemented for a coding that it does not know.
Status DecodeContent(std::string_view codings, size_t most_bytes, std::string& body);

}  // namespace tenon
