#include "runtime/values/numeric.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <cmath>
#include <utility>

#include "runtime/base/text.h"
#include "runtime/values/format.h"
#include "runtime/values/parse.h"
#include "runtime/values/wide_decimal.h"

namespace tenon {
namespace {

/// A double's range, in digits before and after the point.
constexpr int kMostWhole = 309;
constexpr int kMostPlaces = 360;

/// What a WideDecimal has room for beside a decimal's digits.
constexpr int kWideRoom = WideDecimal::kMaxPrecision - kMaxDecimalDigits - 1;

int CountDigits(Int128 value) {
  const __uint128_t size = value < 0 ? -value : value;
  const auto high = static_cast<uint64_t>(size >> 64);
  const int bits = high != 0 ? 64 + std::bit_width(high) : std::bit_width(uint64_t(size));
  const int guess = bits * 1233 >> 12;  // Times log10(2).
  return guess + static_cast<int>(!FitsDigits(value, guess));
}

Scaled Narrowed(const WideDecimal& value, int scale, int digits) {
  for (int dropped = 0;; ++dropped) {
    if (!value.FitsInPrecision(std::min(digits + dropped, WideDecimal::kMaxPrecision))) continue;
    if (const auto narrow = NarrowDecimal(value.ReduceScaleBy(dropped), digits)) {
      return {*narrow, scale - dropped};
    }
  }
}

Scaled WithoutZeros(Scaled value) {
  for (; value.unscaled != 0 && value.unscaled % 10 == 0; value.unscaled /= 10) --value.scale;
  return value.unscaled == 0 ? Scaled() : value;
}

char* PutExponent(int exponent, char letter, bool plus, int width, char* out) {
  *out++ = letter;
  if (exponent < 0 || plus) *out++ = exponent < 0 ? '-' : '+';
  out = std::fill_n(out, std::max(width - std::max(CountDigits(exponent), 1), 0), '0');
  return FormatInteger(std::abs(exponent), out);
}

}  // namespace

Scaled AddScaled(Scaled a, Scaled b, int digits) {
  if (a.scale > b.scale) std::swap(a, b);
  const int shift = b.scale - a.scale;
  const std::optional<Int128> aligned = ShiftDecimal(a.unscaled, shift, digits);
  if (aligned && FitsDigits(b.unscaled, digits) && FitsDigits(*aligned + b.unscaled, digits)) {
    return {*aligned + b.unscaled, b.scale};
  }
  if (a.unscaled == 0) return Narrowed(WidenDecimal(b.unscaled), b.scale, digits);
  const int room = std::min(shift, kWideRoom);
  const Int128 finer =
      ShiftDecimal(b.unscaled, room - shift, kMaxDecimalDigits).value_or(b.unscaled);
  return Narrowed(WidenDecimal(a.unscaled).IncreaseScaleBy(room) + WidenDecimal(finer),
                  a.scale + room, digits);
}

std::optional<Numeric> Numeric::Of(Scaled value) {
  if (!FitsDigits(value.unscaled, kDigits)) {
    value = Narrowed(WidenDecimal(value.unscaled), value.scale, kDigits);
  }
  if (value.scale > kMostPlaces) {
    value = {ShiftDecimal(value.unscaled, kMostPlaces - value.scale, kDigits).value_or(0),
             kMostPlaces};
  }
  if (value.scale < 0 || value.scale > kMaxDecimalDigits) value = WithoutZeros(value);
  if (value.scale >= 0) return Numeric(value.unscaled, value.scale);
  if (const auto whole = ShiftDecimal(value.unscaled, -value.scale, kDigits)) {
    return Numeric(*whole, 0);
  }
  if (CountDigits(value.unscaled) - value.scale > kMostWhole) return std::nullopt;
  const Numeric large(value.unscaled, value.scale);
  return std::isfinite(large.ToDouble()) ? std::optional(large) : std::nullopt;
}

Numeric Numeric::Of(double value) {
  if (!std::isfinite(value)) return {std::isnan(value) ? 0 : value > 0 ? 1 : -1, kNotFinite};
  if (value == std::trunc(value) && std::abs(value) < 1e30) return {static_cast<Int128>(value), 0};
  char text[kMaxFormatted];
  return Parse({text, FormatDouble(value, text)}).value_or(Numeric());
}

std::optional<Numeric> Numeric::Parse(std::string_view text, bool* exact) {
  const std::optional<double> rough = ParseDouble(text);
  if (!rough) return std::nullopt;
  if (exact != nullptr) *exact = true;
  if (!std::isfinite(*rough)) return Of(*rough);

  const size_t letter = std::min(text.find_first_of("eE"), text.size());
  const std::string_view mantissa = text.substr(0, letter);
  const std::string_view power = text.substr(std::min(letter + 1, text.size()));
  const int64_t places = letter - std::min(mantissa.find('.'), letter - 1) - 1;
  const int64_t exponent = std::clamp<int64_t>(ParseInteger(power).value_or(0), -9999, 9999);
  Int128 unscaled = 0;
  int64_t scale = places - exponent;
  for (const char c : mantissa) {
    if (!IsAsciiDigit(c)) continue;
    if (FitsDigits(unscaled, kMaxDecimalDigits - 1)) {
      unscaled = unscaled * 10 + (c - '0');
    } else {
      --scale;
    }
  }
  if (text[0] == '-') unscaled = -unscaled;

  const size_t width = std::ranges::count_if(power, IsAsciiDigit);
  if (!FitsDigits(unscaled, kDigits) || places > kMaxDecimalDigits || width > kExponentWidth ||
      std::abs(scale) > kMostPlaces) {
    if (exact != nullptr) *exact = false;
    return Of({unscaled, static_cast<int>(std::clamp<int64_t>(scale, -9999, 9999))});
  }
  uint32_t spelling = unscaled == 0 && text[0] == '-' ? kNegativeZero : 0U;
  if (width > 0) {
    spelling |= width | places * kPlace | (text[letter] == 'E' ? kCapital : 0U) |
                (power[0] == '+' ? kPlus : 0U);
  }
  Numeric value(unscaled, static_cast<int>(scale));
  value.bits_ |= spelling << 12;
  return value;
}

Int128 Numeric::Rank() const {
  constexpr Int128 kInfinity = Int128{1} << 120;
  const Int128 value = unscaled();
  if (!finite()) return value == 0 ? kInfinity + 1 : value > 0 ? kInfinity : -kInfinity;
  if (value == 0) return 0;
  const int digits = std::min(CountDigits(value), kDigits);
  const Int128 size = Int128{digits - scale() - kNotFinite} << 104;
  return (value < 0 ? -size : size) + value * kPowersOfTen[kDigits - digits];
}

double Numeric::ToDouble() const {
  if (!finite()) return static_cast<double>(unscaled()) * INFINITY;
  if (unscaled() == 0) return (spelling() & kNegativeZero) != 0 ? -0.0 : 0.0;
  const double value = DecimalToDouble(unscaled(), scale());
  return std::isnan(value) && scale() > 0 ? 0.0 : value;  // Too small for a double.
}

bool Numeric::LongFitsDouble() const {
  const double nearest = ToDouble();
  char text[kMaxFormatted];
  if (Parse({text, FormatDouble(nearest, text)}) == *this) return true;
  // As %.17g and %.18e write a double.
  const int places = CountDigits(WithoutZeros(scaled()).unscaled) - 1;
  char* end =
      std::to_chars(text, std::end(text), nearest, std::chars_format::scientific, places).ptr;
  return Parse({text, end}) == *this;
}

char* Numeric::Format(char* out) const {
  const uint32_t spelt = spelling();
  const bool plain = scale() >= 0 && scale() <= kMaxDecimalDigits;
  if (spelt == 0 && plain) [[likely]]
    return FormatDecimal(unscaled(), scale(), out);
  if (!finite()) return FormatDouble(ToDouble(), out);
  if ((spelt & kNegativeZero) != 0) *out++ = '-';
  if (has_exponent()) {
    const int places = std::min<int>(spelt / kPlace, kMaxDecimalDigits);
    return PutExponent(places - scale(), (spelt & kCapital) != 0 ? 'E' : 'e', (spelt & kPlus) != 0,
                       spelt & kExponentWidth, FormatDecimal(unscaled(), places, out));
  }
  const int places = plain ? scale() : std::max(CountDigits(unscaled()) - 1, 0);
  out = FormatDecimal(unscaled(), places, out);
  return plain ? out : PutExponent(places - scale(), 'e', true, 2, out);
}

std::optional<Numeric> Add(Numeric a, Numeric b) {
  return Numeric::Of(AddScaled(a.scaled(), b.scaled(), Numeric::kDigits));
}

std::optional<Numeric> Multiply(Numeric a, Numeric b) {
  const int scale = a.scale() + b.scale();
  if (FitsDigits(a.unscaled(), 18) && FitsDigits(b.unscaled(), 18)) {
    return Numeric::Of({a.unscaled() * b.unscaled(), scale});
  }
  return Numeric::Of(
      Narrowed(WidenDecimal(a.unscaled()) * WidenDecimal(b.unscaled()), scale, Numeric::kDigits));
}

std::optional<Numeric> Remainder(Numeric a, Numeric b) {
  if (b.unscaled() == 0) return std::nullopt;
  if (std::abs(a.scale() - b.scale()) > kWideRoom) {
    return Numeric::Of(std::fmod(a.ToDouble(), b.ToDouble()));
  }
  const int scale = std::max(a.scale(), b.scale());
  const WideDecimal left = WidenDecimal(a.unscaled()).IncreaseScaleBy(scale - a.scale());
  const WideDecimal right = WidenDecimal(b.unscaled()).IncreaseScaleBy(scale - b.scale());
  return Numeric::Of(Narrowed(left + -(left / right * right), scale, Numeric::kDigits));
}

Numeric Negate(Numeric value) { return {-value.unscaled(), value.scale()}; }

std::optional<Numeric> Round(Numeric value, int64_t places) {
  if (!value.finite()) return value;
  const int scale = std::clamp<int64_t>(places, -kMostPlaces, kMostPlaces);
  const auto rounded = ShiftDecimal(value.unscaled(), scale - value.scale(), Numeric::kDigits);
  return Numeric::Of(rounded ? Scaled{*rounded, scale} : value.scaled());
}

}  // namespace tenon
