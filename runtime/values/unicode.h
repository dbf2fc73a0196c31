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

/// Unicode's case folding, in which ß is ss.
void AppendFolded(std::string& out, std::string_view text);

/// Drops the accents of letters, and spells such letters as ø and æ in ASCII.
void AppendUnaccented(std::string& out, std::string_view text);

/// Takes the first character off a text that has one. A byte that is not UTF-8 stands for itself.
char32_t TakeCharacter(std::string_view& text);
std::u32string CharactersOf(std::string_view text);

bool IsSpace(char32_t character);
bool IsLetterOrDigit(char32_t character);

/// Gives false for a number that is no character's.
bool AppendCharacter(std::string& out, int64_t code_point);

}  // namespace tenon
