#pragma once

#include <string_view>

#include "runtime/base/access.h"

namespace tenon {

/// Has a closed file's bytes, or a folder's names, outlast a power cut. Those on S3 do already.
Status MakeDurable(const Access& access, std::string_view path);

/// For a path that is absolute, and allowed.
Status MakeDurable(const std::string& path);

/// Starts to send what a file has so far to its disk, so that MakeDurable will wait less.
void StartDurable(const Access& access, std::string_view path);

}  // namespace tenon
