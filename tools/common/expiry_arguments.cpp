#include "common/expiry_arguments.hpp"

#include <format>

#include "common/program.hpp"
#include "common/quantities.hpp"
#include "common/timestamps.hpp"

namespace ttlstore::tools {
namespace {

// Unix time passed a billion seconds in 2001. A real TTL of 32 years or more is written in days or
// weeks.
bool resembles_unix_time(std::string_view text, std::chrono::milliseconds ttl) {
  constexpr std::size_t kDigitsInABillion = 10;
  return ttl >= std::chrono::seconds(1'000'000'000) && text.size() >= kDigitsInABillion &&
         is_bare_number(text.substr(0, kDigitsInABillion));
}

}  // namespace

std::chrono::milliseconds parse_ttl(std::string_view text, TimePoint now) {
  const std::chrono::milliseconds ttl = parse_duration(text);
  if (ttl.count() == 0) {
    throw UsageError("a TTL of zero would erase the key; use 'ttlstore del' to erase it");
  }
  if (now > TimePoint::max() - ttl) {
    throw UsageError(std::format("'{}' is too large: the deadline overflows 64 bits", text));
  }
  if (resembles_unix_time(text, ttl)) {
    throw UsageError(
        std::format("'{}' is over 31 years and looks like a Unix time; use --at for a deadline, or "
                    "specify the TTL in days",
                    text));
  }
  return ttl;
}

TimePoint parse_deadline(std::string_view text, TimePoint now) {
  const TimePoint deadline = parse_timestamp(text);
  require_future(deadline, now);
  return deadline;
}

void require_future(TimePoint deadline, TimePoint now) {
  if (deadline > now) return;
  throw UsageError(
      std::format("the deadline {} is in the past (it is now {}) and would erase the key; use "
                  "'ttlstore del' to erase it",
                  format_timestamp(deadline), format_timestamp(now)));
}

}  // namespace ttlstore::tools
