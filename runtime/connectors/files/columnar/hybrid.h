#pragma once

#include <array>
#include <cstdint>
#include <span>

namespace tenon {

using Bytes = std::span<const uint8_t>;

/// Throws as the Parquet library does, to be caught with its errors.
[[noreturn]] void ThrowCorrupt(const char* what);

/// Reads Parquet's hybrid of repeated and bit-packed runs. Never reads outside its bytes; throws
/// if they end too soon.
class HybridDecoder {
 public:
  void Reset(Bytes bytes, int width);

  /// For a width of one: writes the next `count` values into a bitmap, and counts the ones.
  int64_t ReadBits(int64_t count, uint8_t* bitmap, int64_t first_bit);

  /// Gives the next values: at least one, at most `most`. They hold until the next call.
  std::span<const uint32_t> Read(int64_t most);

 private:
  static constexpr int64_t kBuffered = 512;

  void StartRun();
  void Refill();

  Bytes rest_;
  int width_ = 0;

  /// What is left of the current run.
  int64_t run_left_ = 0;
  bool packed_ = false;
  uint32_t repeated_ = 0;
  const uint8_t* run_bytes_ = nullptr;
  int64_t run_bit_ = 0;

  std::array<uint32_t, kBuffered> buffer_{};
  std::span<const uint32_t> unread_;
};

}  // namespace tenon
