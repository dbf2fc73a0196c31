#include "runtime/connectors/files/columnar/hybrid.h"

#include <arrow/util/bit_util.h>
#include <arrow/util/bitmap_ops.h>
#include <parquet/exception.h>

#include <algorithm>
#include <cstring>
#include <utility>

namespace tenon {
namespace {

constexpr int kMaxWidth = 32;

/// Unpacks groups of eight values. Reads up to eight bytes past the last group.
template <int kWidth>
void Unpack(const uint8_t* in, int64_t groups, uint32_t* out) {
  for (; groups > 0; --groups, in += kWidth, out += 8) {
#pragma GCC unroll 8
    for (int i = 0; i < 8; ++i) {
      uint64_t bits = 0;
      std::memcpy(&bits, in + i * kWidth / 8, sizeof bits);
      out[i] = bits >> i * kWidth % 8 & ((uint64_t{1} << kWidth) - 1);
    }
  }
}

constexpr auto kUnpackers = []<int... kWidths>(std::integer_sequence<int, kWidths...>) {
  return std::array{&Unpack<kWidths>...};
}(std::make_integer_sequence<int, kMaxWidth + 1>());

}  // namespace

void ThrowCorrupt(const char* what) { throw parquet::ParquetException(what); }

void HybridDecoder::Reset(Bytes bytes, int width) {
  if (width > kMaxWidth) ThrowCorrupt("a page's bit width is over 32");
  rest_ = bytes;
  width_ = width;
  run_left_ = 0;
  unread_ = {};
}

void HybridDecoder::StartRun() {
  constexpr int kMaxHeaderBits = 35;
  auto take = [&](size_t count) {
    if (count > rest_.size()) ThrowCorrupt("a page has fewer values than it should");
    return std::exchange(rest_, rest_.subspan(count)).data();
  };
  while (run_left_ == 0) {
    int64_t header = 0;
    for (int shift = 0;; shift += 7) {
      if (shift == kMaxHeaderBits) ThrowCorrupt("a run's length is too long");
      const uint8_t byte = *take(1);
      header |= int64_t{byte & 0x7F} << shift;
      if (byte < 0x80) break;
    }
    run_left_ = header >> 1;
    packed_ = (header & 1) != 0;
    if (packed_) {
      // Some writers leave out the padding of a page's last run.
      const int64_t size = std::min(run_left_ * width_, std::ssize(rest_));
      run_left_ = width_ == 0 ? run_left_ * 8 : size * 8 / width_;
      run_bytes_ = take(size);
      run_bit_ = 0;
    } else {
      repeated_ = 0;
      std::memcpy(&repeated_, take((width_ + 7) / 8), (width_ + 7) / 8);
    }
  }
}

int64_t HybridDecoder::ReadBits(int64_t count, uint8_t* bitmap, int64_t first_bit) {
  for (int64_t done = 0, step = 0; done < count; done += step) {
    StartRun();
    step = std::min(count - done, run_left_);
    if (packed_) {
      arrow::internal::CopyBitmap(run_bytes_, run_bit_, step, bitmap, first_bit + done);
      run_bit_ += step;
    } else {
      if (repeated_ > 1) ThrowCorrupt("a definition level is out of range");
      arrow::bit_util::SetBitsTo(bitmap, first_bit + done, step, repeated_ == 1);
    }
    run_left_ -= step;
  }
  return arrow::internal::CountSetBits(bitmap, first_bit, count);
}

std::span<const uint32_t> HybridDecoder::Read(int64_t most) {
  if (unread_.empty()) Refill();
  const size_t count = std::min<size_t>(most, unread_.size());
  return std::exchange(unread_, unread_.subspan(count)).first(count);
}

void HybridDecoder::Refill() {
  StartRun();
  const int64_t count = std::min(run_left_, kBuffered);
  run_left_ -= count;
  unread_ = std::span(buffer_).first(count);
  if (!packed_) {
    std::fill_n(buffer_.data(), count, repeated_);
    return;
  }
  const int64_t groups = (count + 7) / 8;
  const int64_t size = groups * width_;
  const int64_t readable = rest_.data() + rest_.size() - run_bytes_;
  if (readable >= size + 8) {
    kUnpackers[width_](run_bytes_, groups, buffer_.data());
  } else {
    std::array<uint8_t, kBuffered / 8 * kMaxWidth + 8> padded{};
    std::copy_n(run_bytes_, std::min(size, readable), padded.data());
    kUnpackers[width_](padded.data(), groups, buffer_.data());
  }
  run_bytes_ += std::min(size, readable);
}

}  // namespace tenon
