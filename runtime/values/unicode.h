#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace tenon {

/// These take UTF-8, and pass any other bytes on as they are.

/// Character by character, so that the number of characters stays.
void AppendLower(std::string& out, std::string_view text);
void AppendUpper(std::string& out, std::string_view text);

/// Unicode's normal forms NFC and NFD, in which an accented letter is one character or several.
void AppendComposed(std::string& out, std::string_view text);
void AppendDecomposed(std::string& out, std::string_view text);

/// Gives false for a number that is no character's.
bool AppendCharacter(std::string& out, int64_t code_point);

}  // namespace tenon
