#pragma once

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <new>
#include <span>
#include <string_view>

namespace ttlstore::server {

// A buffer up to this size is reused for the next request or reply.
inline constexpr std::size_t kRetainedBufferBytes = 32 << 10;

// Received bytes that are not yet executed. The buffer grows only as bytes arrive, so a length that
// is declared but never sent allocates nothing.
class InputBuffer {
 public:
  InputBuffer() = default;
  InputBuffer(const InputBuffer&) = delete;
  InputBuffer& operator=(const InputBuffer&) = delete;
  ~InputBuffer() { std::free(bytes_); }

  [[nodiscard]] std::string_view get_unread() const { return {bytes_ + begin_, end_ - begin_}; }
  [[nodiscard]] std::size_t capacity() const { return capacity_; }
  void consume(std::size_t count) { begin_ += count; }
  void commit(std::size_t count) { end_ += count; }

  // Returns the free space for the next read. Only this call invalidates get_unread(). `min_size`
  // is a lower bound on the size of the incomplete request.
  [[nodiscard]] std::span<char> prepare(std::size_t min_size) {
    const bool was_filled = end_ == capacity_;
    if (begin_ > get_unread().size() / 4) {
      std::memmove(bytes_, bytes_ + begin_, get_unread().size());
      end_ -= begin_;
      begin_ = 0;
    }
    if (capacity_ > kRetainedBufferBytes && end_ < kRetainedBufferBytes / 2) {
      resize(kRetainedBufferBytes);
    } else if (was_filled && capacity_ < kRetainedBufferBytes) {
      resize(std::max(2 * capacity_, kInitialBytes));
    } else if (was_filled && end_ > capacity_ / 2) {
      resize(
          std::clamp(begin_ + min_size + kInitialBytes, capacity_ + capacity_ / 4, 2 * capacity_));
    }
    return {bytes_ + end_, capacity_ - end_};
  }

 private:
  static constexpr std::size_t kInitialBytes = 4 << 10;

  // Unlike std::vector, realloc neither zeroes the new bytes nor copies a large block.
  void resize(std::size_t capacity) {
    void* moved = std::realloc(bytes_, capacity);
    if (moved == nullptr) throw std::bad_alloc();
    bytes_ = static_cast<char*>(moved);
    capacity_ = capacity;
  }

  char* bytes_ = nullptr;
  std::size_t capacity_ = 0;
  std::size_t begin_ = 0;
  std::size_t end_ = 0;
};

}  // namespace ttlstore::server
