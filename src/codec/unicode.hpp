#pragma once

#include <string_view>

namespace ttlstore::formats {

inline constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";

[[nodiscard]] bool is_utf8(std::string_view bytes);

struct Character {
  std::string_view bytes;
  char32_t code_point = 0;  // Zero for a byte that is not part of valid UTF-8.

  // True for invalid UTF-8, C0 and C1 controls, DEL, and bidirectional or line-break controls.
  [[nodiscard]] bool is_control() const;
};

// Consumes the first character of `rest`, or one byte if that is not valid UTF-8.
Character take_character(std::string_view& rest);

}  // namespace ttlstore::formats
