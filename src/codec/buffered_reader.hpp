#pragma once

#include <cstdint>
#include <functional>
#include <istream>
#include <string>
#include <string_view>

#include <ttlstore/error.hpp>

namespace ttlstore::formats {

// The input ended in the middle of a record.
struct UnexpectedEof : Error {
  explicit UnexpectedEof(const std::string& message) : Error(Errc::bad_input, message) {}
};

// A stream reader with look-ahead, a position and a checksum. Blocks only for requested bytes.
// Reading past the end throws UnexpectedEof. A returned view is valid until the next call.
class BufferedReader final : public std::streambuf {
 public:
  // After each refill, calls `on_read` with the total number of bytes read from `source`.
  explicit BufferedReader(std::istream& source, std::function<void(std::uint64_t)> on_read = {});
  explicit BufferedReader(std::string bytes);
  BufferedReader(const BufferedReader&) = delete;
  BufferedReader& operator=(const BufferedReader&) = delete;

  [[nodiscard]] std::uint64_t get_position() const { return buffer_offset_ + (gptr() - eback()); }
  [[nodiscard]] bool at_end() { return sgetc() == traits_type::eof(); }

  // Returns the next `count` bytes, or fewer at EOF. Here and in take(), `count` is under 128 KiB.
  [[nodiscard]] std::string_view peek(std::size_t count) {
    while (get_buffered().size() < count && refill()) continue;
    return get_buffered().substr(0, count);
  }

  std::string_view take(std::size_t count) {
    const std::string_view bytes = peek(count);
    if (bytes.size() < count) throw_unexpected_eof();
    advance(count);
    return bytes;
  }

  std::uint8_t take_byte() { return take(1).front(); }

  // `to` grows only as bytes arrive, so a corrupt `count` causes no large allocation.
  void append_to(std::string& to, std::uint64_t count) {
    while (count > 0) {
      const std::string_view part = take_some(count);
      to += part;
      count -= part.size();
    }
  }

  void skip(std::uint64_t count) {
    while (count > 0) count -= take_some(count).size();
  }

  // Appends through the next newline or the end. Stops early once `to` exceeds `limit` bytes.
  void append_line_to(std::string& to, std::size_t limit) {
    while (to.size() <= limit && !at_end()) {
      const std::size_t newline = get_buffered().find('\n');
      if (newline != std::string_view::npos) return append_to(to, newline + 1);
      append_to(to, get_buffered().size());
    }
  }

  // Computes the Redis CRC-64 of the bytes consumed between these two calls.
  void begin_checksum() {
    checksum_start_ = gptr();
    checksum_ = 0;
  }

  [[nodiscard]] std::uint64_t end_checksum();

  // Throws Errc::bad_input with the current position and `message`.
  [[noreturn]] void throw_bad_input(const std::string& message) const;

 private:
  int_type underflow() override {
    return refill() ? traits_type::to_int_type(*gptr()) : traits_type::eof();
  }

  [[nodiscard]] std::string_view get_buffered() const { return {gptr(), egptr()}; }
  void advance(std::size_t count) { setg(eback(), gptr() + count, egptr()); }

  std::string_view take_some(std::uint64_t max_count) {
    if (at_end()) throw_unexpected_eof();
    const std::string_view part = get_buffered().substr(0, max_count);
    advance(part.size());
    return part;
  }

  bool refill();
  std::size_t read_source(char* to, std::size_t capacity);
  [[noreturn]] void throw_unexpected_eof() const;

  std::streambuf* source_ = nullptr;
  std::function<void(std::uint64_t)> on_read_;
  std::string buffer_;
  std::uint64_t buffer_offset_ = 0;
  const char* checksum_start_ = nullptr;  // Null unless a checksum is in progress.
  std::uint64_t checksum_ = 0;
};

}  // namespace ttlstore::formats
