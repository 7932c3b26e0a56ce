// In the library, a TTL of zero or a past deadline erases the key. On a command line either is more
// likely a mistake, so these functions throw UsageError.
#pragma once

#include <chrono>
#include <string_view>

#include <ttlstore/expiry.hpp>

namespace ttlstore::tools {

// Parses a positive duration that can be added to `now` and does not resemble a Unix time.
[[nodiscard]] std::chrono::milliseconds parse_ttl(std::string_view text, TimePoint now);

// Parses a timestamp that is after `now`.
[[nodiscard]] TimePoint parse_deadline(std::string_view text, TimePoint now);

// Throws unless `deadline` is after `now`. A deadline can pass between parsing and the write.
void require_future(TimePoint deadline, TimePoint now);

}  // namespace ttlstore::tools
