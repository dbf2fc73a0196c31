#pragma once

#include <string_view>
#include <vector>

#include "runtime/connectors/files/filesystem.h"

namespace tenon {

/// Gives the files that a path names, in name order: itself, those under a folder, or those that
/// match a glob (`*`, `?`, `[a-z]`, and `**` for any folders). A name that exists is never a glob.
/// Folders and globs pass over hidden files and markers such as _SUCCESS. A file that
/// links reach twice is given once. It is an error if nothing matches, or if what does is not
/// whole.
///
/// Each file's path is spelt as `pattern` spells it, so a relative one stays relative.
Result<std::vector<FileInfo>> MatchFiles(const FileSystem& files, std::string_view pattern);

}  // namespace tenon
