#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <string_view>

#include "runtime/values/decimal.h"

namespace tenon {

/// The number unscaled / 10^scale.
struct Scaled {
  Int128 unscaled = 0;
  int scale = 0;
};

/// Exact if the result has at most `digits` digits, and else rounded. Requires at most 37.
Scaled AddScaled(Scaled a, Scaled b, int digits);

/// A decimal number that keeps its own places, as PostgreSQL's numeric does: 19.90 equals 19.9, but
/// is written as 19.90. One that was read with an exponent is written with it. It has a double's
/// range, with NaN and the infinities, and kDigits digits, past which arithmetic rounds.
class Numeric {
 public:
  static constexpr int kDigits = 31;

  constexpr Numeric() = default;
  /// Requires that it fits.
  constexpr Numeric(Int128 unscaled, int scale) : bits_(unscaled << 24 | (scale & 0xFFF)) {}

  /// Rounds if need be. Gives nothing if it is out of range.
  static std::optional<Numeric> Of(Scaled value);
  /// A whole double exactly, and any other by the digits that it shows.
  static Numeric Of(double value);
  /// Takes what ParseDouble does. Sets `exact` to whether Format gives all its digits back.
  static std::optional<Numeric> Parse(std::string_view text, bool* exact = nullptr);

  /// The next two mean nothing unless this holds.
  bool finite() const { return scale() != kNotFinite; }
  Int128 unscaled() const { return bits_ >> 24; }
  int scale() const { return static_cast<int16_t>(bits_ << 4) >> 4; }
  Scaled scaled() const { return {unscaled(), scale()}; }
  bool has_exponent() const { return (spelling() & kExponentWidth) != 0; }
  /// Two are spelt alike if these are equal.
  Int128 bits() const { return bits_; }

  /// Orders as the values do, with NaN last. Equal values have equal ranks.
  Int128 Rank() const;

  double ToDouble() const;
  /// Whether its nearest double gives back all of its digits.
  bool FitsDouble() const { return FitsDigits(unscaled(), 15) || LongFitsDouble(); }

  /// Needs kMaxFormatted bytes, and gives its end.
  char* Format(char* out) const;

  friend bool operator==(Numeric a, Numeric b) { return a.bits_ == b.bits_ || (a <=> b) == 0; }
  friend std::weak_ordering operator<=>(Numeric a, Numeric b) {
    if (a.scale() == b.scale() && a.finite()) return a.unscaled() <=> b.unscaled();
    return a.Rank() <=> b.Rank();
  }

 private:
  /// The scale of NaN, whose unscaled value is 0, and of the infinities, whose are 1 and -1.
  static constexpr int kNotFinite = -2048;

  enum Spelling : uint32_t {
    kExponentWidth = 3,
    kCapital = 4,
    kPlus = 8,
    kNegativeZero = 16,
    /// Times the places of the part before an exponent.
    kPlace = 32,
  };

  uint32_t spelling() const { return static_cast<uint32_t>(bits_) >> 12 & 0xFFF; }
  bool LongFitsDouble() const;

  /// From the top: the unscaled value, 12 bits of spelling, and 12 of scale.
  Int128 bits_ = 0;
};

/// These require finite operands, and give nothing for a result that is out of range.
std::optional<Numeric> Add(Numeric a, Numeric b);
std::optional<Numeric> Multiply(Numeric a, Numeric b);
/// Also nothing for a divisor of zero.
std::optional<Numeric> Remainder(Numeric a, Numeric b);

Numeric Negate(Numeric value);

/// To so many places, half away from zero.
std::optional<Numeric> Round(Numeric value, int64_t places);

}  // namespace tenon
