#pragma once

#include <random>
#include <string>

namespace tenon {

/// Gives hexadecimal digits that nobody could guess.
inline std::string RandomHex(int digits) {
  std::random_device random;
  std::string text;
  for (int i = 0; i < digits; ++i) text += "0123456789abcdef"[random() % 16];
  return text;
}

}  // namespace tenon
