#include "common/escape.hpp"

#include <format>

#include "codec/unicode.hpp"

namespace ttlstore::tools {
namespace {

std::string escape_byte(char byte) {
  if (byte == '\n') return "\\n";
  if (byte == '\r') return "\\r";
  if (byte == '\t') return "\\t";
  return std::format("\\x{:02x}", static_cast<unsigned char>(byte));
}

// Escapes the control characters that are not in `allowed`, and puts a backslash before the
// characters in `quoted`.
std::string escape_controls(std::string_view remaining, std::string_view allowed,
                            std::string_view quoted) {
  std::string text;
  while (!remaining.empty()) {
    const formats::Character character = formats::take_character(remaining);
    if (character.is_control() && !allowed.contains(character.bytes)) {
      for (const char byte : character.bytes) text += escape_byte(byte);
    } else {
      if (quoted.contains(character.bytes)) text += '\\';
      text += character.bytes;
    }
  }
  return text;
}

}  // namespace

bool has_control_characters(std::string_view bytes) {
  while (!bytes.empty()) {
    const bool is_printable_ascii = bytes.front() >= ' ' && bytes.front() <= '~';
    if (is_printable_ascii) {
      bytes.remove_prefix(1);
    } else if (formats::take_character(bytes).is_control()) {
      return true;
    }
  }
  return false;
}

std::string escape_line(std::string_view bytes) { return escape_controls(bytes, "", ""); }
std::string escape_text(std::string_view bytes) { return escape_controls(bytes, "\n\t", ""); }

std::string quote_key(std::string_view key) {
  const bool is_plain = !key.empty() && !key.starts_with("$'") && !has_control_characters(key);
  return is_plain ? std::string(key) : "$'" + escape_controls(key, "", "\\'") + "'";
}

}  // namespace ttlstore::tools
