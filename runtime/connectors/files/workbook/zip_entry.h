#pragma once

#include <string_view>

#include "runtime/connectors/files/table_format.h"
#include "runtime/connectors/files/text/records.h"

namespace tenon {

/// Gives the content of a zip archive's entry, whose name may be in any case; an empty function if
/// there is none. Its last read fails if the content does not match its checksum.
Result<ByteSource> OpenZipEntry(const OpenFile& archive, std::string_view name);

}  // namespace tenon
