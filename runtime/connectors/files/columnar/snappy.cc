#include "runtime/connectors/files/columnar/snappy.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

namespace tenon {
namespace {

/// A short piece is moved as this many bytes. Any piece reads and writes at most kSlack too many.
constexpr size_t kShort = 16;
constexpr size_t kSlack = 80;

/// Three bytes can stand for 64.
constexpr size_t kMostGrowth = 22;

[[noreturn]] void ThrowBadSnappy() { ThrowCorrupt("a page's Snappy data is corrupt"); }

template <class T>
T Load(const uint8_t* in) {
  T value;
  std::memcpy(&value, in, sizeof value);
  return value;
}

template <class T>
void Store(uint8_t* out, T value) {
  std::memcpy(out, &value, sizeof value);
}

using Short = std::array<uint8_t, kShort>;

/// Repeats the `distance` bytes before `out`.
void Repeat(uint8_t* out, size_t distance, size_t size) {
  if (distance > 8) {
    for (size_t i = 0; i < size; i += 8) Store(out + i, Load<uint64_t>(out + i - distance));
    return;
  }
  uint64_t word = Load<uint64_t>(out - distance) & ~uint64_t{0} >> (64 - 8 * distance);
  for (size_t filled = distance; filled < 8; filled *= 2) word |= word << 8 * filled;
  constexpr std::array<uint8_t, 9> kWhole = {0, 8, 8, 6, 8, 5, 6, 7, 8};
  for (size_t i = 0; i < size; i += kWhole[distance]) Store(out + i, word);
}

struct Target {
  uint8_t* begin;
  uint8_t* at;
  uint8_t* end;
};

/// Decodes the pieces that start before `stop`, and gives where the next one starts.
const uint8_t* DecodePieces(const uint8_t* in, const uint8_t* stop, const uint8_t* in_end,
                            Target& target) {
  auto [begin, out, end] = target;
  while (in < stop) {
    if (out >= end) ThrowBadSnappy();
    const size_t tag = *in++;
    const size_t kind = tag & 3;
    size_t size = (tag >> 2) + 1;
    if (kind == 0) {
      if (size <= kShort) {
        Store(out, Load<Short>(in));
      } else {
        if (const size_t bytes = size - 60; size > 60) {
          size = (Load<uint32_t>(in) & UINT32_MAX >> (32 - 8 * bytes)) + size_t{1};
          in += bytes;
        }
        if (std::cmp_greater(size, std::min(end - out, in_end - in))) ThrowBadSnappy();
        std::memcpy(out, in, size);
      }
      in += size;
    } else {
      const auto next = Load<uint32_t>(in);
      size = kind == 1 ? (tag >> 2 & 7) + 4 : size;
      size_t distance = kind == 1 ? (tag >> 5 << 8) | (next & 0xFF) : next & 0xFFFF;
      if (kind == 3) [[unlikely]] {
        distance = next;
        ++in;
      }
      in += kind;
      if (distance - 1 >= static_cast<size_t>(out - begin)) ThrowBadSnappy();
      if (size <= kShort && distance >= size) {
        Store(out, Load<Short>(out - distance));
      } else {
        Repeat(out, distance, size);
      }
    }
    out += size;
  }
  target.at = out;
  return in;
}

}  // namespace

Bytes SnappyDecoder::Decode(Bytes compressed) {
  const uint8_t* in = compressed.data();
  const uint8_t* const end = in + compressed.size();
  size_t size = 0;
  for (int shift = 0; shift == 0 || in[-1] >= 0x80; shift += 7) {
    if (in == end || shift > 28) ThrowBadSnappy();
    size |= size_t{*in++ & 0x7FU} << shift;
  }
  if (size > kMostGrowth * compressed.size()) ThrowBadSnappy();
  if (size + kSlack > capacity_) {
    capacity_ = size + size / 16 + kSlack;
    room_ = std::make_unique_for_overwrite<uint8_t[]>(capacity_);
  }
  Target target{room_.get(), room_.get(), room_.get() + size};
  if (std::cmp_greater(end - in, kSlack)) in = DecodePieces(in, end - kSlack, end, target);

  std::array<uint8_t, 2 * kSlack> padded{};
  const uint8_t* const last = std::copy(in, end, padded.data());
  if (DecodePieces(padded.data(), last, last, target) != last || target.at != target.end) {
    ThrowBadSnappy();
  }
  return {room_.get(), size};
}

}  // namespace tenon
