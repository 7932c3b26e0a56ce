#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <optional>

#include <ttlstore/expiry.hpp>

namespace ttlstore {

// Unix milliseconds, up to INT64_MAX. Unsigned, so that kNever is later than every real deadline.
using UnixMillis = std::uint64_t;
inline constexpr UnixMillis kNever = UINT64_MAX;

// The only expiry predicate, for both tiers and for every kind of handle.
constexpr bool is_expired(UnixMillis deadline, UnixMillis now) { return deadline <= now; }

inline std::optional<TimePoint> to_time_point(UnixMillis deadline) {
  if (deadline == kNever) return std::nullopt;
  return TimePoint(std::chrono::milliseconds(deadline));
}

// Reads `clock`, or the system clock if `clock` is null.
inline UnixMillis read_clock(const Clock* clock) {
  const TimePoint now =
      clock != nullptr
          ? clock->now()
          : std::chrono::floor<std::chrono::milliseconds>(std::chrono::system_clock::now());
  return std::max<std::int64_t>(now.time_since_epoch().count(), 0);
}

}  // namespace ttlstore
