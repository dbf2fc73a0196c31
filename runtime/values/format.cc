#include "runtime/values/format.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <cmath>
#include <cstring>
#include <string_view>

#include "runtime/values/calendar.h"
#include "runtime/values/decimal.h"

namespace tenon {
namespace {

char* Put(std::string_view text, char* out) { return std::ranges::copy(text, out).out; }

/// Writes exactly `width` digits.
char* PutDigits(uint64_t value, int width, char* out) {
  for (int i = width - 1; i >= 0; --i, value /= 10) out[i] = static_cast<char>('0' + value % 10);
  return out + width;
}

/// Gives the eight digits of a number below 10^8, a byte each, the first in the lowest. Each step
/// halves every lane's digits at once.
inline uint64_t EightDigits(uint32_t value) {
  const uint64_t fours = value / 10'000 | uint64_t{value % 10'000} << 32;
  const uint64_t hundreds = fours * 10'486 >> 20 & 0x0000'007F'0000'007F;
  const uint64_t twos = hundreds | (fours - hundreds * 100) << 16;
  const uint64_t tens = twos * 103 >> 10 & 0x000F'000F'000F'000F;
  return tens | (twos - tens * 10) << 8;
}

/// Stores all eight bytes, of which the first `count` matter.
char* PutEight(uint64_t digits, int count, char* out) {
  static_assert(std::endian::native == std::endian::little);
  digits += 0x3030'3030'3030'3030;
  std::memcpy(out, &digits, sizeof digits);
  return out + count;
}

/// Requires a number below 10^8. No branch depends on its length, which is hard to predict.
inline char* PutShort(uint32_t value, char* out) {
  const uint64_t digits = EightDigits(value);
  const int zeros = std::countr_zero(digits | uint64_t{1} << 56) / 8;
  return PutEight(digits >> 8 * zeros, 8 - zeros, out);
}

char* PutLong(uint64_t value, char* out) {
  constexpr uint64_t kEight = 100'000'000;
  if (value < kEight) return PutShort(value, out);
  return PutEight(EightDigits(value % kEight), 8, PutLong(value / kEight, out));
}

inline char* PutUnsigned(uint64_t value, char* out) {
  return value < 100'000'000 ? PutShort(value, out) : PutLong(value, out);
}

char* PutDate(int64_t days, char* out) {
  const CivilDate date = CivilDateOf(days);
  if (date.year < 0) *out++ = '-';
  const int64_t year = std::abs(date.year);
  out = year <= 9999 ? PutDigits(year, 4, out) : FormatInteger(year, out);
  *out++ = '-';
  out = PutDigits(date.month, 2, out);
  *out++ = '-';
  return PutDigits(date.day, 2, out);
}

/// The layout is PostgreSQL's: an exponent only for the very large and the very small.
template <class Float>
char* PutShortest(Float value, char* out) {
  if (std::isnan(value)) return Put("NaN", out);
  if (std::isinf(value)) return Put(value < 0 ? "-Infinity" : "Infinity", out);
  const Float size = std::abs(value);
  constexpr Float kLarge = sizeof(Float) == sizeof(double) ? 1e15 : 1e7;
  const bool fixed = size == 0 || (size >= static_cast<Float>(1e-4) && size < kLarge);
  return std::to_chars(out, out + kMaxFormatted, value,
                       fixed ? std::chars_format::fixed : std::chars_format::scientific)
      .ptr;
}

}  // namespace

char* FormatInteger(int64_t value, char* out) {
  *out = '-';
  const auto bits = static_cast<uint64_t>(value);
  return PutUnsigned(value < 0 ? 0 - bits : bits, out + (value < 0));
}

char* FormatDouble(double value, char* out) {
  // No two decimals of up to 15 digits read as one double, so one that reads back is the shortest.
  const double size = std::abs(value);
  if (size >= 1e-4 && size < 1e9) {
    const double scaled = size * 1e6 + 0.5;
    const auto millionths = static_cast<int64_t>(scaled);
    if (static_cast<double>(millionths) / 1e6 == size) {
      *out = '-';
      out = PutUnsigned(millionths / 1'000'000, out + (value < 0));
      const uint64_t fraction = EightDigits(millionths % 1'000'000) >> 16;
      *out = '.';
      return PutEight(fraction, (std::bit_width(fraction) + 7) / 8, out + (fraction != 0));
    }
  }
  return PutShortest(value, out);
}

char* FormatFloat(float value, char* out) { return PutShortest(value, out); }

char* FormatDecimal(Int128 unscaled, int scale, char* out) {
  *out = '-';
  out += static_cast<int>(unscaled < 0);
  const auto bits = static_cast<__uint128_t>(unscaled);
  const __uint128_t size = unscaled < 0 ? 0 - bits : bits;
  if (size < 100'000'000 && scale >= 0 && scale < 8) {
    const uint64_t digits = EightDigits(static_cast<uint32_t>(size));
    const int zeros = std::countr_zero(digits | uint64_t{1} << 8 * (7 - scale)) / 8;
    out = PutEight(digits >> 8 * zeros, 8 - zeros - scale, out);
    *out = '.';
    return PutEight(digits >> 8 * (7 - scale) >> 8, scale, out + static_cast<int>(scale > 0));
  }
  char buffer[40];
  char* end = buffer;
  if (size <= UINT64_MAX) {
    end = std::to_chars(buffer, std::end(buffer), static_cast<uint64_t>(size)).ptr;
  } else {
    end = std::to_chars(buffer, buffer + 20, static_cast<uint64_t>(size / kPowersOfTen[19])).ptr;
    end = PutDigits(static_cast<uint64_t>(size % kPowersOfTen[19]), 19, end);
  }
  const std::string_view digits(buffer, end);
  if (scale > kMaxDecimalDigits || scale < -20) {
    return FormatInteger(-int64_t{scale}, Put("e", Put(digits, out)));
  }
  if (scale <= 0) return std::fill_n(Put(digits, out), size == 0 ? 0 : -scale, '0');
  const int64_t whole = std::ssize(digits) - scale;
  if (whole <= 0) return Put(digits, std::fill_n(Put("0.", out), -whole, '0'));
  return Put(digits.substr(whole), Put(".", Put(digits.substr(0, whole), out)));
}

char* FormatDate(int32_t days, char* out) { return PutDate(days, out); }

char* FormatTime(int64_t value, int64_t per_second, char* out) {
  const int64_t seconds = value / per_second;
  const int64_t fraction = value % per_second;
  out = PutDigits(seconds / 3600, 2, out);
  *out++ = ':';
  out = PutDigits(seconds / 60 % 60, 2, out);
  *out++ = ':';
  out = PutDigits(seconds % 60, 2, out);
  if (fraction == 0) return out;
  *out++ = '.';
  const int64_t nanos = fraction * (1'000'000'000 / per_second);
  return nanos % 1000 == 0 ? PutDigits(nanos / 1000, 6, out) : PutDigits(nanos, 9, out);
}

char* FormatTimestamp(int64_t value, int64_t per_second, bool zoned, char* out) {
  const int64_t per_day = per_second * kSecondsPerDay;
  out = PutDate(FloorDivide(value, per_day), out);
  *out++ = ' ';
  out = FormatTime(FloorRemainder(value, per_day), per_second, out);
  if (zoned) *out++ = 'Z';
  return out;
}

}  // namespace tenon
