#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "runtime/connectors/files/filesystem.h"
#include "runtime/connectors/files/s3/client.h"

namespace tenon::s3 {

/// Reads the version that `info` describes.
std::shared_ptr<arrow::io::RandomAccessFile> OpenObject(Object object, const FileInfo& info);

/// The object appears when the sink is closed.
std::unique_ptr<FileSink> Upload(Object object);

/// Writes a small object at once, and gives its version.
Result<std::string> Put(const Object& object, std::string_view bytes, const Expected& expected,
                        const std::string& origin = "");

/// The copy remembers its origin's name: see Head.
Status Copy(const FileInfo& from, const std::string& to, const Expected& expected);

/// Gives a file or nothing, and the name of any object that it was copied from.
Result<FileInfo> Head(const Object& object, std::string* origin = nullptr);

}  // namespace tenon::s3
