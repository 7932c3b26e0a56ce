// Detects deadlines and TTLs that are probably in the wrong unit. Each `diagnose_` function returns
// the text of an error, or std::nullopt if its argument is plausible.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <format>
#include <optional>
#include <string>
#include <string_view>

#include <ttlstore/expiry.hpp>

#include "base/text.hpp"
#include "codec/resp.hpp"
#include "commands/command_arguments.hpp"

namespace ttlstore::formats {

// In Unix milliseconds.
inline constexpr std::int64_t kUnixTime1973 = 100'000'000'000;
inline constexpr std::int64_t kUnixTime2001 = 1'000'000'000'000;
inline constexpr std::int64_t kUnixTime2103 = 4'200'000'000'000;
inline constexpr std::string_view kLiteralTimesHint = "; if it is correct, pass --literal-times";

inline bool is_in_this_century(std::int64_t milliseconds) {
  return milliseconds >= kUnixTime2001 && milliseconds <= kUnixTime2103;
}

// A `deadline` before 1973 and not after `now`: Unix seconds, a TTL, or 0 for "no deadline".
[[nodiscard]] inline std::optional<std::string> diagnose_early_deadline(TimePoint deadline,
                                                                        TimePoint now) {
  const std::int64_t count = deadline.time_since_epoch().count();
  if (count >= kUnixTime1973 || deadline > now) return std::nullopt;
  const std::string_view advice = count == 0                      ? "for no deadline, omit it"
                                  : count >= kUnixTime2001 / 1000 ? "give milliseconds, not seconds"
                                                                  : "give a Unix time, not a TTL";
  return std::format("the deadline {} is in {:%Y} as Unix milliseconds: {}{}", count, deadline,
                     advice, kLiteralTimesHint);
}

// A `deadline` that is in this century when read as microseconds or nanoseconds.
[[nodiscard]] inline std::optional<std::string> diagnose_late_deadline(TimePoint deadline) {
  const std::int64_t count = deadline.time_since_epoch().count();
  const bool is_microseconds = is_in_this_century(count / 1000);
  if (!is_microseconds && !is_in_this_century(count / 1'000'000)) return std::nullopt;
  return std::format(
      "the deadline {} is after the year 9999 as Unix milliseconds, and looks like {}{}", count,
      is_microseconds ? "microseconds, or milliseconds given as seconds" : "nanoseconds",
      kLiteralTimesHint);
}

// A `ttl` that is long enough to be a Unix time.
[[nodiscard]] inline std::optional<std::string> diagnose_ttl(std::chrono::milliseconds ttl) {
  if (ttl.count() < kUnixTime2001) return std::nullopt;
  return std::format("the TTL of {} ms is over 31 years and looks like a Unix time{}", ttl.count(),
                     kLiteralTimesHint);
}

inline std::optional<std::string> diagnose_ttl_argument(Command command, std::size_t index,
                                                        std::int64_t unit_milliseconds) {
  if (index >= command.size()) return std::nullopt;
  const std::int64_t count = parse_int64(command[index]).value_or(0);
  return diagnose_ttl(std::chrono::milliseconds(
      std::clamp<std::int64_t>(count, 0, INT64_MAX / unit_milliseconds) * unit_milliseconds));
}

inline std::optional<std::string> diagnose_ttl_option(Command command,
                                                      std::size_t first_option_index) {
  for (std::size_t index = first_option_index; index + 1 < command.size(); ++index) {
    const std::optional<TimeUnit> unit = parse_time_unit(to_upper(command[index]));
    if (unit && !unit->is_absolute) {
      return diagnose_ttl_argument(command, index + 1, unit->milliseconds);
    }
  }
  return std::nullopt;
}

// Applies diagnose_ttl() to the relative time in `command`, if any. `name` is in upper case.
[[nodiscard]] inline std::optional<std::string> diagnose_command_ttl(std::string_view name,
                                                                     Command command) {
  if (name == "SET") return diagnose_ttl_option(command, 3);
  if (name == "GETEX") return diagnose_ttl_option(command, 2);
  if (name == "SETEX" || name == "EXPIRE") return diagnose_ttl_argument(command, 2, 1000);
  if (name == "PSETEX" || name == "PEXPIRE") return diagnose_ttl_argument(command, 2, 1);
  if (name == "MSETEX" && command.size() > 1) {
    const auto pair_count =
        std::clamp<std::int64_t>(parse_int64(command[1]).value_or(0), 0, std::ssize(command));
    return diagnose_ttl_option(command, 2 + 2 * static_cast<std::size_t>(pair_count));
  }
  if (name == "RESTORE" && command.size() >= 4) {
    const bool is_absolute = std::ranges::any_of(command.subspan(4), [](std::string_view argument) {
      return to_upper(argument) == "ABSTTL";
    });
    if (!is_absolute) return diagnose_ttl_argument(command, 2, 1);
  }
  return std::nullopt;
}

}  // namespace ttlstore::formats
