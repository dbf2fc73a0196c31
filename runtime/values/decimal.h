#pragma once

#include <array>
#include <cstdint>
#include <optional>

namespace tenon {

/// Arithmetic on the unscaled values of decimals.

using Int128 = __int128_t;

constexpr int kMaxDecimalDigits = 38;

inline constexpr std::array<Int128, kMaxDecimalDigits + 1> kPowersOfTen = [] {
  std::array<Int128, kMaxDecimalDigits + 1> powers{1};
  for (size_t i = 1; i < powers.size(); ++i) powers[i] = powers[i - 1] * 10;
  return powers;
}();

constexpr bool FitsDigits(Int128 value, int digits) {
  return value < kPowersOfTen[digits] && value > -kPowersOfTen[digits];
}

/// Divides, rounding half away from zero. Requires a positive divisor.
template <class T>
constexpr T RoundedDivide(T value, T divisor) {
  const T rest = value % divisor;
  const T size = rest < 0 ? -rest : rest;
  if (size < divisor - size) return value / divisor;
  return value / divisor + (value < 0 ? -1 : 1);
}

/// Gives value * 10^shift, rounded half away from zero, or nothing if that has too many digits.
constexpr std::optional<Int128> ShiftDecimal(Int128 value, int shift, int digits) {
  if (value == 0 || shift < -kMaxDecimalDigits) return 0;
  if (shift >= 0) {
    if (shift > digits || !FitsDigits(value, digits - shift)) return std::nullopt;
    return value * kPowersOfTen[shift];
  }
  // A division of 128 bits takes many times as long.
  const auto small = static_cast<int64_t>(value);
  value = small == value && shift >= -18
              ? RoundedDivide(small, static_cast<int64_t>(kPowersOfTen[-shift]))
              : RoundedDivide(value, kPowersOfTen[-shift]);
  if (!FitsDigits(value, digits)) return std::nullopt;
  return value;
}

/// Gives the nearest double.
double DecimalToDouble(Int128 value, int scale);

}  // namespace tenon
