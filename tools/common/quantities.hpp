// Human-readable counts, sizes and durations. The parsers throw UsageError on malformed input, a
// negative number or overflow. Fractions round up.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>

namespace ttlstore::tools {

// Decimal digits only.
[[nodiscard]] std::uint64_t parse_count(std::string_view text);

// "4096", "64mb" or "1.5GiB". Every unit is a power of 1024.
[[nodiscard]] std::uint64_t parse_size(std::string_view text);

// "90s", "1h30m" or "1.5 days". A bare number is seconds.
[[nodiscard]] std::chrono::milliseconds parse_duration(std::string_view text);

// Whether `text` is a number with no unit, such as "30" or "1.5".
[[nodiscard]] bool is_bare_number(std::string_view text);

// Whether `text` is a unit with no number, such as "s" or "days".
[[nodiscard]] bool is_duration_unit(std::string_view text);

// "1,234,567".
[[nodiscard]] std::string format_count(std::uint64_t count);

// "1 key" or "1,234 keys".
[[nodiscard]] std::string format_keys(std::uint64_t count);

// "1 change" or "1,234 changes".
[[nodiscard]] std::string format_changes(std::uint64_t count);

// "512 B" or "1.5 GiB".
[[nodiscard]] std::string format_size(std::uint64_t bytes);

// "1h30m" or "2s500ms". `duration` is not negative.
[[nodiscard]] std::string format_duration(std::chrono::milliseconds duration);

}  // namespace ttlstore::tools
