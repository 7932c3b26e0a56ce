#pragma once

#include <string>
#include <string_view>

#include <ttlstore/expiry.hpp>

namespace ttlstore::tools {

[[nodiscard]] TimePoint get_system_time();

// Parses Unix milliseconds, or an ISO 8601 time with a time zone, rounded up to the millisecond.
// Throws UsageError on other input, and on a number whose magnitude implies another unit.
[[nodiscard]] TimePoint parse_timestamp(std::string_view text);

// Returns ISO 8601 in UTC, or Unix milliseconds outside the years 1970 to 9999.
[[nodiscard]] std::string format_timestamp(TimePoint time);

}  // namespace ttlstore::tools
