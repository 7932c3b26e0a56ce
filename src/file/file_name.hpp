// Segments, tables and blob files are named by a number in 16 hex digits, so that they sort in
// numeric order.
#pragma once

#include <charconv>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "platform/directory.hpp"

namespace ttlstore {

inline constexpr std::size_t kNameDigits = 16;

[[nodiscard]] inline std::string format_file_name(std::uint64_t number,
                                                  std::string_view extension) {
  char digits[kNameDigits];
  const std::string hex(digits, std::to_chars(digits, digits + kNameDigits, number, 16).ptr);
  return std::string(kNameDigits - hex.size(), '0').append(hex).append(extension);
}

// Returns nullopt unless format_file_name() can produce `name` with this `extension`.
// Must not allocate: it runs between a manifest's rename and the end of its commit.
[[nodiscard]] inline std::optional<std::uint64_t> parse_file_number(std::string_view name,
                                                                    std::string_view extension) {
  const std::string_view digits = name.substr(0, kNameDigits);
  if (digits.size() != kNameDigits || name.substr(kNameDigits) != extension ||
      digits.find_first_not_of("0123456789abcdef") != std::string_view::npos) {
    return std::nullopt;
  }
  std::uint64_t number = 0;
  std::from_chars(digits.data(), digits.data() + digits.size(), number, 16);
  return number;
}

// Returns the size of each file that format_file_name() has named with `extension`, by number.
[[nodiscard]] inline std::map<std::uint64_t, std::uint64_t> list_numbered_files(
    const Directory& directory, std::string_view extension) {
  const auto parse_number = [extension](const std::string& name) {
    return parse_file_number(name, extension);
  };
  std::map<std::uint64_t, std::uint64_t> sizes;
  for (const FileEntry& file : directory.find_files(
           [&](const std::string& name) { return parse_number(name).has_value(); }))
    sizes[parse_number(file.name).value_or(0)] = file.size;
  return sizes;
}

}  // namespace ttlstore
