// Encoding and parsing of RESP commands.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "codec/buffered_reader.hpp"

namespace ttlstore::formats {

// The command name, followed by its arguments.
using Command = std::span<const std::string_view>;

void append_command(std::string& out, Command command);

// Reads arrays of bulk strings, skipping blank lines and `#` annotations. Inline commands such as
// `SET k "a b"` are accepted only if the first command is inline; otherwise they are corruption.
class CommandReader {
 public:
  explicit CommandReader(BufferedReader& input) : input_(input) {}

  // Returns std::nullopt at the end. The command is never empty, and is valid until the next call.
  // Throws UnexpectedEof if it is truncated, and Errc::bad_input if it is malformed.
  [[nodiscard]] std::optional<Command> read_command();

  // Returns the start of the latest command: "line 3" for inline input, or "at byte 120".
  [[nodiscard]] std::string format_location() const {
    return has_seen_array_ ? "at byte " + std::to_string(start_)
                           : "line " + std::to_string(line_number_);
  }

  // Whether the last inline command has no line terminator, and so may be truncated.
  [[nodiscard]] bool has_unterminated_line() const { return has_unterminated_line_; }

 private:
  void read_array();
  std::uint64_t read_count(char marker);
  void take_line_end();
  void read_inline_command();

  BufferedReader& input_;
  std::optional<bool> allows_inline_;
  std::uint64_t start_ = 0;
  std::uint64_t line_number_ = 0;
  bool has_seen_array_ = false;  // Once true, `line_number_` is no longer accurate.
  bool has_unterminated_line_ = false;
  std::string bytes_;
  std::vector<std::size_t> ends_;  // The end offset of each argument in `bytes_`.
  std::vector<std::string_view> arguments_;
};

}  // namespace ttlstore::formats
