#pragma once

#include <string>
#include <vector>

#include "runtime/connectors/files/write/encoding.h"
#include "tenon/v1/scans.pb.h"

namespace tenon {

/// Reads the header of the file that a write_file appends to. It has no names if there is no file,
/// or if rows go by their places.
Result<v1::AppendedFile> ReadHeader(const FileSystem& files, const v1::WriteFile& options);

/// Gives, for each of the header's columns, its place in the input. Fails if they differ.
Result<std::vector<int>> LineUpWithHeader(const v1::AppendedFile& file,
                                          const std::vector<std::string>& input,
                                          const std::string& path);

/// Gives an encoding that takes its columns from these places.
EncodingPtr WithColumnsFrom(std::vector<int> places, EncodingPtr encoding);

}  // namespace tenon
