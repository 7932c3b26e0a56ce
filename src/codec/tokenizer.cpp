#include "codec/tokenizer.hpp"

#include <charconv>
#include <cstdint>

namespace ttlstore::formats {
namespace {

bool is_whitespace(char byte) { return byte == ' ' || (byte >= '\t' && byte <= '\r'); }

char take_front(std::string_view& rest) {
  const char byte = rest.front();
  rest.remove_prefix(1);
  return byte;
}

// Consumes the escape sequence after a backslash.
char take_escaped(std::string_view& rest) {
  const char letter = take_front(rest);
  std::uint8_t byte = 0;
  if (letter == 'x' && rest.size() >= 2 &&
      std::from_chars(rest.data(), rest.data() + 2, byte, 16).ptr == rest.data() + 2) {
    rest.remove_prefix(2);
    return static_cast<char>(byte);
  }
  const std::size_t index = std::string_view("nrtba").find(letter);
  return index == std::string_view::npos ? letter : "\n\r\t\b\a"[index];
}

bool take_quoted(std::string_view& rest, char quote, std::string& argument) {
  while (!rest.empty()) {
    const char byte = take_front(rest);
    if (byte == quote) return rest.empty() || is_whitespace(rest.front());
    const bool escapes = byte == '\\' && !rest.empty() && (quote == '"' || rest.front() == quote);
    argument += escapes ? take_escaped(rest) : byte;
  }
  return false;
}

}  // namespace

std::optional<std::vector<std::string>> split_arguments(std::string_view line) {
  std::vector<std::string> arguments;
  for (bool in_argument = false; !line.empty();) {
    const char byte = take_front(line);
    if (!in_argument && !is_whitespace(byte)) arguments.emplace_back();
    in_argument = !is_whitespace(byte);
    if (byte == '"' || byte == '\'') {
      if (!take_quoted(line, byte, arguments.back())) return std::nullopt;
    } else if (in_argument) {
      arguments.back() += byte;
    }
  }
  return arguments;
}

}  // namespace ttlstore::formats
