// ASCII text conversions that do not depend on the locale.
#pragma once

#include <charconv>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace ttlstore {

inline std::string convert_case(std::string_view text, char from_a, char to_a) {
  std::string result(text);
  for (char& letter : result) {
    if (letter >= from_a && letter < from_a + 26)
      letter = static_cast<char>(letter - from_a + to_a);
  }
  return result;
}

inline std::string to_upper(std::string_view text) { return convert_case(text, 'a', 'A'); }
inline std::string to_lower(std::string_view text) { return convert_case(text, 'A', 'a'); }

// Like Redis, accepts only the canonical decimal form: no spaces, plus sign or leading zeros.
[[nodiscard]] inline std::optional<std::int64_t> parse_int64(std::string_view text) {
  std::int64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  const bool is_padded = text.size() > 1 && (text.starts_with('0') || text.starts_with("-0"));
  if (error != std::errc() || end != text.data() + text.size() || is_padded) return std::nullopt;
  return number;
}

}  // namespace ttlstore
