#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string_view>

namespace ttlstore::formats {

// `resp` is a sequence of commands. On input it may have an RDB preamble, as in an AOF.
enum class Format : std::uint8_t { snapshot, jsonl, rdb, resp };

[[nodiscard]] std::optional<Format> parse_format(std::string_view name);
[[nodiscard]] std::optional<Format> detect_format_by_extension(const std::filesystem::path& file);

// The size of the input prefix `head` for the two functions below.
inline constexpr std::size_t kFormatProbeBytes = 512;

[[nodiscard]] std::optional<Format> detect_format_by_content(std::string_view head);

// Throws Errc::bad_input, naming a command that decodes it, for compressed, UTF-16 or UTF-32 input.
void reject_encoded_input(std::string_view head);

}  // namespace ttlstore::formats
