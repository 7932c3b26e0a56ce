#pragma once

#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <optional>
#include <string>

#include "base/error.hpp"
#include "codec/unicode.hpp"

namespace ttlstore::net {

inline constexpr std::size_t kMaxPasswordBytes = 4096;

inline std::string extract_password(std::string_view text, const std::string& source) {
  const auto throw_if = [&](bool condition, const char* message) {
    if (condition) throw Error(Errc::invalid_argument, source + " " + message);
  };
  throw_if(text.size() > kMaxPasswordBytes, "is too long for a password (over 4 KiB)");
  throw_if(text.contains('\0'), "contains NUL bytes and may be UTF-16; save it as UTF-8");
  if (text.starts_with(formats::kByteOrderMark)) text.remove_prefix(formats::kByteOrderMark.size());
  const std::size_t first = text.find_first_not_of(" \t\r\n");
  throw_if(first == std::string_view::npos, "contains no password");
  // Strip blank lines, but no character of the password's own line.
  text = text.substr(0, text.find_first_of("\r\n", text.find_last_not_of(" \t\r\n")));
  text.remove_prefix(text.find_last_of("\r\n", first) + 1);
  throw_if(text.find_first_of("\r\n") != std::string_view::npos,
           "has multiple lines; it must contain only the password");
  throw_if(text.find_first_not_of(" \t") != 0 || text.find_last_not_of(" \t") != text.size() - 1,
           "has a space at the start or the end of the password; remove it");
  return std::string(text);
}

// Reads the password from `file`, or from the environment `variable` if `file` is empty. Returns
// nullopt if `variable` is unset. Throws if the password is empty or ambiguous; errors never quote
// it.
[[nodiscard]] inline std::optional<std::string> load_password(const std::filesystem::path& file,
                                                              const std::string& variable) {
  if (file.empty()) {
    const char* value = std::getenv(variable.c_str());
    return value == nullptr ? std::nullopt : std::optional(extract_password(value, variable));
  }
  std::ifstream stream(file, std::ios::binary);
  std::string text(kMaxPasswordBytes + 1, '\0');
  stream.read(text.data(), std::ssize(text));
  if (!stream.is_open() || stream.bad()) {
    const int error = errno;
    // A name outside any existing directory may be the password itself, given by mistake.
    const bool is_path = error != ENOENT || std::filesystem::is_directory(file.parent_path());
    throw make_system_error(error, "read the password file", is_path ? file : "(name not shown)");
  }
  text.resize(stream.gcount());
  return extract_password(text, file.string());
}

}  // namespace ttlstore::net
