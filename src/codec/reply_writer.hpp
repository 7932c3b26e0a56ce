#pragma once

#include <algorithm>
#include <array>
#include <cassert>
#include <charconv>
#include <cstdint>
#include <string>
#include <string_view>

namespace ttlstore::formats {

// Serializes RESP2 or RESP3 replies. Discards writes that would exceed `limit` bytes, so the
// default instance discards everything.
class ReplyWriter {
 public:
  explicit ReplyWriter(std::size_t limit = 0) : limit_(limit) {}

  [[nodiscard]] int get_protocol() const { return protocol_; }
  void set_protocol(int version) { protocol_ = version; }

  // If true, the buffer is incomplete and must not be sent.
  [[nodiscard]] bool has_overflowed() const { return has_overflowed_; }
  [[nodiscard]] auto& get_bytes(this auto& self) { return self.bytes_; }

  void write_ok() { write_raw("+OK\r\n"); }
  void write_status(std::string_view text) { write_line('+', text); }
  // `text` starts with its code, such as ERR.
  void write_error(std::string_view text) { write_line('-', text); }
  void write_integer(std::integral auto number) {
    write_header(':', static_cast<std::int64_t>(number));
  }
  void write_boolean(bool value) { write_raw(value ? ":1\r\n" : ":0\r\n"); }
  void write_null() { write_raw(protocol_ == 2 ? "$-1\r\n" : "_\r\n"); }
  void write_null_array() { write_raw(protocol_ == 2 ? "*-1\r\n" : "_\r\n"); }

  void write_bulk(std::string_view value) {
    write_header('$', value.size());
    // Without the slack, the trailing CRLF would double the capacity for a large value.
    if (value.size() > bytes_.capacity() && value.size() <= limit_) {
      bytes_.reserve(bytes_.size() + value.size() + kLargeValueSlackBytes);
    }
    write_raw(value);
    write_raw("\r\n");
  }
  // `value` is an optional or a pointer.
  void write_bulk_or_null(const auto& value) { value ? write_bulk(*value) : write_null(); }

  // Writes each of `values` as an integer if it is one, and otherwise as a bulk string.
  void write_values(const auto&... values) { (write_value(values), ...); }

  // Writes an array that has each of `elements` as a bulk string.
  void write_array(const auto& elements) {
    begin_array(std::size(elements));
    for (const std::string_view element : elements) write_bulk(element);
  }

  // Writes human-readable text: a verbatim string in RESP3, a bulk string in RESP2.
  void write_verbatim(std::string_view lines) {
    if (protocol_ == 2) return write_bulk(lines);
    constexpr std::string_view kFormat = "txt:";
    write_header('=', kFormat.size() + lines.size());
    write_raw(kFormat);
    write_raw(lines);
    write_raw("\r\n");
  }

  // These write an aggregate header. The caller then writes the elements.
  void begin_array(std::size_t count) { write_header('*', count); }
  void begin_map(std::size_t pairs) {
    protocol_ == 2 ? begin_array(2 * pairs) : write_header('%', pairs);
  }
  void begin_set(std::size_t count) { write_header(protocol_ == 2 ? '*' : '~', count); }
  void begin_push(std::size_t count) { write_header(protocol_ == 2 ? '*' : '>', count); }

  // Moves the bytes from offset `start` onward back to `offset`, for a header that is written last.
  void move_suffix(std::size_t start, std::size_t offset) {
    assert(offset <= start && start <= bytes_.size());
    std::rotate(bytes_.data() + offset, bytes_.data() + start, bytes_.data() + bytes_.size());
  }

  void write_raw(std::string_view bytes) {
    if (bytes_.size() + bytes.size() <= limit_) {
      bytes_ += bytes;
    } else {
      has_overflowed_ = true;
    }
  }

 private:
  static constexpr std::size_t kLargeValueSlackBytes = 64;

  void write_value(std::integral auto number) { write_integer(number); }
  void write_value(std::string_view text) { write_bulk(text); }

  void write_header(char marker, std::integral auto number) {
    std::array<char, 24> text{marker};
    char* end = std::to_chars(&text[1], &text[text.size() - 2], number).ptr;
    *end++ = '\r';
    *end++ = '\n';
    write_raw({text.data(), end});
  }

  // Replaces CR and LF in `text` with spaces, so that user data cannot inject a reply.
  void write_line(char marker, std::string_view text) {
    std::string line(1, marker);
    for (const char byte : text) line += byte == '\r' || byte == '\n' ? ' ' : byte;
    write_raw(line.append("\r\n"));
  }

  std::string bytes_;
  std::size_t limit_;
  int protocol_ = 2;
  bool has_overflowed_ = false;
};

}  // namespace ttlstore::formats
