#pragma once

#include <string>
#include <string_view>

namespace tenon {

/// Puts ' wherever a spreadsheet could take the rest of a text for a formula: at its start, and
/// after each line break and separator, since the spreadsheet may cut the file at others than it
/// was written with. A text that is one number stays as it is.
///
/// `delimiter` is the file's own. If the text is `quoted` where it holds that, no cell starts
/// there. The result is `text`, or lies in `room`.
std::string_view DefuseFormulas(std::string_view text, std::string_view delimiter, bool quoted,
                                std::string& room);

}  // namespace tenon
