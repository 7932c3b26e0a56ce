#pragma once

#include <cstddef>
#include <cstdint>
#include <format>
#include <stdexcept>
#include <string>
#include <string_view>

#include <ttlstore/options.hpp>

#include "codec/json_text.hpp"

namespace ttlstore::formats {

// A line of JSON Lines is invalid. The message does not include the line number.
struct InvalidLine : std::runtime_error {
  using std::runtime_error::runtime_error;
};

inline constexpr std::string_view kInvalidJsonMessage = "invalid JSON";
inline constexpr const char* kKeyTooLargeMessage = "the key exceeds the limit of 64 KiB";
inline constexpr const char* kValueTooLargeMessage = "the value exceeds the limit of 512 MiB";

// An incremental lexer for one line, for what simdjson cannot do: reject a long line before all of
// it is in memory, and locate a lexical error. It does not validate the grammar.
class JsonLineScanner {
 public:
  // Scans the next `bytes` of the line. Throws InvalidLine for a lexical error, for data after the
  // object, and as soon as the value or the remainder of the line exceeds its size limit.
  void scan(std::string_view bytes) {
    for (const char byte : bytes) {
      const bool is_continuation_byte = (byte & 0xc0) == 0x80;
      if (!is_continuation_byte) ++column_;
      is_in_string_ ? scan_string_byte(byte) : scan_structural_byte(byte);
    }
  }

  // Call after the last scan(). Throws InvalidLine if a string or the object is unterminated.
  void finish() const {
    if (is_in_string_) throw_syntax_error("the line ends inside a string", column_);
    if (depth_ > 0) throw_syntax_error("the line ends before the closing brace", column_);
  }

 private:
  // Enough for the largest key with every byte written as \u0000.
  static constexpr std::uint64_t kMaxRemainderSize = 1_MiB;
  static constexpr std::size_t kMaxScannedNameSize = 80;

  // The quotes, and white space around the value.
  static constexpr std::uint64_t kValueSyntaxSize = 1_KiB;

  static std::uint64_t get_value_limit(std::string_view member_name) {
    if (member_name == "value") return max_value_size + kValueSyntaxSize;
    if (member_name == "value_base64") return max_value_size / 3 * 4 + kValueSyntaxSize;
    return 0;
  }

  void scan_string_byte(char byte) {
    if (byte == '\n') finish();
    if (static_cast<unsigned char>(byte) < ' ') {
      throw_syntax_error("a string has an unescaped control character", column_);
    }
    // An escape counts as one byte only in a string value. Any other JSON text is stored verbatim.
    const bool is_in_escape = is_after_backslash_ || pending_hex_digits_ > 0;
    if (!is_in_escape || depth_ > 1 || value_limit_ == 0) count_byte();

    if (is_after_backslash_) {
      is_after_backslash_ = false;
      pending_hex_digits_ = byte == 'u' ? 4 : 0;
    } else if (pending_hex_digits_ > 0) {
      --pending_hex_digits_;
    } else if (byte == '"') {
      is_in_string_ = false;
      return;
    } else {
      is_after_backslash_ = byte == '\\';
    }
    if (!is_after_colon_ && member_name_.size() < kMaxScannedNameSize) member_name_ += byte;
  }

  void scan_structural_byte(char byte) {
    count_byte();
    if (byte == '\r' && is_object_closed_) has_carriage_return_ = true;
    if (byte == ' ' || byte == '\t' || byte == '\r' || byte == '\n') return;
    if (has_carriage_return_) {
      throw InvalidLine(R"(the line endings are CR, not LF or CRLF; pipe it through tr '\r' '\n')");
    }
    if (is_object_closed_) {
      throw InvalidLine(std::format(
          "data after the object, at column {}; expected one object per line, without commas",
          column_));
    }
    if (depth_ == 0 && byte != '{') throw InvalidLine("the line is not a JSON object");

    switch (byte) {
      case '"': is_in_string_ = true; break;
      case '{':
      case '[': ++depth_; break;
      case '}':
      case ']':
        if (comma_column_ != 0) throw_syntax_error("trailing comma", comma_column_);
        is_object_closed_ = --depth_ == 0;
        if (is_object_closed_) value_limit_ = 0;
        break;
      case ':':
        if (depth_ > 1) break;
        is_after_colon_ = true;
        value_limit_ = get_value_limit(member_name_);
        break;
      case ',':
        if (depth_ > 1) break;
        is_after_colon_ = false;
        value_limit_ = 0;
        member_name_.clear();
        break;
      default: break;
    }
    comma_column_ = byte == ',' ? column_ : 0;
  }

  void count_byte() {
    if (value_limit_ > 0) {
      if (++value_size_ > value_limit_) throw InvalidLine(kValueTooLargeMessage);
    } else if (++remainder_size_ > kMaxRemainderSize) {
      if (member_name_ == "key" || member_name_ == "key_base64") {
        throw InvalidLine(kKeyTooLargeMessage);
      }
      throw InvalidLine(
          std::format("the line exceeds 1 MiB excluding the value, in or after the member {}",
                      quote_name(member_name_)));
    }
  }

  [[noreturn]] void throw_syntax_error(std::string_view problem, std::size_t column) const {
    throw InvalidLine(std::format("{}: {}, at column {}", kInvalidJsonMessage, problem, column));
  }

  std::size_t column_ = 0;        // In code points, from 1.
  std::size_t comma_column_ = 0;  // Zero unless the previous token is a comma.
  std::size_t depth_ = 0;
  bool is_in_string_ = false;
  bool is_after_backslash_ = false;
  int pending_hex_digits_ = 0;  // Remaining in a \u escape.
  bool is_object_closed_ = false;
  bool has_carriage_return_ = false;  // After the object.
  bool is_after_colon_ = false;       // In a member of the top-level object.
  std::string member_name_;           // Truncated, and not unescaped.
  std::uint64_t value_limit_ = 0;     // Zero unless that member is the entry's value.
  std::uint64_t value_size_ = 0;      // A lower bound of its unescaped size.
  std::uint64_t remainder_size_ = 0;  // Bytes outside the entry's value.
};

}  // namespace ttlstore::formats
