#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <string_view>

namespace tenon {

/// Bytes that are built from many short pieces. Unlike std::string, it lets a writer ask for room
/// once and then fill it through a pointer.
class ByteString {
 public:
  operator std::string_view() const { return {bytes_.get(), size_}; }
  char& operator[](size_t at) { return bytes_[at]; }
  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }

  void Clear() { size_ = 0; }
  void Append(std::string_view bytes) { EndAt(std::ranges::copy(bytes, Room(bytes.size())).out); }
  void Append(size_t count, char byte) { EndAt(std::fill_n(Room(count), count, byte)); }

  /// Gives the end, with room for `size` more bytes. EndAt then says how far they were written.
  char* Room(size_t size) {
    if (size_ + size > capacity_) Grow(size);
    return bytes_.get() + size_;
  }
  void EndAt(const char* end) { size_ = end - bytes_.get(); }

 private:
  [[gnu::noinline]] void Grow(size_t more) {
    capacity_ = std::max(2 * capacity_, size_ + more);
    auto larger = std::make_unique_for_overwrite<char[]>(capacity_);
    std::copy_n(bytes_.get(), size_, larger.get());
    bytes_ = std::move(larger);
  }

  std::unique_ptr<char[]> bytes_;
  size_t size_ = 0;
  size_t capacity_ = 0;
};

}  // namespace tenon
